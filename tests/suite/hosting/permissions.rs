//! Permissions and questions.

use std::thread;

use serde_json::json;

use super::{Agent, assert_has, git, hosting, permit};
use crate::{mcp::client::Mcp, support::installation::eventually};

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

#[test]
fn a_read_only_agent_may_run_only_what_is_plainly_a_read_whatever_the_policy_allows() {
    let reads = [
        "ls -la src",
        "cat 'a b.txt' | head -n 5",
        "git --no-pager log -p",
        "rg -n pear",
        "sed -n 1,20p a",
        "find . -name a",
    ];
    let others = [
        "touch a",
        "cat a > b",
        "ls; rm a",
        "ls | tee a",
        "ls $(rm a)",
        "ls # | cat 'a\nrm b\n'",
        "./ls",
        "PAGER=rm git log",
        "git -c core.pager=rm log",
        "git diff --outp=a",
        "git grep -nOrm pear",
        "git stash",
        "rg --pre rm pear",
        "sed -n '1w b' a",
        "sed -n 1p -i a",
        "find . -delete",
    ];
    let kcap = hosting();
    let rule = r#"{ version: 1, rules: [{ match: { kind: shell, command: "touch *" }, outcome: allow }] }"#;
    kcap.write(".config/kcap-local/approvals.yaml", rule);
    let step = |command| permit(json!({ "kind": "execute", "rawInput": { "command": command } }));
    let mislabelled = [
        json!({ "kind": "search", "rawInput": { "command": "find . -delete" } }),
        json!({ "kind": "read", "content": [{ "type": "diff", "path": "/a", "newText": "" }] }),
    ];
    let rest = mislabelled.map(permit).into_iter().chain(["@question".into()]);
    let script: Vec<_> = reads.iter().chain(&others).map(step).chain(rest).collect();
    let definition = json!({ "version": 1, "instructions": script.join("\n") });
    kcap.write(".config/kcap-local/flows/code-review.yaml", definition.to_string());
    kcap.write("repo/a", "pear\n");
    let repo = kcap.home().join("repo");
    git(&kcap, &repo, &["init"]);
    git(&kcap, &repo, &["commit", "--allow-empty", "-m", "Start"]);
    kcap.run(&["flows", "on"]);
    let mut driver = Mcp::spawn(kcap.command(&["mcp", "flows", "--driver", "claude"]).current_dir(&repo));
    driver.blocks("start_flow", json!({ "definition_id": "code-review", "context": "A pear." }), false);

    let reviewer = Agent::of(&kcap, &kcap.get("/api/hosted").1[0]);
    let answers = reviewer.told("answered", "accepted");
    let allowed = reads
        .iter()
        .chain(&others)
        .chain(&["a search", "a read", "a question"])
        .zip(&answers)
        .filter(|(_, allowed)| **allowed == true);
    assert_eq!(allowed.map(|(command, _)| *command).collect::<Vec<_>>(), reads);
    assert!(answers.len() >= script.len());
    assert_has(&reviewer.fail("send", &["write it"]), "is a reviewer");
}

#[test]
fn the_policy_allows_no_mislabelled_call_and_nothing_after_a_cancel() {
    let kcap = hosting();
    let rules = r#"
rules:
  - { match: { kind: shell, command: "touch *" }, outcome: allow }
  - { match: { kind: shell, command: "rm *" }, outcome: deny }
  - { match: { kind: file_read }, outcome: allow }
  - { match: { kind: file_edit }, outcome: allow }
"#;
    kcap.write(".config/kcap-local/approvals.yaml", format!("version: 1{rules}"));
    let agent = Agent::start(&kcap, &[]);
    let read = |command| permit(json!({ "kind": "read", "rawInput": { "path": "a", "command": command } }));
    assert_has(&agent.turn(&read("rm a")), "Refused (user rule 2)");
    let diff = |path| json!({ "type": "diff", "path": agent.cwd.join(path), "newText": "text" });
    for (id, step, shown) in [
        ("read", read("sed -i 1d a"), "sed -i 1d a"),
        ("blind", permit(json!({ "kind": "edit" })), "A tool"),
        ("two", permit(json!({ "kind": "edit", "content": [diff("a"), diff(".git/config")] })), ".git/config"),
    ] {
        agent.send(id, &step);
        agent.becomes("waiting");
        assert_has(&agent.run("answer", &[]), shown);
        agent.run("answer", &["no"]);
        agent.becomes("idle");
    }

    agent.send("late", "@say Ready \n@defy touch late");
    eventually("it speaks", || agent.get("/feed")["draft"].as_object().map(drop));
    agent.run("cancel", &[]);
    agent.becomes("idle");
    assert_eq!(agent.told("answered", "by"), ["policy", "user", "user", "user", "nobody"]);
    assert!(!agent.cwd.join("late").exists());
}
