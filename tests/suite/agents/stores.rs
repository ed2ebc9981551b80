//! What agents keep outside their own folders, and what Codex notes of its plan.

use serde_json::json;

use super::{jsonl, lines};
use crate::support::installation::{Installation, eventually};

#[test]
fn sessions_outside_an_agents_folder_are_imported() {
    let kcap = Installation::new();
    let config = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let chat = json!({"kind": 0, "v": {"requests": [{"requestId": "r", "message": {"text": "Tide?"}}]}});
    kcap.write(format!("{config}/VSCodium/User/workspaceStorage/h/chatSessions/codium.jsonl"), jsonl(&[chat]));

    kcap.write(".pi/agent/settings.json", r#"{"sessionDir": "~/chats"}"#);
    let asked = json!({"type": "message", "id": "a", "message": {"role": "user", "content": "Tide?"}});
    kcap.write("chats/1_moved.jsonl", jsonl(&[json!({"type": "session", "id": "moved", "cwd": "/tower"}), asked]));

    let asked = json!({"type": "user", "id": "a", "content": "Tide?"});
    kcap.write(".cache/.gemini/tmp/tower/chats/session-1.jsonl", jsonl(&[json!({"sessionId": "sandboxed"}), asked]));

    kcap.run(&["import", "--vscode", "--pi", "--gemini", "--all", "--yes"]);
    for session in ["codium", "moved", "sandboxed"] {
        assert_eq!(lines(&kcap, session), ["user_message: Tide?"], "{session}");
    }
}

#[test]
fn codexs_plan_limits_follow_its_rollout() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install", "--codex"]);
    let mut rollout = vec![json!({"type": "session_meta", "payload": {"id": "c", "cwd": "/tower"}})];
    for used in [12.5, 13.0] {
        let window = json!({"used_percent": used, "window_minutes": 300, "resets_at": 4_000_000_020_u64});
        let payload = json!({"type": "token_count", "rate_limits": {"limit_id": "codex", "primary": window}});
        rollout.push(json!({"type": "event_msg", "payload": payload}));
        kcap.write(".codex/sessions/rollout-c.jsonl", jsonl(&rollout));
        let limit = eventually("the reading", || {
            Some(kcap.get("/api/limits").1[0].clone()).filter(|limit| limit["used_percent"] == used)
        });
        assert_eq!([&limit["vendor"], &limit["label"], &limit["period"]], ["codex", "codex", "5h"]);
    }
}
