//! Commits, branches and pull requests, and `kcap review`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::Project;
use crate::{
    mcp::client::Mcp,
    support::transcripts::{Claude, import, session_id},
};

const URL: &str = "https://example.com/farm/orchard/pull/7";

/// A program on the installation's PATH.
fn stand_in(project: &Project, name: &str, script: &str) {
    let file = project.kcap.write(format!(".local/bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Session 1 starts on main, and opens a pull request from `pick/early`. Session 2 is on main, and session 3 wrote a file
/// on main that a person committed to the branch.
fn harvest() -> Project {
    let mut project = Project::new();
    project.put("README", "An orchard.\n");
    project.commit("Start");
    project.session(2, "What grows here?").reply("Apples.").save(&project.kcap);
    let third = project.session(3, "Write down the ladder rules.");
    project
        .agent_writes(third, "LADDERS", "Never stand on the top rung.\nOne picker to a ladder, always.\n")
        .save(&project.kcap);
    let mut session = project.session(1, "Pick the early apples, as @grower asked in #3 <img src=x>.");
    session = session.failing_shell("cargo test", "test result: FAILED. 0 passed; 1 failed");
    session = project.agent_writes(
        session,
        "pick.rs",
        "fn pick(tree: &Tree) -> Basket {\n    tree.ripe_fruit().collect()\n}\n",
    );
    session = session.shell("# Once more\ncargo test", "test result: ok. 1 passed; 0 failed");
    session = session.shell("pytest -q | tail -1", "1 failed, 2 passed in 0.1s");
    session =
        session.reply("I pick by `ripeness` rather than by date. Frost damage is not handled yet.").prompt("Ship it.");
    project.git(&["switch", "--quiet", "--create", "pick/early"]);
    let committed = project.commit("Pick early apples");
    let checks = "cargo fmt --check && ".repeat(9);
    session =
        session.shell(&format!("{checks}git switch -c pick/early && git commit -am 'Pick early apples'"), &committed);
    session.branch = "pick/early".into();
    session
        .shell("gh pr create --title 'Early apples' --body \"$(cat <<'EOF'\nRipe.\nEOF\n)\"", URL)
        .reply("Opened.")
        .save(&project.kcap);
    import(&project.kcap);
    project
}

fn cost(project: &Project, session: u32) -> Value {
    project.kcap.get(&format!("/api/sessions/{}", session_id(session))).1["spend"]["cost_usd"].clone()
}

#[test]
fn branches_and_pull_requests_cost_what_their_turns_did() {
    let project = harvest();
    for when in ["at first", "after a rebuild"] {
        let work = project.json(&["review", "--list"]);
        let pull = &work["pull_requests"][0];
        assert_eq!(
            (&pull["number"], &pull["title"], &pull["branch"]),
            (&json!(7), &json!("Early apples"), &json!("pick/early")),
            "{when}"
        );
        assert_eq!((&pull["spend"]["cost_usd"], &pull["turn_count"]), (&cost(&project, 1), &json!(2)));
        let branches = work["branches"].as_array().unwrap().iter();
        let branches: Vec<_> =
            branches.map(|row| (row["branch"].as_str().unwrap(), row["session_count"].as_i64().unwrap())).collect();
        assert_eq!(branches, [("pick/early", 1), ("main", 2)]);
        let links = project.kcap.get(&format!("/api/sessions/{}/links", session_id(1))).1;
        assert_eq!((links["commits"].as_array().unwrap().len(), &links["pull_requests"][0]["url"]), (1, &json!(URL)));
        project.run(&["local", "reindex"]);
    }

    let merged = json!([{ "iid": 7, "title": "Early apples, at last", "source_branch": "pick/early", "state": "merged", "merged_at": "2026-07-01T00:00:00Z" }]);
    stand_in(&project, "gh", "exit 1");
    stand_in(&project, "glab", &format!("echo '{merged}'"));
    assert_eq!(project.json(&["review", "--list"])["pull_requests"][0]["state"], "merged");
    let view = project.kcap.post("/api/analytics/query", &json!({ "sql": "select title, cost_usd from v_an_prs" })).1;
    assert!(view.to_string().contains("Early apples, at last"), "{view}");

    // The branch's name is used again, but its turns were over before the first pull request was.
    let again = json!({ "number": 9, "title": "Again", "headRefName": "pick/early", "baseRefName": "main", "state": "OPEN", "closedAt": null });
    stand_in(&project, "gh", &format!("echo '{again}'"));
    assert_eq!(project.json(&["review", "9"])["pull_request"]["title"], "Again");
    assert_eq!(project.json(&["review", "--list"])["pull_requests"].as_array().unwrap().len(), 1);
}

#[test]
fn a_pull_request_is_found_when_its_commands_result_is_revised() {
    let mut project = Project::new();
    let session = project.session(1, "Open it.").shell("gh pr create --fill", "Still running").save(&project.kcap);
    let links = || {
        import(&project.kcap);
        project.kcap.get(&format!("/api/sessions/{}/links", session.id)).1["pull_requests"].clone()
    };
    assert_eq!(links(), json!([]));
    let mut lines = session.lines();
    lines.push(lines[lines.len() - 1].replace("Still running", URL));
    fs::write(session.path(&project.kcap), lines.join("\n") + "\n").unwrap();
    assert_eq!(links()[0]["url"], URL);
}

#[test]
fn a_review_quotes_the_turns_that_made_the_branch() {
    let project = harvest();
    let summary = project.run(&["review", "--summary"]).replace(&project.kcap.url(), "").replace('\u{2060}', "");
    let link = |session: u32, event: u32| {
        format!("([{}, turn 0](/sessions/{}?event={event}))", &session_id(session)[..8], session_id(session))
    };
    for line in [
        format!("## Intent\n\n- Write down the ladder rules. {}", link(3, 0)),
        format!("- Pick the early apples, as \\@grower asked in \\#3 \\<img src=x\\>. {}\n\n", link(1, 0)),
        format!("## Decisions\n\n- I pick by `ripeness` rather than by date. {}\n\n", link(1, 9)),
        format!("## Tests run\n\n- `cargo test` passed, the last of 2 runs {}\n- `pytest -q` **failed**", link(1, 5)),
        format!("- Frost damage is not handled yet. {}", link(1, 9)),
    ] {
        assert!(summary.contains(&line), "{line}\nis not in\n{summary}");
    }
    assert!(project.fail(&["review", "no-such-branch", "--summary"]).contains("no recorded session worked on"));
    assert!(project.fail(&["review", "8", "--summary"]).contains("pull request 8"));

    let mut tools = Mcp::start(&project.kcap, &["review"]);
    let mut ask = |tool: &str, mut arguments: Value| {
        arguments["pr"] = URL.into();
        tools.call(tool, arguments)
    };
    assert_eq!(ask("get_pr_summary", json!({}))["commits"][0]["subject"], "Pick early apples");
    assert_eq!(ask("list_sessions", json!({}))[0]["turns"], json!([0, 1]));
    assert_eq!(ask("list_pr_files", json!({}))[0]["path"], "pick.rs");
    assert_eq!(
        ask("get_file_context", json!({ "file_path": "pick.rs" }))[0]["failed_attempts"][0]["target"],
        "cargo test"
    );
    assert_eq!(ask("search_context", json!({ "query": "frost" }))[0]["hit_event_index"], 9);
    let page = tools
        .call("get_transcript", json!({ "session_id": session_id(1), "file_path": "pick.rs", "skip": 3, "take": 1 }));
    assert_eq!(page["events"][0]["tool"], "Write");

    let stock_flags = ["review", "--owner", "farm", "--repo", "orchard", "--pr", "7", "--no-update-check"];
    assert_eq!(Mcp::start(&project.kcap, &stock_flags).call("get_pr_summary", json!({}))["branch"], "pick/early");

    assert!(project.fail(&["review"]).contains("--summary needs no agent"));
    stand_in(&project, "claude", r#"printf '%s\n' "$@""#);
    let started = project.run(&["review"]);
    let config: Value =
        serde_json::from_str(started.lines().find_map(|word| word.strip_prefix("--mcp-config=")).unwrap()).unwrap();
    let server = &config["mcpServers"]["kcap-review"];
    assert_eq!(server["args"], json!(["mcp", "review"]));
    assert!(server["env"]["KCAP_REVIEW"].as_str().unwrap().contains("pick/early"));
}

#[test]
fn a_file_has_one_name_whichever_folder_its_sessions_ran_in() {
    let mut project = Project::new();
    project.put("src/press.rs", "");
    project.commit("Start");
    let kcap = &project.kcap;
    let (moved, below) = (kcap.home().join("old-orchard"), project.root.join("src"));
    let edit = |number, folder: &std::path::Path, path: &str| {
        Claude::new(number).in_folder(folder).prompt("Press.").edit(path, "a", "b").reply("Done.").save(kcap)
    };
    edit(1, &project.root, &project.path("src/press.rs"));
    edit(2, &below, "press.rs");
    edit(3, &moved, moved.join("src/press.rs").to_str().unwrap());
    kcap.run(&["remap", moved.to_str().unwrap(), project.root.to_str().unwrap()]);
    import(kcap);
    for route in ["/api/overview/files?repo=farm/orchard", "/api/review/farm/orchard/branches/main/files"] {
        let files = kcap.get(route).1;
        assert_eq!(json!([files[0]["path"], files[0]["edits"], files[1]]), json!(["src/press.rs", 3, null]), "{files}");
    }
    let history = kcap.get("/api/overview/file-history?repo=farm/orchard&path=src/press.rs").1;
    assert_eq!(history.as_array().unwrap().len(), 3);
}
