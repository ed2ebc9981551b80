//! OpenCode.

use serde_json::{Value, json};

use crate::thread::Thread;

/// A session created at `created`, whose row ids start with `ids`.
pub fn session(ids: &str, created: i64) -> Vec<Value> {
    let part = |id: u8, role, data| json!({"table": "part", "id": format!("{ids}{id}"), "role": role, "created": 2000, "data": data});
    let tokens = json!({"total": 21, "input": 10, "output": 3, "reasoning": 2, "cache": {"read": 5, "write": 1}});
    let state = json!({"status": "completed", "input": {"command": "make"}, "output": "no", "metadata": {"exit": 2}});
    vec![
        json!({"table": "session", "id": ids, "data": {"title": "Build", "directory": "/w", "time_created": created}}),
        part(1, "user", json!({"type": "text", "text": "Build it"})),
        json!({"table": "message", "id": format!("{ids}m"), "data": {"role": "assistant", "time": {"created": 2000}, "modelID": "x", "tokens": tokens}}),
        part(2, "assistant", json!({"type": "text", "text": "On", "time": {"start": 2001}})),
        part(2, "assistant", json!({"type": "text", "text": "On it", "time": {"start": 2002, "end": 2002}})),
        part(3, "assistant", json!({"type": "tool", "tool": "bash", "callID": "c", "state": {"status": "pending"}})),
        part(3, "assistant", json!({"type": "tool", "tool": "bash", "callID": "c", "state": state})),
    ]
}

#[test]
fn a_row_that_is_sent_again_replaces_itself() {
    let thread = Thread::of("opencode", &session("a", 1000));
    assert_eq!(
        thread.lines(),
        ["user_message: Build it", "assistant_message: On it", "tool_invocation: make", "tool_result!: no"]
    );
    assert_eq!(thread.tokens(), [[10, 5, 1, 5]]);
}

#[test]
fn a_fork_under_new_ids_has_its_parents_keys_and_identities() {
    let (parent, fork) = (Thread::of("opencode", &session("a", 1000)), Thread::of("opencode", &session("b", 9000)));
    assert_eq!(parent.keys(), fork.keys());
    assert_eq!(parent.calls[0].identity, fork.calls[0].identity);
    assert!(fork.calls[0].copied && !parent.calls[0].copied);
}

#[test]
fn a_message_whose_data_is_damaged_is_unread() {
    assert!(crate::thread::fold("opencode").next(r#"{"table":"message","id":"m","data":"{cut"}"#).is_err());
}
