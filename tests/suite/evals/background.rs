//! Titles, outcomes and turn summaries.

use serde_json::{Value, json};

use super::{kill_and_restart, model::Model, pruning, wait_for_descriptions, with_model};
use crate::support::{
    installation::{Installation, eventually},
    transcripts::{Claude, import, session_id},
};

fn summary(kcap: &Installation, number: u32) -> Value {
    kcap.get(&format!("/api/sessions/{}/summary", session_id(number))).1
}

fn with_turns(number: u32, turns: usize) -> Claude {
    (0..turns).fold(Claude::new(number), |session, turn| session.prompt(&format!("Tie branch {turn}.")).reply("Tied."))
}

#[test]
fn sessions_get_searchable_summaries_and_a_persons_title_wins() {
    let (kcap, model) = with_model(&[]);
    model.hold_after(0);
    let growing = with_turns(1, 3).save(&kcap);
    pruning(2).save(&kcap);
    import(&kcap);
    kcap.post("/hooks/set-title", &json!({ "session_id": session_id(2), "title": "My own words" }));
    model.release();
    wait_for_descriptions(&kcap);
    assert_eq!(
        (&summary(&kcap, 1)["title"], &summary(&kcap, 2)["title"]),
        (&json!("Tend the espalier"), &json!("My own words"))
    );
    let recap = kcap.run(&["recap", &session_id(1)]);
    assert!(recap.contains("The quinces thrive after 3 turns.") && recap.contains("Espalier step 2."), "{recap}");
    eventually("the outcome is found", || {
        let hits = kcap.json(&["search", "quinces", "--repo", "all", "--json"])["hits"].clone();
        (hits.as_array().unwrap().len() == 2).then_some(())
    });

    growing.prompt("Water it.").reply("Watered.").save(&kcap);
    import(&kcap);
    wait_for_descriptions(&kcap);
    let calls = model.calls_about("description");
    let prompt = &calls.last().unwrap().prompt;
    assert_eq!(calls.len(), 3);
    assert!(
        prompt.contains("Water it.") && prompt.contains("after 3 turns") && !prompt.contains("branch 1"),
        "{prompt}"
    );

    assert_eq!(
        kcap.post("/hooks/whats-done", &json!({ "session_id": session_id(2), "content": "Pruned.", "model": "m" })).0,
        200
    );
    assert_eq!(summary(&kcap, 2)["outcome"], "Pruned.");
}

#[test]
fn imported_sessions_can_be_left_with_a_title_and_a_bad_answer_blocks_no_other() {
    let (kcap, model) = (Installation::new(), Model::start());
    pruning(1).save(&kcap);
    with_turns(2, 1).save(&kcap);
    import(&kcap);
    model.script(|call| call.prompt.contains("Tie branch").then(|| "Sure! Here is a title.".into()));
    kcap.run(&[
        "local",
        "intelligence",
        "compatible",
        "--url",
        &model.url("/v1"),
        "--model",
        "small",
        "--no-import-outcomes",
    ]);
    eventually("the older session has its title", || (summary(&kcap, 1)["title"] == "Tend the espalier").then_some(()));
    assert_eq!((&summary(&kcap, 1)["outcome"], &summary(&kcap, 2)["title"]), (&Value::Null, &json!("Tie branch 0.")));

    model.script(|_| None);
    kcap.run(&["local", "intelligence", "--import-outcomes"]);
    wait_for_descriptions(&kcap);
    assert!(summary(&kcap, 1)["outcome"].is_string() && summary(&kcap, 2)["outcome"].is_string());
}

#[test]
fn description_that_is_killed_half_way_pays_for_no_turn_twice() {
    let (kcap, model) = with_model(&[]);
    model.hold_after(2);
    with_turns(1, 40).save(&kcap);
    import(&kcap);
    eventually("a third call is in flight", || (model.calls_about("description").len() == 3).then_some(()));
    kill_and_restart(&kcap);
    model.release();
    wait_for_descriptions(&kcap);

    let first_turn = |prompt: &str| prompt.lines().find_map(|line| line.strip_prefix("# Turn ")).unwrap().to_owned();
    let starts: Vec<_> = model.calls_about("description").iter().map(|call| first_turn(&call.prompt)).collect();
    assert_eq!(starts, ["0", "12", "24", "24", "36"], "only the call that was never answered is made again");
    let turns = kcap.get(&format!("/api/sessions/{}/turns", session_id(1))).1;
    assert_eq!(turns.as_array().unwrap().iter().filter(|turn| turn["prose"].is_string()).count(), 40);
}
