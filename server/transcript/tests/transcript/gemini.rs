//! Gemini CLI.

use serde_json::{Value, json};

use crate::thread::Thread;

pub fn session() -> Vec<Value> {
    let reply = |status: &str| {
        json!({"id": "m2", "type": "gemini", "content": "Building", "model": "gemini-x",
            "tokens": {"input": 100, "cached": 70, "output": 5, "thoughts": 4},
            "toolCalls": [{"id": "c", "name": "run_shell_command", "args": {"command": "make"}, "status": status,
                "result": [{"functionResponse": {"response": {"output": "Exit Code: 2"}}}]}]})
    };
    vec![
        json!({"sessionId": "s", "kind": "main"}),
        json!({"id": "m0", "type": "user", "content": [{"text": "<session_context>x</session_context>"}]}),
        json!({"id": "m1", "type": "user", "content": [{"text": "<hook_context>Use UTC</hook_context>\n\nBuild"}]}),
        reply("scheduled"),
        reply("success"),
        json!({"id": "m3", "type": "user", "content": [{"text": "<state_snapshot>So far</state_snapshot>"}]}),
        json!({"id": "m4", "type": "user", "content": [{"text": "Build"}]}),
        json!({"$patch": {"removeIds": ["m1", "m2"]}}),
        json!({"id": "m5", "type": "user", "content": "Next"}),
    ]
}

#[test]
fn revisions_and_compression_neither_double_nor_remove_anything() {
    let thread = Thread::of("gemini", &session());
    assert_eq!(
        thread.lines(),
        [
            "user_message: Build",
            "notice: Use UTC",
            "assistant_message: Building",
            "tool_invocation: make",
            "tool_result!: Exit Code: 2",
            "compaction: So far",
            "user_message: Next"
        ]
    );
    assert_eq!(thread.tokens(), [[30, 70, 0, 9]]);
}

#[test]
fn short_message_ids_do_not_make_two_sessions_share_a_call() {
    let mut other = session();
    other[0]["sessionId"] = json!("other");
    assert_ne!(Thread::of("gemini", &session()).calls[0].identity, Thread::of("gemini", &other).calls[0].identity);
}
