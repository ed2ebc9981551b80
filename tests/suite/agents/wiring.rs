//! Wiring and unwiring every agent, and what the doctor finds.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::installation::Installation;

/// Every file and folder in HOME but kcap's own.
fn tree(kcap: &Installation, folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let theirs = paths.filter(|path| *path != kcap.root() && *path != kcap.config_dir());
    let below = |path: &Path| if path.is_dir() { tree(kcap, path) } else { BTreeMap::new() };
    theirs.flat_map(|path| below(&path).into_iter().chain([(path.clone(), fs::read(&path).ok())])).collect()
}

fn agents(kcap: &Installation) -> Vec<Value> {
    kcap.json(&["harness", "list", "--json"])["agents"].as_array().unwrap().clone()
}

#[test]
fn every_agent_is_wired_and_then_left_exactly_as_it_was() {
    let kcap = Installation::new();
    kcap.write(".cursor/hooks.json", "{\"version\": 1, \"hooks\": {\"stop\": [{\"command\": \"mine\"}]}}\r\n");
    kcap.write(".vibe/config.toml", "# Mine\nmcp_servers = []\n");
    kcap.write(".config/opencode/opencode.jsonc", "{\n  // Mine\n  \"share\": \"disabled\",\n}\n");
    kcap.write(".kiro/settings/cli.json", r#"{"chat.defaultAgent": "mine"}"#);
    let own_agent = kcap.write(".kiro/agents/mine.json", r#"{"name": "mine", "tools": ["*"]}"#);
    let before = tree(&kcap, kcap.home());
    let flags: Vec<_> = agents(&kcap).iter().map(|agent| format!("--{}", agent["id"].as_str().unwrap())).collect();
    let all = |action: &str| {
        kcap.run(&["plugin", action].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>())
    };

    all("install");
    assert_eq!(agents(&kcap).iter().filter(|agent| agent["wiring"] == "wired").count(), 13);
    assert_eq!(kcap.json(&["doctor", "--json"])["healthy"], true);
    assert!(fs::read_to_string(own_agent).unwrap().contains("hook --kiro Stop"));
    assert!(
        fs::read_to_string(kcap.home().join(".config/muse/settings.json")).unwrap().contains(r#""schema_version": 1"#)
    );
    let installed = tree(&kcap, kcap.home());
    all("install");
    assert_eq!(tree(&kcap, kcap.home()), installed);

    // Antigravity reads its skills from the same folder.
    kcap.run(&["plugin", "remove", "--gemini"]);
    assert!(fs::read_dir(kcap.home().join(".gemini/skills")).unwrap().count() > 0);
    all("remove");
    let after = tree(&kcap, kcap.home());
    assert_eq!(after.keys().collect::<Vec<_>>(), before.keys().collect::<Vec<_>>());
    assert_eq!(after, before);

    let has = |file: &str| kcap.home().join(file).exists();
    kcap.run(&["plugin", "install", "--pi", "--tools-only"]);
    assert_eq!([".pi/agent/mcp.json", ".pi/agent/skills", ".pi/agent/extensions"].map(has), [true, true, false]);
    kcap.run(&["plugin", "remove", "--pi", "--skills"]);
    kcap.run(&["plugin", "install", "--pi", "--grok", "--if-installed"]);
    assert_eq!(
        [".pi/agent/mcp.json", ".pi/agent/skills", ".pi/agent/extensions", ".grok"].map(has),
        [true, false, false, false]
    );
    kcap.run(&["plugin", "install", "--mistral-vibe", "--skip-mistral-vibe-mcp", "--skip-vibe-skills"]);
    assert_eq!([".vibe/hooks.toml", ".vibe/skills"].map(has), [true, false]);
    assert_eq!(fs::read_to_string(kcap.home().join(".vibe/config.toml")).unwrap(), "# Mine\nmcp_servers = []\n");
}

#[test]
fn the_doctor_names_each_fault_and_installing_again_mends_it() {
    let kcap = Installation::new();
    let install = ["plugin", "install", "--claude", "--codex", "--gemini", "--pi"];
    kcap.run(&install);
    let edit = |file: &str, from: &str, to: &str| {
        let text = fs::read_to_string(kcap.home().join(file)).unwrap();
        assert!(text.contains(from), "{text}");
        kcap.write(file, text.replacen(from, to, 1));
    };
    let binary = kcap.binary().display().to_string();
    edit(".claude/settings.json", "{", r#"{"disableAllHooks": true,"#);
    edit(".codex/config.toml", "sha256:", "sha256:0");
    edit(
        ".gemini/settings.json",
        r#""SessionEnd": ["#,
        &format!(r#""SessionEnd": [{{"hooks": [{{"command": "{binary} hook --gemini"}}]}},"#),
    );
    edit(".pi/agent/extensions/kcap-local.ts", &binary, "/gone/bin/current/kcap");
    kcap.run(&["local", "stop"]);

    let output = kcap.output(&["doctor", "--json"]);
    assert_eq!(output.status.code(), Some(1));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let problems: Vec<_> =
        report["findings"].as_array().unwrap().iter().filter(|found| found["level"] == "problem").collect();
    let expected = [
        ("Server", "stopped", "kcap local start"),
        ("Claude Code", "`disableAllHooks`", "take that setting out"),
        ("Codex", "does not trust", "install --codex"),
        ("Gemini CLI", "twice", "install --gemini"),
        ("Pi", "moved", "install --pi"),
    ];
    assert_eq!(problems.len(), expected.len(), "{report:#}");
    for (found, (subject, finding, fix)) in problems.iter().zip(expected) {
        let has = |field: &str, words: &str| found[field].as_str().unwrap().contains(words);
        assert!(found["subject"] == subject && has("finding", finding) && has("fix", fix), "{found}");
    }
    edit(".claude/settings.json", r#""disableAllHooks": true,"#, "");
    kcap.run(&["local", "start"]);
    kcap.run(&install);
    assert!(kcap.run(&["doctor"]).contains("0 problems"));
}
