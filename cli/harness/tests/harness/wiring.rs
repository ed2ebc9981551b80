//! Editing agents' settings as people really keep them.

use std::fs;

use anyhow::Result;
use kcap_harness::{
    Wiring,
    wiring::{Edits, Ledger, Parts, Program, Site},
};
use serde_json::{Value, json};

use crate::Folder;

struct Settings {
    folder: Folder,
    program: Program,
    ledger: Ledger,
}

impl Settings {
    fn of(agent: &'static str) -> Self {
        let folder = Folder::of(agent);
        let env = [("KCAP_LOCAL_ROOT".to_owned(), "/o'brien/my kcap".to_owned())].into();
        let program = Program { binary: "/o'brien/my kcap/bin/current/kcap".into(), env, home: "/home".into() };
        Self { folder, program, ledger: Ledger::default() }
    }

    fn site(&self) -> Site<'_> {
        Site {
            harness: kcap_harness::by_id(self.folder.agent).unwrap(),
            folder: self.folder.path(),
            program: &self.program,
        }
    }

    fn set(&mut self, parts: Parts, skills: &[(&str, &str)]) -> Result<Vec<String>> {
        let mut ledger = std::mem::take(&mut self.ledger);
        let (site, mut edits) = (self.site(), Edits::new(&mut ledger));
        site.plan(parts, &mut edits)?;
        edits.skills(&site.harness.wire().skills(&site), skills)?;
        let notes = edits.apply();
        self.ledger = ledger;
        notes
    }

    fn install(&mut self) -> Result<Vec<String>> {
        self.set(Parts::USUAL, &[("kcap-recap", "ours")])
    }

    fn remove(&mut self) {
        self.set(Parts::NONE, &[]).unwrap();
    }

    fn state(&self) -> Wiring {
        self.site().inspect_hooks().unwrap().wiring()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

fn assert_restored(agent: &'static str, name: &str, original: &str) {
    let mut settings = Settings::of(agent);
    settings.folder.write(name, original);
    settings.install().unwrap();
    let installed = settings.text(name);
    assert_eq!(settings.state(), Wiring::Wired, "{installed}");
    let is_crlf = |text: &str| text.contains('\r') && !text.replace("\r\n", "").contains('\n');
    assert_eq!(is_crlf(&installed), is_crlf(original), "{installed:?}");
    settings.install().unwrap();
    assert_eq!(settings.text(name), installed);
    settings.set(Parts { flows: true, ..Parts::USUAL }, &[]).unwrap();
    settings.install().unwrap();
    assert_eq!(settings.text(name), installed);
    settings.set(Parts { flows: true, ..Parts::USUAL }, &[]).unwrap();
    settings.remove();
    assert_eq!(settings.text(name), original);
    assert_eq!(fs::read_dir(settings.folder.path()).unwrap().count(), 1);
}

#[test]
fn removal_restores_json_byte_for_byte() {
    for original in [
        "",
        "{}",
        "{ }\n",
        r#"{"model":"opus"}"#,
        r#"{"hooks":{}}"#,
        r#"{"hooks": null, "z": 1.50}"#,
        r#"{"hooks": {"Stop": null, "PreToolUse": [], "Other": [ ]}}"#,
        r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"kcap hook --claude"}]}]}}"#,
        "\u{feff}{\r\n\t\"name\": \"caf\\u00e9 丸\"\r\n}\r\n",
        "// mine\n{\n    \"a\": [1,\n 2], // why\n}\n\n",
    ] {
        assert_restored("claude", "settings.json", original);
        assert_restored("claude", ".claude.json", original);
        assert_restored("codex", "hooks.json", original);
    }
}

#[test]
fn removal_restores_toml_byte_for_byte() {
    for original in [
        "",
        "model = 'x'  # mine",
        "\u{feff}model = 'x'\r\n\r\n[mcp_servers.other]\r\ncommand = \"y\"\r\n# last\r\n",
        "[mcp_servers]\n\n[hooks.state.\"a:b\"]\ntrusted_hash = \"c\"\n\n[tui]\nx = 1\n",
        "a = 1\r\n\n[b]\r\nc = 2\n",
        "mcp_servers.other.command = \"y\"\n",
    ] {
        assert_restored("codex", "config.toml", original);
    }
}

#[test]
fn a_file_that_does_not_parse_stops_every_change() {
    for (agent, name, text) in [
        ("claude", ".claude.json", "{\"a\": "),
        ("claude", "settings.json", "[]"),
        ("claude", "settings.json", r#"{"hooks": {"Stop": "x"}}"#),
        ("codex", "config.toml", "model = "),
    ] {
        let mut settings = Settings::of(agent);
        settings.folder.write(name, text);
        assert!(settings.install().unwrap_err().to_string().contains(name));
        assert_eq!(settings.text(name), text);
        assert_eq!(fs::read_dir(settings.folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn trust_follows_the_users_codex_hooks_when_ours_go() {
    let mut settings = Settings::of("codex");
    settings.install().unwrap();
    let mut hooks: Value = serde_json::from_str(&settings.text("hooks.json")).unwrap();
    let theirs = |command: &str| json!({"type": "command", "command": command});
    hooks["hooks"]["Stop"].as_array_mut().unwrap().push(json!({"hooks": [theirs("later")]}));
    hooks["hooks"]["Interrupt"][0]["hooks"].as_array_mut().unwrap().push(theirs("beside"));
    let file = settings.folder.write("hooks.json", hooks.to_string());
    let trust =
        |place: &str, hash: &str| format!("[hooks.state.\"{}:{place}\"]\ntrusted_hash = \"{hash}\"\n", file.display());
    let config = settings.text("config.toml") + &trust("stop:1:0", "later") + &trust("interrupt:0:1", "beside");
    settings.folder.write("config.toml", config);
    settings.remove();
    assert_eq!(settings.text("config.toml"), trust("stop:0:0", "later") + &trust("interrupt:0:0", "beside"));
    let left = json!({"hooks": {"Stop": [{"hooks": [theirs("later")]}], "Interrupt": [{"hooks": [theirs("beside")]}]}});
    assert_eq!(serde_json::from_str::<Value>(&settings.text("hooks.json")).unwrap(), left);
}

#[test]
fn the_hooks_of_an_installation_that_moved_are_replaced() {
    let mut settings = Settings::of("codex");
    settings.install().unwrap();
    settings.program.binary = "/new/bin/current/kcap".into();
    assert_eq!(settings.state(), Wiring::Partial);
    settings.install().unwrap();
    assert_eq!(settings.state(), Wiring::Wired);
    assert!(!settings.text("hooks.json").contains("my kcap/bin"));
}

#[test]
fn someone_elses_server_and_skill_of_the_same_name_stay() {
    let (mut settings, theirs) = (Settings::of("claude"), r#"{"mcpServers": {"kcap": {"command": "npx"}}}"#);
    settings.folder.write(".claude.json", theirs);
    settings.folder.write("skills/kcap-recap/SKILL.md", "theirs");
    assert_eq!(settings.install().unwrap().len(), 2);
    settings.remove();
    assert_eq!([settings.text(".claude.json"), settings.text("skills/kcap-recap/SKILL.md")], [theirs, "theirs"]);
}
