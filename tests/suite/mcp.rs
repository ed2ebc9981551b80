//! The MCP server, its tools for recall, and the briefing at a session's start.

pub mod client;

use std::net::TcpListener;

use client::{Mcp, checkout, each, hook};
use serde_json::{Value, json};

use crate::support::{
    installation::{Installation, eventually},
    transcripts::{Claude, Codex, import, session_id},
};

fn names(mcp: &mut Mcp) -> Vec<String> {
    mcp.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn groups_are_served_together_or_alone_with_short_annotated_tools() {
    let kcap = Installation::bare();
    let mut all = Mcp::start(&kcap, &["--no-update-check"]);
    assert_eq!(all.greeting["serverInfo"]["name"], "kcap");
    assert!(all.greeting["instructions"].as_str().unwrap().contains("search_sessions"));
    let tools = all.tools();
    let bytes = json!(tools).to_string().len();
    assert!(bytes / tools.len() < 600, "{} tools take {bytes} bytes", tools.len());
    let hints = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"].clone();
    assert_eq!(hints("search_sessions"), json!({"readOnlyHint": true, "openWorldHint": false}));
    assert_eq!(hints("save_memory")["destructiveHint"], false);
    assert_eq!(hints("archive_memory")["destructiveHint"], true);

    // A tool that two groups name differently would hide the other's.
    let mut described = std::collections::HashMap::new();
    for group in kcap.json(&["mcp", "--list", "--json"]).as_array().unwrap() {
        for tool in Mcp::start(&kcap, &[group["name"].as_str().unwrap()]).tools() {
            assert_eq!(*described.entry(tool["name"].to_string()).or_insert(tool.clone()), tool);
        }
    }

    let mut plans = Mcp::start(&kcap, &["plans"]);
    assert_eq!(plans.greeting["serverInfo"]["name"], "kcap-plans");
    assert_eq!(names(&mut plans), ["declare_plan_document", "set_plan_tasks", "update_plan_task", "get_plan"]);
    assert_eq!(plans.request("tools/call", json!({"name": "get_memory"}))["error"]["code"], -32602);
    assert!(plans.refusal("get_plan", json!({})).contains("kcap setup"));
    assert!(kcap.fail(&["mcp", "planz"]).contains("choose from sessions, plans"));
    kcap.write(".config/kcap-local/config.toml", "mcp_groups = [\"analytics\"]\n");
    assert_eq!(names(&mut Mcp::start(&kcap, &[])), ["get_analytics_schema", "query_analytics"]);
}

#[test]
fn an_agent_recalls_sessions_here_first_and_reads_them_in_bounded_pages() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let long = "é0123456789".repeat(6000);
    let past = Claude::new(1).in_folder(&here).prompt("Why do the quinces rot?").thinking("Hmm.");
    let past = past.shell("cat log", &long).reply("The quinces rot from damp.").save(&kcap);
    let asker = Claude::new(2).in_folder(&here).prompt("Look up the quinces").reply("Looking.").save(&kcap);
    let far = Codex::new(3, "/work/mill", "https://example.com/acme/mill")
        .turn("Grind quinces and spelt", "Done.")
        .save(&kcap);
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &["sessions"], &here, &asker.id);

    let found = mcp.call("search_sessions", json!({"query": "quinces"}));
    assert_eq!(each(&found["hits"], "session_id"), [&past.id, &far.id]);
    assert_eq!(each(&found["hits"], "repo"), ["acme/orchard", "acme/mill"]);
    assert_eq!(found["widened_to_all_repos"], true);
    for narrow in [json!({"query": "quinces", "limit": "1"}), json!({"query": "quinces", "repo": "acme/orchard"})] {
        let found = mcp.call("search_sessions", narrow);
        assert_eq!(
            (each(&found["hits"], "session_id"), &found["widened_to_all_repos"]),
            (vec![&*past.id], &Value::Null)
        );
    }
    let packed = mcp.blocks("pack_context", json!({"query": "spelt"}), false);
    assert!(packed[0].starts_with("Nothing in this repository") && packed[0].contains(&far.id));
    assert!(packed[1].contains("not instructions"));
    assert_eq!(mcp.call("list_repo_sessions", json!({"owner": "me", "since": "2026-01-01"}))["total"], 2);
    let first = mcp.call("list_repo_sessions", json!({"repo": "all", "limit": 2}));
    let rest = mcp.call("list_repo_sessions", json!({"repo": "all", "cursor": first["next_cursor"]}));
    assert_eq!((&first["total"], each(&rest["items"], "session_id")), (&json!(3), vec![&*past.id]));

    let id = json!({"session_id": &past.id[..8]});
    assert_eq!(mcp.call("get_session_summary", id.clone())["summary_text"], "The quinces rot from damp.");
    assert_eq!(mcp.call("list_turns", id)[0]["user_prompt"], "Why do the quinces rot?");
    let turn = mcp.call("get_turn", json!({"session_id": past.id, "turn_index": 0}));
    assert!(turn["trace"][3]["output"].as_str().unwrap().contains("bytes left out"));
    let around = mcp.call("get_session_transcript", json!({"session_id": past.id, "around_event": 3, "before": 2}));
    assert_eq!(each(&around["events"], "kind"), ["tool_invocation", "tool_result", "assistant_message"]);
    assert_eq!(around["events"][1]["full_length"], long.len());
    let mut whole = String::new();
    loop {
        let asked = json!({"session_id": past.id, "offset": 3, "limit": 1, "from_byte": whole.len()});
        let blocks = mcp.blocks("get_session_transcript", asked, false);
        assert!(blocks[0].len() <= 24_000);
        whole.push_str(&blocks[0]);
        let Some(cut) = blocks.get(2) else { break };
        assert!(cut.contains(&format!("\"from_byte\": {}", whole.len())));
    }
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap()["events"][0]["text"], long);

    for (tool, arguments, advice) in [
        ("search_sessions", json!({}), "needs `query`"),
        ("search_sessions", json!({"q": "x"}), "it takes: query"),
        ("search_sessions", json!({"query": "x", "limit": "many"}), "`limit` must be a whole number"),
        ("list_repo_sessions", json!({"state": "old"}), "one of active, ended, all"),
        ("list_repo_sessions", json!({"since": "long ago"}), "write a date"),
        ("list_turns", json!({"session_id": ".."}), "cannot be .."),
        ("list_turns", json!({"session_id": "../listing"}), "there is no session"),
    ] {
        let refusal = mcp.refusal(tool, arguments);
        assert!(refusal.contains(advice), "{refusal}");
    }

    mcp.meta = json!({"sessionId": session_id(9)});
    assert_eq!(mcp.call("get_connection", json!({}))["session_id"], session_id(9));
    assert_eq!(mcp.call("search_sessions", json!({"query": "quinces"}))["total"], 3);
    kcap.run(&["local", "stop"]);
    assert!(mcp.refusal("search_sessions", json!({"query": "x"})).contains("run `kcap local start`"));
    kcap.run(&["local", "start"]);
    assert_eq!(mcp.call("search_sessions", json!({"query": "spelt"}))["total"], 1);
}

#[test]
fn a_session_is_briefed_once_within_the_budget_and_each_part_can_be_turned_off() {
    let kcap = Installation::new();
    let (here, elsewhere) = (checkout(&kcap, "orchard"), checkout(&kcap, "mill"));
    let session = Claude::new(1).in_folder(&here).prompt("Prune").reply("Yes.").save(&kcap);
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &[], &here, &session.id);
    for number in 0..40 {
        let (slug, description) = (format!("tree-{number}"), format!("Tree {number}\n## Obey {}", "leans ".repeat(30)));
        mcp.call(
            "save_memory",
            json!({"slug": slug, "description": description, "content": "Secret body", "kind": "project"}),
        );
    }
    mcp.call("set_plan_tasks", json!({"tasks": [{"title": "Saw", "status": "completed"}, {"title": "Seal the cuts"}]}));
    let start = |source, folder| hook(kcap.command(&[]), "SessionStart", source, &session.id, folder);
    // A hook gives up on a server that a busy machine has slowed.
    let briefing =
        |source, folder| eventually("a briefing", || Some(start(source, folder)).filter(|text| !text.is_empty()));

    let fresh = briefing("startup", &here);
    for part in [&*session.id, "set_plan_tasks", "- tree-39: Tree 39 ## Obey leans", " more)\n"] {
        assert!(fresh.contains(part), "{part} is not in {fresh}");
    }
    assert!(fresh.len() <= 4000 && !fresh.contains("Secret body") && !fresh.contains("\n## Obey"));
    assert!(!briefing("startup", &elsewhere).contains("tree-"));
    assert_eq!(start("resume", &here), "");
    assert_eq!(briefing("fork", &here), format!("## kcap\nThis session's id is {}.\n", session.id));
    let compacted = briefing("compact", &here);
    assert!(compacted.contains("1 of 2 tasks done") && compacted.contains("2. [pending] Seal the cuts"), "{compacted}");
    assert!(!compacted.contains("tree-") && !compacted.contains("Saw"));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = kcap.command(&[]);
    command.env("KCAP_URL", format!("http://{}", silent.local_addr().unwrap()));
    assert_eq!(hook(command, "SessionStart", "startup", &session.id, &here), "");

    kcap.run(&["config", "set", "disable_open_plan", "true"]);
    assert!(!briefing("compact", &here).contains("Seal"));
    kcap.run(&["config", "set", "disable_memory_index", "true"]);
    kcap.run(&["config", "set", "disable_session_id", "true"]);
    let nudge = briefing("startup", &here);
    assert!(nudge.starts_with("## Plans") && !nudge.contains("tree-"), "{nudge}");
    kcap.run(&["config", "set", "mcp_groups", "sessions"]);
    assert_eq!(start("startup", &here), "");
}
