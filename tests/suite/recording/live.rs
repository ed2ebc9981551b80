//! Hooks, the spool and the recorder inside the server.

use std::{
    fs::{self, File},
    io::Write,
    process::{Command, Stdio},
    time::SystemTime,
};

use serde_json::{Value, json};

use super::{Chat, repository, sessions};
use crate::support::installation::{Installation, eventually};

/// Runs a hook, which must succeed in silence.
fn fire(mut hook: Command, input: &str) {
    let mut child = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success()
            && (output.stdout.is_empty() || input.contains("SessionStart"))
            && output.stderr.is_empty(),
        "{output:?}"
    );
}

fn payload(chat: &Chat, event: &str) -> Value {
    json!({"session_id": chat.id, "transcript_path": chat.file, "cwd": chat.cwd, "hook_event_name": event})
}

fn hook(kcap: &Installation, payload: &Value) {
    fire(kcap.command(&["hook", "--claude", "--no-update-check"]), &payload.to_string());
}

fn await_prompts(kcap: &Installation, chat: &Chat, prompts: &[&str]) {
    eventually(&format!("{} has {prompts:?}", chat.id), || (chat.prompts(kcap) == prompts).then_some(()));
}

fn await_status(kcap: &Installation, status: &str) {
    let page = || kcap.get("/api/sessions/listing?state=all&repo=all").1;
    eventually(status, || (page()["items"][0]["activity"] == status).then_some(()));
}

/// The text of each event that waits in the spool.
fn spooled(kcap: &Installation) -> Vec<String> {
    let folders = ["spool", "spool/taken"].map(|folder| fs::read_dir(kcap.root().join(folder)));
    folders.into_iter().flatten().flatten().filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect()
}

#[test]
fn a_session_records_with_no_hook_in_folders_that_appear_after_wiring() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install"]);
    repository(&kcap, "app", "acme/app");
    let chat = Chat::start(&kcap, "s1", "app", "one");
    await_prompts(&kcap, &chat, &["one"]);
    chat.say("two");
    await_prompts(&kcap, &chat, &["one", "two"]);
    assert_eq!(sessions(&kcap, "acme/app"), ["s1"]);
    assert_eq!(chat.export(&kcap).unwrap()["branch"], "trunk");
}

#[test]
fn declined_history_stays_out_until_it_is_used_again() {
    let kcap = Installation::new();
    let [touched, moved, grown, resumed] =
        ["touched", "moved", "grown", "resumed"].map(|id| Chat::start(&kcap, id, "app", "old"));
    kcap.write(".claude/projects/app/grown/subagents/agent-a1.jsonl", grown.line("errand"));
    kcap.run(&["plugin", "install"]);
    File::open(&touched.file).unwrap().set_modified(SystemTime::now()).unwrap();
    fs::rename(&moved.file, kcap.write(".claude/projects/other/moved.jsonl", "")).unwrap();
    kcap.run(&["local", "restart"]);
    grown.say("new");
    hook(&kcap, &payload(&resumed, "SessionStart"));
    await_prompts(&kcap, &resumed, &["old"]);
    eventually("all of the session that grew", || {
        let events = grown.export(&kcap)?["events"].to_string();
        ["old", "new", "errand"].iter().all(|text| events.contains(&format!("\"{text}\""))).then_some(())
    });
    assert_eq!(sessions(&kcap, "all"), ["grown", "resumed"]);
}

#[test]
fn what_ran_in_an_ignored_folder_stays_out_when_the_rule_is_dropped() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install"]);
    kcap.run(&["ignore", "private"]);
    let private = Chat::start(&kcap, "private", "private/deep", "secret");
    let mut wandered = payload(&private, "Stop");
    wandered["cwd"] = json!("/");
    hook(&kcap, &wandered);
    await_prompts(&kcap, &Chat::start(&kcap, "open", "app", "hello"), &["hello"]);
    kcap.run(&["ignore", "--remove", "private"]);
    await_prompts(&kcap, &Chat::start(&kcap, "later", "private/deep", "hello"), &["hello"]);
    assert_eq!(sessions(&kcap, "all"), ["later", "open"]);
}

#[test]
fn an_agent_that_was_removed_is_not_recorded_through_the_hooks_that_it_still_has_loaded() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install"]);
    let chat = Chat::start(&kcap, "s1", "app", "one");
    await_prompts(&kcap, &chat, &["one"]);
    kcap.run(&["plugin", "remove"]);
    chat.say("two");
    hook(&kcap, &payload(&chat, "Stop"));
    eventually("the spool empties", || spooled(&kcap).is_empty().then_some(()));
    assert_eq!(chat.prompts(&kcap), ["one"]);
}

#[test]
fn hooks_give_a_session_its_status() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install"]);
    let chat = Chat::start(&kcap, "s1", "app", "hello");
    chat.append(&chat.line("and now").replace("2026-03-01T10:00:00Z", &jiff::Timestamp::now().to_string()));
    for (event, status) in
        [("PermissionRequest", "waiting"), ("PostToolUse", "working"), ("Stop", "idle"), ("SessionEnd", "ended")]
    {
        hook(&kcap, &payload(&chat, event));
        await_status(&kcap, status);
    }
}

#[test]
fn nothing_is_lost_while_the_server_is_down_and_the_spool_holds_no_text() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install"]);
    kcap.run(&["local", "stop"]);
    let chat = Chat::start(&kcap, "s1", "app", "offline");
    let mut event = payload(&chat, "PostToolUse");
    event["tool_response"] = json!("confidential ".repeat(20_000));
    (0..5).for_each(|_| hook(&kcap, &event));
    hook(&kcap, &payload(&chat, "SessionEnd"));
    assert_eq!(spooled(&kcap).len(), 2);
    assert!(!spooled(&kcap).concat().contains("confidential"));
    fs::write(kcap.root().join("spool/torn"), "{\"agent\":\"cla").unwrap();

    kcap.run(&["local", "start"]);
    await_prompts(&kcap, &chat, &["offline"]);
    await_status(&kcap, "ended");
    eventually("the spool empties", || spooled(&kcap).is_empty().then_some(()));
}

#[test]
fn a_hook_drops_in_silence_what_is_not_an_event_of_a_recorded_agent() {
    let kcap = Installation::bare();
    let command = || kcap.command(&["hook", "--claude"]);
    let event = json!({"session_id": "s1", "hook_event_name": "Stop"}).to_string();
    for input in [
        "",
        "{\"session_id\":",
        r#"{"session_id": "../x", "hook_event_name": "Stop"}"#,
        r#"{"sessionId": "s1", "hookEventName": "stop"}"#,
    ] {
        fire(command(), input);
    }
    let mut own_run = command();
    own_run.env("KCAP_OWN_RUN", "1");
    fire(own_run, &event);
    let mut starved = command().stdin(Stdio::piped()).spawn().unwrap();
    let _still_open = starved.stdin.take();
    assert!(starved.wait().unwrap().success());
    assert!(spooled(&kcap).is_empty());

    fire(command(), r#"{"session_id": "s1", "hook_event_name": "Stop", "transcript_path": "/a/rollout-1.jsonl"}"#);
    assert!(spooled(&kcap).concat().contains(r#""agent":"codex""#));
}
