//! Embedding in the background, and search when meaning is unavailable.

use std::time::Duration;

use super::{numbers, search};
use crate::support::{
    installation::{Installation, eventually},
    ollama::{Behaviour, Ollama},
    transcripts::{Claude, import},
};

fn with_model(ollama: &Ollama, model: &str) -> Installation {
    let mut kcap = Installation::bare();
    kcap.set_env("OLLAMA_HOST", ollama.url());
    choose(&kcap, model);
    kcap
}

fn choose(kcap: &Installation, model: &str) {
    kcap.setup(&["--skip-harnesses", "--skip-import", "--embedding-model", model]);
}

pub fn wait_for_vectors(kcap: &Installation) {
    eventually("everything is embedded", || (kcap.get("/api/status").1["pending"]["vectors"] == 0).then_some(()));
}

#[test]
fn turns_are_embedded_newest_first_once_each_and_after_a_restart() {
    let ollama = Ollama::start();
    let kcap = with_model(&ollama, "words");
    ollama.behave(Behaviour::Failing);
    for number in 1..=10 {
        Claude::new(number)
            .prompt(&format!("graft tree{number}"))
            .shell("ls", "tool output")
            .reply("grafted")
            .prompt("thanks")
            .save(&kcap);
    }
    import(&kcap);
    eventually("the failure shows", || (kcap.get("/api/status").1["embeddings"]["state"] == "failing").then_some(()));
    assert_eq!(kcap.status()["pending"]["vectors"], 20);
    let by_keyword = search(&kcap, &[("q", "tree3")]);
    assert_eq!((numbers(&by_keyword), by_keyword["mode"].as_str()), (vec![3], Some("keyword")));
    assert!(by_keyword["notice"].as_str().unwrap().contains("the runner stopped"));

    kcap.run(&["local", "stop"]);
    ollama.behave(Behaviour::Normal);
    kcap.run(&["local", "start"]);
    wait_for_vectors(&kcap);
    kcap.run(&["local", "reindex"]);
    wait_for_vectors(&kcap);
    let embedded: Vec<String> = ollama.embedded().into_iter().filter(|text| text != "kcap").collect();
    let place = |number: u32| embedded.iter().position(|text| *text == format!("graft tree{number}\ngrafted")).unwrap();
    assert!(embedded.len() == 11 && place(10) < place(5) && place(5) < place(1), "{embedded:?}");

    let by_meaning = search(&kcap, &[("q", "graft tree7"), ("mode", "semantic")]);
    assert_eq!((numbers(&by_meaning)[0], by_meaning["hits"][0]["hit_kind"].as_str()), (7, Some("semantic")));
    kcap.run(&["disable", &crate::support::transcripts::session_id(7), "--yes"]);
    assert!(!numbers(&search(&kcap, &[("q", "graft tree7"), ("mode", "semantic")])).contains(&7));
}

#[test]
fn a_slow_absent_or_misshapen_model_leaves_search_to_keywords() {
    let ollama = Ollama::start();
    let kcap = with_model(&ollama, "words");
    Claude::new(1).prompt("prune the medlar").reply("pruned").save(&kcap);
    import(&kcap);
    wait_for_vectors(&kcap);
    let notice = || {
        let answer = search(&kcap, &[("q", "medlar")]);
        assert_eq!(numbers(&answer), [1]);
        answer["notice"].as_str().unwrap_or_default().to_owned()
    };
    assert_eq!(notice(), "");
    ollama.behave(Behaviour::Slow(Duration::from_secs(60)));
    assert!(notice().contains("did not answer in time"));

    ollama.behave(Behaviour::WrongWidth);
    assert!(notice().contains("128 dimensions"));
    Claude::new(2).prompt("water the fig").save(&kcap);
    import(&kcap);
    eventually("the odd vector is refused", || {
        kcap.get("/api/status").1["embeddings"]["last_failure"].as_str()?.contains("128 dimensions").then_some(())
    });

    drop(ollama);
    kcap.run(&["local", "restart"]);
    assert!(notice().contains("is not answering"));
}

#[test]
fn the_old_model_answers_until_the_new_one_has_embedded_everything() {
    let ollama = Ollama::start();
    let kcap = with_model(&ollama, "old");
    for number in 1..=30 {
        Claude::new(number).prompt(&format!("variety{number} blossom{number}")).save(&kcap);
    }
    import(&kcap);
    wait_for_vectors(&kcap);

    ollama.behave(Behaviour::Slow(Duration::from_millis(700)));
    choose(&kcap, "new");
    let searching_with = || kcap.get("/api/status").1["embeddings"]["searching_with"].clone();
    // The two models' vectors have nothing in common, so a mixture would not find this.
    let best = || numbers(&search(&kcap, &[("q", "variety2 blossom2"), ("mode", "semantic")]))[0];
    assert_eq!((searching_with().as_str(), best()), (Some("ollama:old"), 2));
    ollama.behave(Behaviour::Normal);
    wait_for_vectors(&kcap);
    assert_eq!((searching_with().as_str(), best()), (Some("ollama:new"), 2));
}
