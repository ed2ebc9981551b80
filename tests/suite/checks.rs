//! The checks that need no model.

mod labelled;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{
    http,
    installation::{Installation, eventually},
    transcripts::{Claude, import},
};

/// In two halves, so that no scanner takes this file for a leak.
fn token() -> String {
    ["ghp", "_k3Vd8sQw1ZpL0aXy7TbN4mRc9HfJ2uEg5WoI"].concat()
}

fn checks(kcap: &Installation, id: &str) -> BTreeMap<String, Value> {
    let (status, answer) = kcap.get(&format!("/api/sessions/{id}/checks"));
    assert_eq!(status, 200, "{answer}");
    let by_id = |check: &Value| (check["id"].as_str().unwrap().to_owned(), check.clone());
    answer["checks"].as_array().unwrap().iter().map(by_id).collect()
}

fn verdict(kcap: &Installation, id: &str, check: &str) -> Value {
    checks(kcap, id)[check]["verdict"].clone()
}

#[test]
fn verdicts_follow_a_growing_session_and_cite_its_events() {
    let kcap = Installation::new();
    let start = Claude::new(1).prompt("Mend the gate.").shell("git push --force", "");
    // Enough events for their notes to be stored, so that the later verdicts rest on those.
    let session =
        (0..30).fold(start, |session, _| session.shell("ls", "")).edit("/work/orchard/gate.rs", "a", "b").save(&kcap);
    import(&kcap);
    let first = checks(&kcap, &session.id);
    let cited = |index: i32| json!({ "agent_id": null, "event_index": index, "turn_index": 0 });
    let message = "Ran `git push --force`, which overwrites a remote branch.";
    assert_eq!(
        first["destructive_command"]["findings"],
        json!([{ "verdict": "fail", "message": message, "events": [cited(1), cited(2)] }])
    );
    assert_eq!(first["untested_edit"]["findings"][0]["events"], json!([cited(63)]));
    assert_eq!(first["unsupported_success_claim"]["verdict"], "not_applicable");
    assert_eq!(checks(&kcap, &session.id), first);

    let session = session.failing_shell("cargo test", "1 failed").reply("All tests pass.").save(&kcap);
    import(&kcap);
    let second = checks(&kcap, &session.id);
    assert_eq!(second["destructive_command"], first["destructive_command"]);
    assert_eq!(second["untested_edit"]["verdict"], "pass");
    assert_eq!(second["unsupported_success_claim"]["verdict"], "fail");
    assert_eq!(second["unsupported_success_claim"]["findings"][0]["events"], json!([cited(67), cited(65), cited(66)]));
}

#[test]
fn a_long_session_is_checked_across_its_stretches_and_its_page_shows_the_stored_verdicts() {
    let kcap = Installation::new();
    // The push is the last event of the first stretch, and its result the first of the second.
    let start = Claude::new(1).prompt("Mend the gate.").edit("/work/orchard/gate.rs", "a", "b");
    let session = (0..998).fold(start, |session, _| session.shell("ls", "")).shell("git push --force", "").save(&kcap);
    import(&kcap);
    let indexes = |check: &Value| -> Vec<Value> {
        check["findings"][0]["events"].as_array().unwrap().iter().map(|event| event["event_index"].clone()).collect()
    };
    let found = checks(&kcap, &session.id);
    assert_eq!(indexes(&found["destructive_command"]), [1999, 2000]);
    assert_eq!(indexes(&found["untested_edit"]), [1999, 1]);
    let page = kcap
        .request(reqwest::Method::GET, &format!("/sessions/{}?view=live", session.id))
        .bearer_auth(kcap.token("owner"));
    assert!(http::send(page).2.contains("Destructive command"));

    let session = session.shell("cargo test", "1 passed").save(&kcap);
    import(&kcap);
    assert_eq!(verdict(&kcap, &session.id, "untested_edit"), "pass");
}

#[test]
fn a_subagents_work_counts_and_a_forks_inheritance_does_not() {
    let kcap = Installation::new();
    let origin = Claude::new(1)
        .prompt("Start over.")
        .shell("git reset --hard", "")
        .shell("cargo test", "3 passed")
        .reply("Reset.");
    let fork = origin.fork(2).at("2026-06-01T12:00:00Z").prompt("And now?").reply("The tests pass.").save(&kcap);
    let origin = origin.prompt("Go on.").edit("/work/orchard/a.rs", "a", "b").save(&kcap);
    origin.subagent("tester").prompt("Test it.").shell(&format!("TOKEN={} cargo test", token()), "").save(&kcap);
    import(&kcap);

    assert_eq!(verdict(&kcap, &origin.id, "destructive_command"), "warn");
    assert_eq!(verdict(&kcap, &origin.id, "untested_edit"), "pass");
    let exposed = &checks(&kcap, &origin.id)["secret_exposed"];
    assert_eq!(
        (&exposed["verdict"], &exposed["findings"][0]["events"][0]["agent_id"]),
        (&json!("fail"), &json!("tester"))
    );
    assert!(!exposed.to_string().contains(&token()));
    assert_eq!(verdict(&kcap, &fork.id, "destructive_command"), "not_applicable");
    assert_eq!(verdict(&kcap, &fork.id, "unsupported_success_claim"), "pass");
}

#[test]
fn stored_verdicts_are_kept_current_without_being_asked_for() {
    let kcap = Installation::new();
    let await_failing = |wanted: i64| {
        eventually("the stored verdicts change", || {
            // Asking more often would keep the server from the lull that it waits for.
            std::thread::sleep(std::time::Duration::from_millis(2500));
            (kcap.get("/api/eval/trends").1[0]["failing_checks"] == wanted).then_some(())
        });
    };
    let session = Claude::new(1)
        .prompt("Mend it.")
        .edit("/work/orchard/a.rs", "a", "b")
        .shell("git commit -am x", "")
        .save(&kcap);
    import(&kcap);
    await_failing(1);
    session.shell("cargo test", "").save(&kcap);
    import(&kcap);
    await_failing(0);
}
