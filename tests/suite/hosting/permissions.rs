//! Permissions and questions.

use std::thread;

use serde_json::json;

use super::{Agent, assert_has, hosting};

#[test]
fn an_ask_waits_for_any_client_and_the_first_answer_wins() {
    let kcap = hosting();
    let agent = Agent::start(&kcap, &["-p", "@run echo ran >> count"]);
    let ask = agent.becomes("waiting")["asks"][0].clone();
    assert_eq!(ask["call"]["target"], "echo ran >> count");
    assert_eq!(agent.recorded("").1["activity"], "waiting");
    assert_has(&agent.run("answer", &[]), "2. Allow");
    let answer = |id| agent.post(&format!("asks/{}", ask["id"]), json!({ "answer": "option", "id": id })).0;
    assert_eq!(answer("no such option"), 400);
    let mut statuses =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(|| answer("once"))).map(|tab| tab.join().unwrap()));
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409]);
    agent.becomes("idle");
    assert_eq!(std::fs::read_to_string(agent.cwd.join("count")).unwrap(), "ran\n");

    agent.send("write", "@write refused.txt text");
    agent.becomes("waiting");
    assert_has(&agent.run("answer", &[]), "+text");
    agent.run("answer", &["no"]);
    agent.becomes("idle");
    agent.send("cancel", "@write refused.txt text");
    agent.becomes("waiting");
    agent.run("cancel", &[]);
    assert_eq!(agent.becomes("idle")["asks"], json!([]));
    assert!(!agent.cwd.join("refused.txt").exists());

    agent.send("question", "@question");
    agent.becomes("waiting");
    assert_has(&agent.fail("answer", &["green"]), "Colour takes one of Red, Blue");
    assert_has(&agent.fail("answer", &["red", "many"]), "coats takes a whole number");
    agent.run("answer", &["2", "3"]);
    agent.becomes("idle");
    assert_eq!(agent.told("reply", "text"), [r#"{"action": "accept", "content": {"colour": "blue", "coats": 3}}"#]);
    assert_eq!(agent.told("answered", "by"), ["user", "user", "nobody", "user"]);
}

#[test]
fn the_policy_answers_first_and_its_decisions_are_recorded() {
    let kcap = hosting();
    let rules = r#"
rules:
  - { match: { kind: shell, command: "touch *" }, outcome: allow }
  - { match: { kind: file_edit, path: "*.lock" }, outcome: deny, reason: Generated }
  - { match: { kind: shell, command: "mkdir *" }, outcome: ask, reason: Folders matter }
"#;
    kcap.write(".config/kcap-local/approvals.yaml", format!("version: 1{rules}"));
    let agent = Agent::start(&kcap, &[]);
    assert_has(&agent.turn("@run touch allowed\n@write Cargo.lock text"), "Refused (user rule 2: Generated)");
    assert!(agent.cwd.join("allowed").exists() && !agent.cwd.join("Cargo.lock").exists());
    for (place, (command, reason)) in
        [("mkdir held", json!("user rule 3: Folders matter")), ("touch a; touch b", json!(null))].iter().enumerate()
    {
        agent.send(&format!("m{place}"), &format!("@run {command}"));
        assert_eq!(agent.becomes("waiting")["asks"][0]["reason"], *reason);
        agent.run("answer", &["no"]);
        agent.becomes("idle");
    }
    let recorded = agent.recorded("/approvals").1;
    let decisions = recorded["decisions"].as_array().unwrap();
    assert_eq!(decisions.iter().map(|made| &made["outcome"]).collect::<Vec<_>>(), ["allow", "deny", "ask"]);
    assert_eq!(decisions[0]["target"], "touch allowed");
}
