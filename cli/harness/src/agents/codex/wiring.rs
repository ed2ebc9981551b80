//! Wires Codex: hooks in `hooks.json`, and in `config.toml` its trust in them and the MCP server.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use super::Codex;
use crate::wiring::{Edits, Handler, Hooks, Program, Wire, Wiring, mcp};

const HOOKS: Hooks = Hooks {
    flag: "--codex",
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
};

impl Wire for Codex {
    fn writes(&self, transcript: &Path) -> bool {
        transcript.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"))
    }

    fn install(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()> {
        let hooks_file = folder.join("hooks.json");
        let (before, after) = edits.json(&hooks_file, |hooks| {
            let before = Handler::all(&hooks.value()?, program);
            HOOKS.install(hooks, program)?;
            Ok((before, Handler::all(&hooks.value()?, program)))
        })?;
        let config_file = folder.join("config.toml");
        let registered = edits.toml(&config_file, |config| {
            retrust(config, &hooks_file, &before, &after)?;
            register(config, program)
        })?;
        if !registered {
            edits.notes.push(mcp::taken(&config_file));
        }
        Ok(())
    }

    fn remove(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()> {
        let hooks_file = folder.join("hooks.json");
        let (before, after) = edits.json(&hooks_file, |hooks| {
            let before = Handler::all(&hooks.value()?, program);
            HOOKS.remove(hooks, program)?;
            Ok((before, Handler::all(&hooks.value()?, program)))
        })?;
        edits.toml(&folder.join("config.toml"), |config| {
            retrust(config, &hooks_file, &before, &after)?;
            if server_command(config).is_some_and(|command| program.is_ours(command)) {
                table(config.as_table_mut(), "mcp_servers")?.remove(mcp::NAME);
            }
            Ok(())
        })
    }

    fn state(&self, folder: &Path, program: &Program) -> Result<Wiring> {
        let hooks_file = folder.join("hooks.json");
        let hooks = Edits::read_json(&hooks_file)?;
        let state = HOOKS.state(&hooks, program);
        if state != Wiring::Wired {
            return Ok(state);
        }
        let config = Edits::read_toml(&folder.join("config.toml"))?;
        let setting = |path: &[&str]| path.iter().try_fold(config.as_item(), |item, key| item.get(key));
        let is_off = |path: &[&str]| setting(path).and_then(Item::as_bool) == Some(false);
        for handler in Handler::all(&hooks, program).iter().filter(|handler| handler.ours) {
            let key = trust_key(&hooks_file, handler);
            if is_off(&["features", "hooks"]) || is_off(&["hooks", "state", &key, "enabled"]) {
                return Ok(Wiring::Disabled);
            }
            if setting(&["hooks", "state", &key, "trusted_hash"]).and_then(Item::as_str) != Some(&trust_hash(handler)) {
                return Ok(Wiring::Partial);
            }
        }
        Ok(Wiring::Wired)
    }
}

/// Codex keeps its trust by a handler's position, so the entry of anyone's handler that moved has to move with it.
fn retrust(config: &mut DocumentMut, hooks_file: &Path, before: &[Handler], after: &[Handler]) -> Result<()> {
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
    for handler in after.iter().filter(|handler| handler.ours) {
        let (entry, hash) = (table(state, &key(handler))?, trust_hash(handler));
        if entry.get("trusted_hash").and_then(Item::as_str) != Some(&hash) {
            entry.insert("trusted_hash", value(hash));
        }
    }
    Ok(())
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

/// Returns false if someone else's server has the name.
fn register(config: &mut DocumentMut, program: &Program) -> Result<bool> {
    let exists = config.get("mcp_servers").and_then(|servers| servers.get(mcp::NAME)).is_some();
    if exists && !server_command(config).is_some_and(|command| program.is_ours(command)) {
        return Ok(false);
    }
    let server = table(table(config.as_table_mut(), "mcp_servers")?, mcp::NAME)?;
    server.insert("command", value(&program.binary));
    server.insert("args", value(Array::from_iter(["mcp"])));
    // Without this, `codex exec` cancels every tool that writes.
    server.entry("default_tools_approval_mode").or_insert(value("approve"));
    // Codex gives a server almost none of its own environment.
    server.entry("env_vars").or_insert(value(Array::from_iter(["KCAP_URL", "KCAP_TOKEN", "KCAP_OWN_RUN"])));
    for (name, setting) in &program.env {
        let env = server.entry("env").or_insert(value(InlineTable::new()));
        env.as_table_like_mut().context("`env` is not a table")?.insert(name, value(setting));
    }
    Ok(true)
}

fn server_command(config: &DocumentMut) -> Option<&str> {
    config.get("mcp_servers")?.get(mcp::NAME)?.get("command")?.as_str()
}

/// A table that is made if it is missing, and then leaves no trace in the file while it is empty.
fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(name) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).with_context(|| format!("`{name}` is not a table"))
}
