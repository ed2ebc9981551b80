//! Pi, Copilot CLI, Vibe, Cursor, Kiro, Antigravity, Grok, Muse, VS Code and the neutral format.

use kcap_api::Action;
use kcap_transcript::{Fact, NeutralEvent};
use serde_json::{Value, json};

use crate::thread::{Thread, fold};

pub fn sessions() -> Vec<(&'static str, Vec<Value>)> {
    vec![
        ("pi", pi("2026-03-01T10:00:00Z")),
        ("copilot", copilot(2, 300, 30)),
        ("vibe", vibe()),
        ("cursor", cursor()),
        ("cursor", cursor_plain()),
        ("kiro", kiro()),
        ("kiro", kiro_database()),
        ("antigravity", antigravity()),
        ("grok", grok()),
        ("muse", muse()),
        ("vscode", vscode()),
    ]
}

fn pi(at: &str) -> Vec<Value> {
    let message = |id: &str, message: Value| json!({"type": "message", "id": id, "timestamp": at, "message": message});
    let edit = json!({"path": "lamp.txt", "edits": [{"oldText": "dim", "newText": "bright"}]});
    vec![
        json!({"type": "session", "id": "b", "cwd": "/tower", "parentSession": "/s/--my_tower--/2026_a1.jsonl"}),
        message("1", json!({"role": "user", "content": "Trim the wick"})),
        message(
            "2",
            json!({"role": "assistant", "model": "m", "stopReason": "toolUse", "usage": {"input": 5, "cacheRead": 7, "output": 2},
                   "content": [{"type": "toolCall", "id": "t", "name": "edit", "arguments": edit}]}),
        ),
        message(
            "3",
            json!({"role": "toolResult", "toolCallId": "t", "isError": true, "content": [{"text": "locked"}]}),
        ),
        json!({"type": "compaction", "id": "4", "timestamp": at, "summary": "A wick", "usage": {"input": 9, "output": 1}}),
    ]
}

#[test]
fn pi_bills_a_compaction_to_the_current_model_and_names_a_forks_origin() {
    let thread = Thread::of("pi", &pi("2026-03-01T10:00:00Z"));
    assert_eq!(thread.lines()[2..], ["tool_result!: locked", "compaction: A wick"]);
    assert_eq!(thread.invocations()[0].edits[0].hunks[0].new, "bright");
    assert_eq!(thread.tokens(), [[5, 7, 0, 2], [9, 0, 0, 1]]);
    assert_eq!(thread.calls[1].model, "m");
    assert!(thread.facts.iter().any(|fact| matches!(fact, Fact::ForkedFrom(origin) if origin.as_str() == "a1")));
    // Another session may use the same short ids.
    assert_ne!(thread.calls[0].identity, Thread::of("pi", &pi("2026-03-02T10:00:00Z")).calls[0].identity);
}

/// Two runs of one reply each. The first's summary is 100 in and 10 out; these figures are the second's.
fn copilot(requests: i64, input: i64, output: i64) -> Vec<Value> {
    let shutdown = |id: &str, count: i64, input: i64, output: i64| {
        let metrics = json!({"requests": {"count": count}, "usage": {"inputTokens": input, "outputTokens": output}});
        json!({"type": "session.shutdown", "id": id, "data": {"modelMetrics": {"m": metrics}}})
    };
    let reply = |id: &str| json!({"type": "assistant.message", "id": id, "data": {"content": id}});
    let exit = json!({"toolCallId": "t", "success": true, "result": {"content": "no\n<exited with exit code 2>"}});
    vec![
        reply("one"),
        json!({"type": "tool.execution_complete", "id": "x", "data": exit}),
        shutdown("s1", 1, 100, 10),
        json!({"type": "session.resume", "id": "r", "data": {}}),
        reply("two"),
        shutdown("s2", requests, input, output),
    ]
}

#[test]
fn copilot_counts_each_run_once_whether_a_summary_covers_the_run_or_the_session() {
    for second in [copilot(2, 300, 30), copilot(1, 200, 20)] {
        let thread = Thread::of("copilot", &second);
        assert_eq!(thread.tokens(), [[100, 0, 0, 10], [200, 0, 0, 20]]);
        assert!(thread.events[1].is_error);
    }
    let usage =
        json!({"model": "m", "inputTokens": 100, "cacheReadTokens": 60, "cacheWriteTokens": 30, "outputTokens": 10});
    let itemised = json!({"type": "session.usage_record", "id": "u", "agentId": "helper", "data": {"usage": usage}});
    let thread = Thread::of("copilot", &[vec![itemised], copilot(2, 300, 30)].concat());
    assert_eq!((thread.tokens(), thread.agents[0].as_str()), (vec![[10, 60, 30, 10]], "helper"));
}

fn vibe() -> Vec<Value> {
    let total = |input: i64| {
        let usage = json!({"inputTokens": input, "cachedInputTokens": input / 2, "outputTokens": input / 10});
        json!({"type": "envelope", "session": {"id": "s", "tokenUsage": usage}})
    };
    let detail = json!({"toolName": "file_system.bash", "input": {"command": "ring"}});
    let effect = |state: Value| json!({"type": "effect", "id": "e", "detail": detail, "state": state});
    vec![
        json!({"type": "meta", "meta": {"model": "m"}}),
        effect(json!({"status": "running"})),
        total(100),
        effect(
            json!({"status": "completed", "output": {"structured_content": {"returncode": 1, "stderr": "no bell"}}}),
        ),
        total(100),
        total(300),
    ]
}

#[test]
fn vibe_bills_what_its_running_total_gains() {
    let thread = Thread::of("vibe", &vibe());
    assert_eq!(thread.lines(), ["tool_invocation: ring", "tool_result!: no bell"]);
    assert_eq!(thread.tokens(), [[50, 50, 0, 10], [100, 100, 0, 20]]);
    assert_eq!((thread.invocations()[0].action, thread.calls[1].model.as_str()), (Action::Shell, "m"));
}

fn cursor() -> Vec<Value> {
    let said = |role: &str, text: &str| json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}});
    let prompt = said(
        "user",
        "<timestamp>Sunday, Mar 1, 2026, 9:05 PM (UTC+5:30)</timestamp>\n<user_query>\ngo on\n</user_query>",
    );
    vec![prompt.clone(), said("assistant", "Done.\n\n[REDACTED]"), prompt, said("assistant", "[REDACTED]")]
}

#[test]
fn cursor_keeps_a_prompt_that_was_typed_twice_and_reads_its_time() {
    let lines = Thread::of("cursor", &cursor()).lines();
    assert_eq!(lines, ["user_message: go on", "assistant_message: Done.", "user_message: go on"]);
    assert_eq!(fold("cursor").next(&cursor()[0].to_string()).unwrap().at, "2026-03-01T15:35:00Z".parse().ok());
}

fn cursor_plain() -> Vec<Value> {
    let start = "[Thinking] It is\n  dark.\nLighting it.";
    let calls = "[Tool call] Shell\n  command: light \\\n--all\n  description: Light\n\n\
                 [Tool call] Write\n  path: /lamp.yml\n  contents: lamp:\n  wick: 2\n\n\
                 [Tool result] Shell\n  lit\n[Tool result] Write\n\nDone.";
    vec![
        json!({"role": "user", "place": 1, "plain": "<user_query>\nLight it\n</user_query>"}),
        json!({"role": "assistant", "place": 2, "plain": start}),
        json!({"role": "assistant", "place": 2, "plain": format!("{start}\n{calls}")}),
    ]
}

#[test]
fn cursors_plain_text_is_split_at_its_marks_and_a_reply_that_grew_counts_once() {
    let thread = Thread::of("cursor", &cursor_plain());
    assert_eq!(
        thread.lines(),
        [
            "user_message: Light it",
            "thinking: It is\n  dark.",
            "assistant_message: Lighting it.",
            "tool_invocation: light \\\n--all\nLight",
            "tool_invocation: /lamp.yml\nlamp:\n  wick: 2",
            "tool_result: lit",
            "assistant_message: Done.",
        ]
    );
    assert_eq!(thread.keys()[5], thread.keys()[3].partner());
    assert_eq!(thread.invocations()[1].edits[0].hunks[0].new, "lamp:\n  wick: 2");
}

fn kiro_database() -> Vec<Value> {
    let uses = ["t", "u"].map(|id| json!({"id": id, "name": "execute_bash", "args": {"command": "wind"}}));
    let results = json!([
        {"tool_use_id": "t", "status": "Success", "content": [{"Json": {"exit_status": "1", "stderr": "jammed"}}]},
        {"tool_use_id": "u", "status": "Success", "content": [{"Text": "wound"}]},
    ]);
    vec![
        json!({"latest_summary": ["The clock stopped.", {"request_id": "r"}]}),
        json!({
            "user": {"content": {"Prompt": {"prompt": "Wind it"}}, "timestamp": "2026-03-01T09:00:00+01:00"},
            "assistant": {"ToolUse": {"message_id": "a", "content": "", "tool_uses": uses}},
        }),
        json!({
            "user": {"content": {"ToolUseResults": {"tool_use_results": results}}, "timestamp": null},
            "assistant": {"Response": {"message_id": null, "content": "It ticks."}},
            "request_metadata": {"stream_end_timestamp_ms": 1_772_352_060_000_i64},
        }),
    ]
}

#[test]
fn an_exchange_from_kiros_database_is_what_was_sent_and_then_the_reply() {
    let thread = Thread::of("kiro", &kiro_database());
    assert_eq!(
        thread.lines(),
        [
            "compaction: The clock stopped.",
            "user_message: Wind it",
            "tool_invocation: wind",
            "tool_invocation: wind",
            "tool_result!: jammed",
            "tool_result: wound",
            "assistant_message: It ticks.",
        ]
    );
    assert!(thread.results_are_paired());
    assert_eq!(thread.events[6].at, "2026-03-01T08:01:00Z".parse().ok());
}

fn kiro() -> Vec<Value> {
    let record = |kind: &str, item: Value| json!({"kind": kind, "data": {"message_id": kind, "content": [item]}});
    let output =
        json!([{"kind": "json", "data": {"exit_status": "exit status: 10", "stdout": "", "stderr": "jammed"}}]);
    vec![
        record("Prompt", json!({"kind": "text", "data": "Wind it"})),
        record(
            "AssistantMessage",
            json!({"kind": "toolUse", "data": {"toolUseId": "t", "name": "shell", "input": {"command": "wind"}}}),
        ),
        record(
            "ToolResults",
            json!({"kind": "toolResult", "data": {"toolUseId": "t", "status": "success", "content": output}}),
        ),
    ]
}

#[test]
fn kiro_fails_a_command_by_its_exit_status() {
    let thread = Thread::of("kiro", &kiro());
    assert_eq!(thread.lines(), ["user_message: Wind it", "tool_invocation: wind", "tool_result!: jammed"]);
    assert!(thread.results_are_paired() && thread.calls.is_empty());
}

fn antigravity() -> Vec<Value> {
    let call = |index: i64, command: &str| {
        let calls = json!([{"name": "run_command", "args": {"CommandLine": command}}]);
        json!({"step_index": index, "source": "MODEL", "type": "PLANNER_RESPONSE", "tool_calls": calls})
    };
    let ran = |index: i64, text: &str| json!({"step_index": index, "source": "MODEL", "type": "RUN_COMMAND", "content": text});
    vec![call(1, "\"ls -a\""), ran(2, "lamp"), ran(5, "The command failed with exit code: 1\n"), call(4, "ring")]
}

#[test]
fn antigravity_pairs_results_by_order_even_when_one_is_written_first() {
    let thread = Thread::of("antigravity", &antigravity());
    assert_eq!(thread.invocations().iter().map(|call| call.target.as_str()).collect::<Vec<_>>(), ["ls -a", "ring"]);
    let keys = thread.keys();
    assert_eq!([keys[1], keys[2]], [keys[0].partner(), keys[3].partner()]);
    assert_eq!([thread.events[1].is_error, thread.events[2].is_error], [false, true]);
}

fn grok() -> Vec<Value> {
    let update = |update: Value| json!({"method": "session/update", "params": {"update": update}});
    let chunk = |text: &str| update(json!({"sessionUpdate": "agent_message_chunk", "content": {"text": text}}));
    let usage = json!({"inputTokens": 90, "cachedReadTokens": 50, "outputTokens": 4});
    let end = update(
        json!({"sessionUpdate": "turn_completed", "prompt_id": "p", "usage": {"inputTokens": 90, "modelUsage": {"m": usage}}}),
    );
    vec![chunk("High"), chunk(" "), chunk("tide"), end, chunk("High")]
}

#[test]
fn grok_joins_chunks_within_a_turn_and_bills_it_by_model() {
    let thread = Thread::of("grok", &grok());
    assert_eq!(thread.lines(), ["assistant_message: High tide", "assistant_message: High"]);
    assert_eq!((thread.tokens(), thread.calls[0].covers_subagents), (vec![[40, 50, 0, 4]], true));
}

fn muse() -> Vec<Value> {
    let record = |stream: &str, payload: Value| json!({"stream": {"kind": "session", "id": stream}, "payload_type": "x", "payload": payload});
    let run = |stream: &str, event: Value| record(stream, json!({"kind": "run", "event": event}));
    let usage = json!({"kind": "model_completed", "model": "same-as-main", "usage": {"input_tokens": 9, "cached_tokens": 6, "cache_read_tokens": 6}});
    let framed = [
        record("own", json!({"kind": "metadata", "record": {"model_id": "m"}})),
        run("child", json!({"kind": "started", "prompt": "A reminder"})),
        run("own", json!({"kind": "started", "prompt": "Polish the lens"})),
    ];
    let children = framed.map(|record| json!({"record_json": record.to_string()}));
    vec![json!({"retained_frame": "f", "children": children}), run("child", usage.clone()), run("own", usage)]
}

#[test]
fn muse_reads_framed_records_and_only_its_own_stream() {
    let thread = Thread::of("muse", &muse());
    assert_eq!(thread.lines(), ["user_message: Polish the lens"]);
    assert_eq!((thread.tokens(), thread.calls[0].model.as_str()), (vec![[3, 6, 0, 0]], "m"));
}

fn vscode() -> Vec<Value> {
    let terminal = json!({"commandLine": {"original": "ring"}, "terminalCommandState": {"exitCode": 1}});
    let response = json!([
        {"value": "See "}, {"kind": "inlineReference", "inlineReference": {"path": "/tower/lamp.txt"}},
        {"kind": "toolInvocationSerialized", "toolId": "run_in_terminal", "toolCallId": "t", "isComplete": true, "toolSpecificData": terminal},
        {"value": "No bell."},
    ]);
    let result = json!({"metadata": {"promptTokens": 90, "outputTokens": 6, "resolvedModel": "m"}});
    vec![
        json!({"requestId": "r", "message": {"text": "Ring"}, "response": [{"value": "Se"}]}),
        json!({"requestId": "r", "message": {"text": "Ring"}, "response": response, "result": result, "completionTokens": 40}),
    ]
}

#[test]
fn vscode_replaces_a_request_as_its_response_grows() {
    let thread = Thread::of("vscode", &vscode());
    let said =
        ["assistant_message: See lamp.txt", "tool_invocation: ring", "tool_result!: ", "assistant_message: No bell."];
    assert_eq!(thread.lines()[1..], said);
    assert_eq!(thread.tokens(), [[90, 0, 0, 40]]);
}

#[test]
fn a_neutral_event_is_read_alike_for_any_agent_and_a_faulty_one_is_explained() {
    let line = |fields: &str| format!(r#"{{"agent": "a", "session_id": "s", {fields}}}"#);
    let record =
        NeutralEvent::parse(&line(r#""type": "user_message", "id": "1", "text": "Hello""#)).unwrap().to_record();
    for agent in ["claude", "cursor", "unheard-of"] {
        assert_eq!(fold(agent).next(&record).unwrap().events[0].body.text, "Hello");
    }
    assert!(fold("unheard-of").next(r#"{"type": "user"}"#).is_err());
    for (fields, reason) in [
        (r#""type": "user_message""#, "missing field `id`"),
        (r#""type": "usage", "id": "1", "tokens": {"inputs": 1}"#, "unknown field `inputs`"),
        (r#""type": "shout""#, "unknown variant `shout`"),
        (r#""type": "session", "kcap": 2"#, "only 1 is known"),
    ] {
        assert!(NeutralEvent::parse(&line(fields)).unwrap_err().contains(reason), "{fields}");
    }
}
