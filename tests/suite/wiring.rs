//! `kcap plugin install` and `remove`, on a real home folder.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::support::installation::{Installation, QUIET, eventually};

#[test]
fn linked_settings_keep_their_link_their_permissions_and_their_bytes() {
    let kcap = Installation::new();
    let original = "{\n\t\"model\": \"opus\"\n}";
    let real = kcap.write("dotfiles/claude.json", original);
    fs::set_permissions(&real, Permissions::from_mode(0o664)).unwrap();
    let link = kcap.home().join(".claude/settings.json");
    fs::create_dir(link.parent().unwrap()).unwrap();
    symlink("../dotfiles/claude.json", &link).unwrap();

    let installed = kcap.json(&["plugin", "install", "--claude", "--codex", "--json"]);
    assert_eq!([&installed["agents"][0]["wiring"], &installed["agents"][1]["wiring"]], ["wired", "wired"]);
    assert!(fs::read_to_string(&real).unwrap().contains("hook --claude"));
    assert!(fs::read_to_string(kcap.home().join(".claude.json")).unwrap().contains("\"mcp\""));

    kcap.run(&["plugin", "remove", "--claude", "--codex"]);
    assert!(link.is_symlink() && !kcap.home().join(".claude.json").exists());
    assert_eq!(fs::read_to_string(&real).unwrap(), original);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o664);
    assert!(!kcap.home().join(".codex").exists());
}

#[test]
fn settings_that_do_not_parse_are_named_and_left_alone() {
    let kcap = Installation::new();
    let file = kcap.write(".claude/settings.json", "{\n\"model\": opus\n}");
    let refusal = kcap.fail(&["plugin", "install"]);
    assert!(refusal.contains("settings.json") && refusal.contains("line 2"), "{refusal}");
    assert_eq!(fs::read_to_string(file).unwrap(), "{\n\"model\": opus\n}");
}

#[test]
fn a_relocated_agent_and_installation_record_without_the_variables_that_moved_them() {
    let mut kcap = Installation::bare();
    kcap.set_env("KCAP_LOCAL_ROOT", kcap.home().join("o'k $x"));
    kcap.setup(&QUIET);
    kcap.set_env("CLAUDE_CONFIG_DIR", kcap.home().join("work"));
    kcap.run(&["plugin", "install"]);
    kcap.unset_env("CLAUDE_CONFIG_DIR");

    let prompt = json!({"type": "user", "uuid": "u1", "cwd": "/app", "message": {"role": "user", "content": "hello"}});
    let transcript = kcap.write("work/projects/app/s1.jsonl", format!("{prompt}\n"));
    let event = json!({"session_id": "s1", "hook_event_name": "PermissionRequest", "transcript_path": transcript});
    let settings: Value = serde_json::from_slice(&fs::read(kcap.home().join("work/settings.json")).unwrap()).unwrap();
    let mut hook = kcap.program("sh");
    hook.args(["-c", settings["hooks"]["PermissionRequest"][0]["hooks"][0]["command"].as_str().unwrap()]);
    let input = fs::File::open(kcap.write("event.json", event.to_string())).unwrap();
    assert!(hook.env_remove("KCAP_LOCAL_ROOT").stdin(input).status().unwrap().success());

    let page = || kcap.get("/api/sessions/listing?state=all&repo=all").1;
    eventually("the session waits", || (page()["items"][0]["activity"] == "waiting").then_some(()));
    kcap.run(&["plugin", "remove"]);
    assert!(!kcap.home().join("work/settings.json").exists());
}
