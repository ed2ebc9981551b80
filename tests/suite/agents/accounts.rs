//! A second Claude Code folder, its status line and its plan limits.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};

use super::{jsonl, printed};
use crate::support::installation::{Installation, eventually};

#[test]
fn an_account_is_recorded_keeps_its_own_status_line_and_reports_its_limits() {
    let kcap = Installation::new();
    let original = r#"{"statusLine": {"type": "command", "command": "grep -o \"it's\" | tr a-z A-Z", "padding": 1}}"#;
    let settings = kcap.write(".claude-work/settings.json", original);
    kcap.write(".claude-work/.claude.json", "{}");
    assert_eq!(kcap.json(&["accounts", "--json"])["accounts"][0]["added"], false);
    kcap.run(&["accounts", "add", "claude", "~/.claude-work"]);
    kcap.run(&["accounts", "rename", "claude-work", "Work"]);

    let message =
        json!({"id": "m", "model": "claude-sonnet-4-6", "content": "Lit.", "usage": {"output_tokens": 100_000}});
    let reply = json!({"type": "assistant", "uuid": "u", "cwd": "/tower", "message": message});
    let transcript = kcap.write(".claude-work/projects/-tower/s1.jsonl", jsonl(&[reply]));
    eventually("the session", || (kcap.get("/api/sessions/s1").0 == 200).then_some(()));

    let status = |used: f64| {
        let limits = json!({"five_hour": {"used_percentage": used, "resets_at": 4_000_000_000_u64}});
        json!({"session_id": "s1", "transcript_path": transcript, "note": "it's", "rate_limits": limits})
    };
    let installed: Value = serde_json::from_str(&fs::read_to_string(&settings).unwrap()).unwrap();
    let line = |used: f64| {
        let mut shell = kcap.program("sh");
        shell
            .args(["-c", installed["statusLine"]["command"].as_str().unwrap()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        child.stdin.take().unwrap().write_all(status(used).to_string().as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    // On a busy machine the line does not wait for the server.
    eventually("the whole line", || (line(42.4) == "IT'S · $1.50 session · $1.50 today · 5h 42%\n").then_some(()));
    let limits =
        eventually("the limits", || kcap.get("/api/limits").1.get(0).cloned().or_else(|| line(42.4).parse().ok()));
    assert_eq!([&limits["label"], &limits["used_percent"]], [&json!("Work"), &json!(42.4)]);
    let mut stale = limits.clone();
    stale["used_percent"] = json!(10);
    assert_eq!(kcap.post("/api/limits", &json!([stale])).0, 204);
    assert_eq!(kcap.get("/api/limits").1, json!([limits]));

    kcap.run(&["local", "stop"]);
    assert_eq!(printed(&kcap, &["statusline"], &json!({"cost": {"total_cost_usd": 2}})), "$2.00 session\n");
    assert!(kcap.fail(&["accounts", "remove", "Play"]).contains("no account Play"));
    kcap.run(&["accounts", "remove", "work"]);
    assert_eq!(fs::read_to_string(settings).unwrap(), original);
}
