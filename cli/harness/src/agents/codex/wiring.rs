//! Wires Codex: hooks in `hooks.json`, and in `config.toml` its trust in them and the MCP server.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::Codex;
use crate::{
    hook::{Likeness, Payload},
    wiring::{Briefing, Edits, Flaw, Handler, Hooks, Server, Site, Wire, mcp, toml::table},
};

const HOOKS: Hooks = Hooks {
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "SubagentStart",
        "SubagentStop",
        "Stop",
        "Interrupt",
        "SessionEnd",
    ],
    ..Hooks::GROUPED
};

/// These change what every later session is told, so text that an agent has read must not get them run unasked.
const GUIDING_TOOLS: [&str; 4] = ["curate_fact_cluster", "edit_skill_body", "transition_skill", "adjust_skill_members"];
const CONFIG: &str = "config.toml";

impl Wire for Codex {
    fn likeness(&self, payload: &Payload) -> Likeness {
        let file = payload.transcript_path.as_ref().and_then(|transcript| transcript.file_name()?.to_str());
        Likeness::of(file.is_some_and(|name| name.starts_with("rollout-")), payload.is_plain())
    }

    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let hooks_file = site.folder.join("hooks.json");
        let [before, after] = HOOKS.set(site, &hooks_file, wanted, edits)?;
        let was_untrusted =
            edits.toml(&site.folder.join(CONFIG), |config| retrust(config, &hooks_file, &before, &after))?;
        edits.flaws.extend(was_untrusted.then_some(Flaw::Untrusted));
        Ok(())
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        mcp::set_table(server, &site.folder.join(CONFIG), wanted, edits, |entry| {
            let passed: &[&str] = if server.is_flows {
                entry.entry("tool_timeout_sec").or_insert(value(600));
                &["KCAP_HOSTED_AGENT"]
            } else {
                // Without this, `codex exec` cancels every tool that writes.
                entry.entry("default_tools_approval_mode").or_insert(value("approve"));
                let ask = || InlineTable::from_iter([("approval_mode", "prompt")]);
                entry.entry("tools").or_insert(value(InlineTable::from_iter(GUIDING_TOOLS.map(|tool| (tool, ask())))));
                &["KCAP_URL", "KCAP_TOKEN", "KCAP_OWN_RUN"]
            };
            // Codex gives a server almost none of its own environment.
            entry.entry("env_vars").or_insert(value(Array::from_iter(passed.iter().copied())));
        })
    }

    fn disabled_by(&self, site: &Site) -> Result<Option<String>> {
        let (hooks_file, config_file) = (site.folder.join("hooks.json"), site.folder.join(CONFIG));
        let config = Edits::read_toml(&config_file)?;
        let if_off = |path: &[&str]| {
            let setting = path.iter().try_fold(config.as_item(), |item, key| item.get(key))?;
            (!setting.as_bool()?).then(|| format!("`{}` in {}", path.join("."), config_file.display()))
        };
        let handlers = Handler::all(&Edits::read_json(&hooks_file)?, site.program);
        let mut keys = handlers.iter().filter(|handler| handler.ours).map(|handler| trust_key(&hooks_file, handler));
        Ok(if_off(&["features", "hooks"]).or_else(|| keys.find_map(|key| if_off(&["hooks", "state", &key, "enabled"]))))
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing::USUAL)
    }
}

/// Codex keeps its trust by a handler's position, so the entry of anyone's handler that moved has to move with it.
/// Returns whether a handler of ours was in place, and not trusted.
fn retrust(config: &mut DocumentMut, hooks_file: &Path, before: &[Handler], after: &[Handler]) -> Result<bool> {
    let state = table(table(config.as_table_mut(), "hooks")?, "state")?;
    let key = |handler: &Handler| trust_key(hooks_file, handler);
    for handler in before.iter().filter(|handler| handler.ours && !after.contains(handler)) {
        state.remove(&key(handler));
    }
    let theirs = |handler: &&Handler| !handler.ours;
    let moves = before.iter().filter(theirs).map(key).zip(after.iter().filter(theirs).map(key));
    let moved: Vec<_> = moves.filter(|(from, to)| from != to).map(|(from, to)| (to, state.remove(&from))).collect();
    for (to, entry) in moved {
        match entry {
            Some(entry) => state.insert(&to, entry),
            None => state.remove(&to),
        };
    }
    let mut was_untrusted = false;
    for handler in after.iter().filter(|handler| handler.ours) {
        let (entry, hash) = (table(state, &key(handler))?, trust_hash(handler));
        if entry.get("trusted_hash").and_then(Item::as_str) != Some(&hash) {
            entry.insert("trusted_hash", value(hash));
            was_untrusted |= before.contains(handler);
        }
    }
    Ok(was_untrusted)
}

fn trust_key(hooks_file: &Path, handler: &Handler) -> String {
    format!("{}:{}:{}:{}", hooks_file.display(), snake_case(&handler.event), handler.group, handler.index)
}

/// The hash that Codex takes of a handler with no matcher or timeout: its defaults filled in, and keys in order.
fn trust_hash(handler: &Handler) -> String {
    let timeout = if matches!(handler.event.as_str(), "SessionEnd" | "Interrupt") { 1 } else { 600 };
    let hook = json!({"async": false, "command": handler.command, "timeout": timeout, "type": "command"});
    let identity = json!({"event_name": snake_case(&handler.event), "hooks": [hook]});
    format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
