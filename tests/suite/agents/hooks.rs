//! Live recording of the agents that cannot be run here, from invented files and payloads.

use std::fs;

use serde_json::{Value, json};

use super::{jsonl, lines, printed};
use crate::support::installation::{Installation, eventually};

fn session(kcap: &Installation, id: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    eventually(id, || Some(kcap.get(&format!("/api/sessions/{id}")).1).filter(&is_ready))
}

#[test]
fn an_agent_that_runs_anothers_hooks_is_recorded_once_and_as_itself() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install", "--claude", "--cursor", "--grok"]);
    let project = kcap.write("my-tower/lamp.txt", "").with_file_name("");
    let slug = project.to_str().unwrap().trim_matches('/').replace('/', "-");
    let prompt = json!({"role": "user", "message": {"content": [{"text": "<user_query>Ring</user_query>"}]}});
    kcap.write(format!(".cursor/projects/{slug}/agent-transcripts/chat-1/chat-1.jsonl"), jsonl(&[prompt]));
    let stop = json!({
        "hook_event_name": "stop", "conversation_id": "chat-1", "session_id": "chat-1", "cursor_version": "3", "generation_id": "g",
        "model": "m", "input_tokens": 100, "cache_read_tokens": 60, "cache_write_tokens": 10, "output_tokens": 5,
    });
    printed(&kcap, &["hook", "--claude"], &stop);
    printed(&kcap, &["hook", "--cursor", "Stop"], &stop);
    let start = json!({"hook_event_name": "sessionStart", "conversation_id": "chat-1", "cursor_version": "3"});
    let answer: Value = serde_json::from_str(&printed(&kcap, &["hook", "--cursor", "SessionStart"], &start)).unwrap();
    assert!(answer["additional_context"].as_str().unwrap().contains("chat-1"));
    let stored = session(&kcap, "chat-1", |stored| stored["spend"]["calls"] == 1);
    assert_eq!([&stored["vendor"], &stored["spend"]["input_tokens"]], [&json!("cursor"), &json!(30)]);
    assert_eq!(stored["cwd"].as_str().unwrap(), project.to_str().unwrap().trim_end_matches('/'));

    let start =
        json!({"hookEventName": "session_start", "sessionId": "grok-1", "workspaceRoot": "/w", "timestamp": "now"});
    assert_eq!(printed(&kcap, &["hook", "--claude"], &start), "");
    let update = |update: Value| json!({"method": "session/update", "params": {"update": update}});
    let turn = |text: &str, tokens: i64| {
        let end = json!({"sessionUpdate": "turn_completed", "prompt_id": text, "usage": {"inputTokens": tokens}});
        let chunk = |text: &str| update(json!({"sessionUpdate": "user_message_chunk", "content": {"text": text}}));
        jsonl(&[chunk(text), chunk(" them"), update(end)])
    };
    kcap.write(
        ".grok/sessions/%2Fw/grok-2/summary.json",
        r#"{"session_kind": "subagent", "parent_session_id": "grok-1"}"#,
    );
    kcap.write(".grok/sessions/%2Fw/grok-2/updates.jsonl", turn("Count", 40));
    kcap.write(".grok/sessions/%2Fw/grok-1/updates.jsonl", turn("Polish", 100));
    let stored = session(&kcap, "grok-1", |stored| stored["event_count"] == 2);
    assert_eq!(lines(&kcap, "grok-1"), ["user_message: Polish them", "task: Count them"]);
    // The parent's figure includes its subagent's.
    assert_eq!(
        [&stored["vendor"], &stored["cwd"], &stored["spend"]["input_tokens"]],
        [&json!("grok"), &json!("/w"), &json!(100)]
    );
}

#[test]
fn a_session_whose_files_name_no_folder_waits_for_a_hook_while_folders_are_ignored() {
    let kcap = Installation::new();
    kcap.run(&["ignore", "/secret"]);
    kcap.run(&["plugin", "install", "--antigravity", "--vscode"]);
    let write = |id: &str, steps: &[Value]| {
        kcap.write(
            format!(".gemini/antigravity-cli/brain/{id}/.system_generated/logs/transcript_full.jsonl"),
            jsonl(steps),
        );
    };
    let asked = |text: &str| json!({"step_index": 0, "source": "USER_EXPLICIT", "type": "USER_INPUT", "content": text});
    write("hidden", &[asked("Private")]);
    write("shown", &[asked("Public")]);
    for (id, folder) in [("hidden", "/secret/diary"), ("shown", "/open")] {
        printed(
            &kcap,
            &["hook", "--antigravity", "UserPromptSubmit"],
            &json!({"conversationId": id, "workspacePaths": [folder]}),
        );
    }
    session(&kcap, "shown", |stored| stored["cwd"] == "/open" && stored["event_count"] == 1);
    kcap.run(&["import", "--all", "--yes"]);
    assert_eq!(kcap.get("/api/sessions/hidden").0, 404);

    let spawned = json!({"step_index": 2, "source": "MODEL", "type": "INVOKE_SUBAGENT", "content": r#"{"conversationId":  "helper"}"#});
    write("shown", &[asked("Public"), spawned]);
    write("helper", &[asked("Assist")]);
    eventually("the subagent", || lines(&kcap, "shown").contains(&"task: Assist".into()).then_some(()));

    // VS Code rewrites its log as one snapshot.
    let store = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    kcap.write(format!("{store}/Code/User/workspaceStorage/h/workspace.json"), r#"{"folder": "file:///my%20tower"}"#);
    let request = |reply: &str| json!({"requestId": "r", "message": {"text": "Tide?"}, "response": [{"value": reply}]});
    let log = [
        json!({"kind": 0, "v": {"requests": [], "inputState": {"inputText": "an unsent draft"}}}),
        json!({"kind": 2, "k": ["requests"], "v": [request("Hi")]}),
        json!({"kind": 2, "k": ["requests", 0, "response"], "i": 0, "v": [{"value": "High"}]}),
    ];
    let file = kcap.write(format!("{store}/Code/User/workspaceStorage/h/chatSessions/chat.jsonl"), jsonl(&log));
    let shows = |reply: &str| (lines(&kcap, "chat") == ["user_message: Tide?", reply]).then_some(());
    eventually("the chat", || shows("assistant_message: High"));
    fs::write(file, jsonl(&[json!({"kind": 0, "v": {"requests": [request("High at six")]}})])).unwrap();
    eventually("the rewritten chat", || shows("assistant_message: High at six"));
    assert_eq!(kcap.get("/api/sessions/chat").1["cwd"], "/my tower");
    assert!(!kcap.run(&["export", "chat", "--format", "raw"]).contains("unsent"));
}
