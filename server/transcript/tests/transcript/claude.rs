//! Claude Code.

use kcap_api::{Action, EditKind, ingest::SourceKind};
use kcap_transcript::{Fact, Fold, Key, Unread, bodies, display_name};
use serde_json::{Value, json};

use crate::thread::{Thread, fold, vendor};

fn user(uuid: &str, content: impl Into<Value>) -> Value {
    json!({"type": "user", "uuid": uuid, "timestamp": "2026-03-01T10:00:00Z", "cwd": "/w", "gitBranch": "main",
        "message": {"role": "user", "content": content.into()}})
}

fn reply(uuid: &str, block: Value, output: i64) -> Value {
    json!({"type": "assistant", "uuid": uuid, "message": {"id": "msg_1", "model": "claude-x", "content": [block],
        "usage": {"input_tokens": 3, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 20, "speed": "fast",
            "cache_creation": {"ephemeral_1h_input_tokens": 15}, "output_tokens": output}}})
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn call(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

fn result(id: &str, text: &str, is_error: bool) -> Value {
    json!([{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}])
}

pub fn session() -> Vec<Value> {
    let edits = json!([{"old_string": "8", "new_string": "9"}]);
    vec![
        user(
            "u1",
            json!([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "Fix the tide"}]),
        ),
        reply("a1", json!({"type": "thinking", "thinking": "Off by one"}), 2),
        reply("a2", call("toolu_1", "MultiEdit", json!({"file_path": "/w/tide.rs", "edits": edits})), 40),
        user("u2", result("toolu_1", "Denied", true)),
        json!({"type": "attachment", "uuid": "q", "attachment": {"type": "queued_command", "prompt": "and the moon"}}),
        json!({"type": "attachment", "uuid": "h", "attachment": {"type": "hook_additional_context", "content": ["Use UTC"]}}),
        user("u3", "[Request interrupted by user]"),
        user("u4", "<command-name>/model</command-name><command-args>opus</command-args>"),
        user("u5", "<bash-input>ls</bash-input>"),
        with(user("u6", "So far"), json!({"isCompactSummary": true})),
        with(reply("a3", json!({"type": "text", "text": "Overloaded"}), 0), json!({"isApiErrorMessage": true})),
        json!({"type": "custom-title", "customTitle": "Tides"}),
    ]
}

#[test]
fn only_what_a_person_typed_to_the_model_is_a_prompt() {
    let thread = Thread::of("claude", &session());
    assert_eq!(
        thread.lines(),
        [
            "user_message: Fix the tide",
            "thinking: Off by one",
            "tool_invocation: /w/tide.rs\n8\n9",
            "tool_result!: Denied",
            "user_message: and the moon",
            "notice: Use UTC",
            "interrupt: Request interrupted by user",
            "user_command: /model opus",
            "user_command: !ls",
            "compaction: So far",
            "error!: Overloaded"
        ]
    );
    assert!(thread.results_are_paired());
    assert_eq!(format!("{:?}", thread.facts), r#"[Cwd("/w"), Branch("main"), TurnEnded, Renamed("Tides")]"#);
}

#[test]
fn a_streamed_reply_is_one_call_with_its_largest_output() {
    let thread = Thread::of("claude", &session());
    assert_eq!(thread.tokens(), [[3, 50, 20, 40]]);
    assert_eq!((thread.calls[0].cache_write_1h_tokens, thread.calls[0].fast), (15, true));
}

#[test]
fn an_edit_names_its_file_and_hunks() {
    let thread = Thread::of("claude", &session());
    let call = thread.invocations()[0];
    assert_eq!((call.action, &*call.target, call.edits[0].kind), (Action::Edit, "/w/tide.rs", EditKind::Edit));
    assert_eq!((&*call.edits[0].hunks[0].old, &*call.edits[0].hunks[0].new), ("8", "9"));
}

#[test]
fn a_prompt_typed_twice_is_kept_twice_and_a_repeated_record_once() {
    let thread = Thread::of("claude", &[user("1", "continue"), user("2", "continue"), user("1", "continue")]);
    assert_eq!(thread.events.len(), 2);
}

#[test]
fn a_gateway_that_reuses_a_call_id_loses_no_call() {
    let run = |n: &str| {
        [reply(n, call("call_0", "Bash", json!({"command": n})), 1), user(&n.repeat(2), result("call_0", n, false))]
    };
    let thread = Thread::of("claude", &[run("a"), run("b")].concat());
    assert_eq!(thread.lines(), ["tool_invocation: a", "tool_result: a", "tool_invocation: b", "tool_result: b"]);
    assert!(thread.results_are_paired());
}

#[test]
fn sidechains_in_the_main_file_are_threads_of_their_own() {
    let side =
        |uuid, parent: Option<&str>| with(user(uuid, "Look"), json!({"isSidechain": true, "parentUuid": parent}));
    let thread = Thread::of("claude", &[user("u", "Go"), side("a", None), side("b", None), side("a2", Some("a"))]);
    assert_eq!(thread.lines()[1], "task: Look");
    assert!(thread.agents[0] == thread.agents[2] && thread.agents[0] != thread.agents[1]);
    assert!(Thread::of("claude", &[side("a", None)]).agents.is_empty());
}

#[test]
fn a_result_names_its_spill_and_bills_its_searches() {
    let text = "<persisted-output>\nToo large. Full output saved to: /p/s/tool-results/b7.txt\n\nPreview";
    let searched = with(user("r", result("toolu_1", text, false)), json!({"toolUseResult": {"searchCount": 2}}));
    let thread = Thread::of("claude", &[reply("a", call("toolu_1", "WebSearch", json!({})), 1), searched]);
    assert_eq!(thread.events[1].body.spill.as_deref(), Some("b7.txt"));
    assert_eq!((thread.calls[1].web_searches, &*thread.calls[1].model), (2, "claude-x"));
}

#[test]
fn a_pasted_image_is_kept() {
    let image = json!([{"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}]);
    assert_eq!(Thread::of("claude", &[user("u", image)]).events[0].body.images[0].data, "AAAA");
}

#[test]
fn a_subagents_metadata_names_the_call_that_started_it() {
    let mut fold = Fold::resume(&vendor("claude"), SourceKind::Sidecar, b"not a state").unwrap();
    let facts = fold.next(r#"{"agentType":"Explore","toolUseId":"toolu_1"}"#).unwrap().facts;
    assert!(matches!(&facts[..], [Fact::Subagent(note)] if note.started_by == Some(Key::of("toolu_1"))));
}

#[test]
fn lone_surrogates_and_nul_become_the_replacement_character() {
    let record = concat!(
        "\u{feff}",
        r#"{"type":"user","message":{"content":"\ud83d \udc00 \ud83d\ude00 \u0000 \\u0000"}}"#,
        "\r"
    );
    assert_eq!(fold("claude").next(record).unwrap().events[0].body.text, "\u{fffd} \u{fffd} 😀 \u{fffd} \\u0000");
    assert_eq!(bodies(&vendor("claude"), record).len(), 1);
}

#[test]
fn an_unread_record_says_why() {
    assert!(matches!(fold("claude").next(r#"{"type":"#), Err(Unread::NotJson)));
    assert!(matches!(fold("claude").next(r#"{"type":"user"}"#), Err(Unread::Malformed(_))));
    assert!(matches!(fold("claude").next(r#"{"type":"novel"}"#), Err(Unread::Unknown(kind)) if kind == "novel"));
}

#[test]
fn absurd_token_counts_are_clamped() {
    let text = json!({"type": "text", "text": "x"});
    assert_eq!(Thread::of("claude", &[reply("a", text.clone(), -5)]).tokens()[0][3], 0);
    assert_eq!(Thread::of("claude", &[reply("a", text, i64::MAX)]).tokens()[0][3], 1_000_000_000);
}

#[test]
fn a_deeply_nested_input_is_kept() {
    let nested = format!("{}\"core\"{}", "[".repeat(100_000), "]".repeat(100_000));
    let record = reply("a", call("toolu_1", "Deep", json!("HOLE")), 1).to_string().replace("\"HOLE\"", &nested);
    assert!(fold("claude").next(&record).unwrap().events[0].body.text.contains("core"));
}

#[test]
fn an_unknown_agent_has_its_own_records_unread_and_is_shown_by_its_id() {
    assert!(fold("other").next("{}").unwrap_err().to_string().contains("from the agent other"));
    assert_eq!((display_name(&vendor("other")), display_name(&vendor("claude"))), ("other", "Claude Code"));
}
