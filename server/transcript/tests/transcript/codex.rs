//! Codex.

use kcap_api::EditKind;
use serde_json::{Value, json};

use crate::thread::Thread;

fn line(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload})
}

fn item(item: Value) -> Value {
    line("event_msg", json!({"type": "item_completed", "item": item}))
}

fn totals(input: i64) -> Value {
    let last = json!({"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 7});
    line(
        "event_msg",
        json!({"type": "token_count", "info": {"total_token_usage": {"input_tokens": input}, "last_token_usage": last}}),
    )
}

fn script(id: &str, command: &str) -> Value {
    let input = format!("const r = await tools.exec_command({{cmd: \"{command}\"}}); text(r.output);");
    line("response_item", json!({"type": "custom_tool_call", "name": "exec", "call_id": id, "input": input}))
}

fn ran(command: &str, exit: i64) -> Value {
    item(json!({"type": "CommandExecution", "id": command, "command": ["bash", "-lc", command], "exit_code": exit}))
}

fn output(id: &str, text: &str) -> Value {
    line("response_item", json!({"type": "custom_tool_call_output", "call_id": id, "output": text}))
}

pub fn old_session() -> Vec<Value> {
    let patch = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n@@\n keep\n-8\n+9\n*** End Patch";
    vec![
        line("session_meta", json!({"id": "parent", "cwd": "/w"})),
        line("turn_context", json!({"turn_id": "t1", "model": "gpt-x"})),
        line("response_item", json!({"type": "message", "role": "user", "content": [{"text": "again"}]})),
        line("event_msg", json!({"type": "user_message", "message": "again"})),
        line("event_msg", json!({"type": "user_message", "message": "again"})),
        line(
            "response_item",
            json!({"type": "function_call", "name": "shell", "call_id": "c1", "arguments": r#"{"command":["ls","a b"]}"#}),
        ),
        totals(100),
        output("c1", r#"{"output":"missing","metadata":{"exit_code":2}}"#),
        totals(100),
        line(
            "response_item",
            json!({"type": "custom_tool_call", "name": "apply_patch", "call_id": "c2", "input": patch}),
        ),
        totals(200),
    ]
}

pub fn session() -> Vec<Value> {
    vec![
        line("session_meta", json!({"id": "s", "history_base": {}})),
        totals(900),
        item(json!({"type": "UserMessage", "id": "u", "content": [{"text": "Go"}]})),
        script("c1", "rm x"),
        script("c2", "make"),
        line(
            "token_usage_record",
            json!({"response_id": "r", "model": "gpt-y", "usage": {"input_tokens": 10, "output_tokens": 1}}),
        ),
        ran("make", 2),
        output("c1", "Script failed"),
        output("c2", "Script completed"),
        totals(910),
        script("c3", "sleep 9"),
        output("c3", "aborted by user"),
        ran("sleep 9", -1),
    ]
}

#[test]
fn messages_are_read_once_and_a_non_zero_exit_fails() {
    let thread = Thread::of("codex", &old_session());
    let expected = ["user_message: again", "user_message: again", "tool_invocation: ls\na b", "tool_result!: missing"];
    assert_eq!(thread.lines()[..4], expected);
    assert_eq!(thread.invocations()[0].target, "ls 'a b'");
}

#[test]
fn a_repeated_running_total_is_no_call() {
    let thread = Thread::of("codex", &old_session());
    assert_eq!(thread.tokens(), [[40, 60, 0, 7]; 2]);
    assert_eq!(thread.calls[0].model, "gpt-x");
}

#[test]
fn a_patch_that_moves_a_file_deletes_the_old_one() {
    let thread = Thread::of("codex", &old_session());
    let [old, new] = &thread.invocations()[1].edits[..] else { panic!("not two edits") };
    assert_eq!((&*old.path, old.kind, &*new.path), ("a.rs", EditKind::Delete, "b.rs"));
    assert_eq!((&*new.hunks[0].old, &*new.hunks[0].new), ("keep\n8\n", "keep\n9\n"));
}

#[test]
fn a_forks_restamped_copy_has_its_parents_keys_and_identities() {
    let mut records =
        [vec![line("session_meta", json!({"id": "fork", "forked_from_id": "parent"}))], old_session()].concat();
    records.iter_mut().for_each(|record| record["timestamp"] = json!("2026-04-01T00:00:00Z"));
    let (parent, fork) = (Thread::of("codex", &old_session()), Thread::of("codex", &records));
    assert_eq!(parent.keys(), fork.keys());
    assert_eq!(parent.calls[1].identity, fork.calls[1].identity);
    assert!(fork.calls[1].copied && !parent.calls[1].copied);
}

#[test]
fn a_script_with_one_command_is_shown_once_as_that_command() {
    let thread = Thread::of("codex", &session());
    let calls: Vec<_> = thread.invocations().iter().map(|call| (&*call.tool, &*call.target)).collect();
    assert_eq!(calls, [("exec", "rm x"), ("exec_command", "make"), ("exec_command", "sleep 9")]);
    assert_eq!(thread.events.iter().filter(|event| event.is_error).count(), 3);
    assert!(thread.results_are_paired());
}

#[test]
fn running_totals_are_not_billed_beside_usage_records() {
    assert_eq!(Thread::of("codex", &session()).tokens(), [[10, 0, 0, 1]]);
}

#[test]
fn a_subagent_leaves_out_the_history_that_it_was_given() {
    let prompt = |text| item(json!({"type": "UserMessage", "id": text, "content": [{"text": text}]}));
    let meta =
        line("session_meta", json!({"id": "s", "thread_source": "subagent", "subagent_history_start_ordinal": 2}));
    let mut records = [meta, prompt("inherited"), prompt("own")];
    records.iter_mut().zip(0..).for_each(|(record, ordinal)| record["ordinal"] = json!(ordinal));
    assert_eq!(Thread::of("codex", &records).lines(), ["task: own"]);
}

#[test]
fn the_first_format_without_envelopes_is_read() {
    let prompt = json!({"type": "message", "role": "user", "content": [{"text": "again"}]});
    let records = [json!({"id": "s"}), json!({"record_type": "state"}), prompt.clone(), prompt];
    assert_eq!(Thread::of("codex", &records).lines(), ["user_message: again"; 2]);
}
