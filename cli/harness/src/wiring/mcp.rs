//! kcap's entry among an agent's MCP servers.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toml_edit::{Array, InlineTable, TableLike, value};

use super::{Edits, Program, edits::EMPTY_JSON, toml};

pub const NAME: &str = "kcap";

/// Where a JSON file lists servers, and how.
pub struct Listing {
    pub section: &'static str,
    /// What the file has to hold at the least.
    pub blank: &'static str,
    pub entry: fn(&Program) -> Value,
}

/// The usual entry, with any further fields.
pub fn entry(program: &Program, mut entry: Value) -> Value {
    entry["command"] = json!(program.binary);
    entry["args"] = json!(["mcp"]);
    if !program.env.is_empty() {
        entry["env"] = json!(program.env);
    }
    entry
}

impl Listing {
    pub const USUAL: Self =
        Self { section: "mcpServers", blank: EMPTY_JSON, entry: |program| entry(program, json!({})) };

    /// Sets the fields of our entry and keeps any others that the user added, or takes the entry out.
    pub fn set(&self, program: &Program, file: &Path, wanted: bool, edits: &mut Edits) -> Result<()> {
        let (path, server) = ([self.section, NAME], (self.entry)(program));
        let is_taken = edits.json_from(file, self.blank, |settings| {
            let entry = settings.value()?[self.section][NAME].clone();
            let command = entry["command"].get(0).unwrap_or(&entry["command"]).as_str();
            match (wanted, command.is_some_and(|command| program.is_ours(command))) {
                (true, _) if entry.is_null() => settings.set(&path, &server)?,
                (true, true) => {
                    for (field, value) in
                        server.as_object().into_iter().flatten().filter(|(at, new)| entry[at] != **new)
                    {
                        settings.set(&[self.section, NAME, field], value)?;
                    }
                }
                (false, true) => settings.remove(&path)?,
                (_, false) => return Ok(wanted),
            }
            Ok(false)
        })?;
        edits.notes.extend(is_taken.then(|| taken(file)));
        Ok(())
    }
}

/// The same for a `[mcp_servers.kcap]` table, to which `finish` may add.
pub fn set_table(
    program: &Program,
    file: &Path,
    wanted: bool,
    edits: &mut Edits,
    finish: fn(&mut dyn TableLike),
) -> Result<()> {
    let is_taken = edits.toml(file, |config| {
        let entry = config.get("mcp_servers").and_then(|servers| servers.get(NAME));
        if entry.is_some_and(|entry| !entry.as_table_like().is_some_and(|entry| is_ours(entry, program))) {
            return Ok(wanted);
        }
        let servers = toml::table(config.as_table_mut(), "mcp_servers")?;
        if wanted {
            let server = toml::table(servers, NAME)?;
            fill(server, program)?;
            finish(server);
        } else {
            servers.remove(NAME);
        }
        Ok(false)
    })?;
    edits.notes.extend(is_taken.then(|| taken(file)));
    Ok(())
}

pub fn is_ours(server: &dyn TableLike, program: &Program) -> bool {
    program.is_ours(toml::text(server, "command"))
}

pub fn fill(server: &mut dyn TableLike, program: &Program) -> Result<()> {
    toml::set_text(server, "command", &program.binary);
    server.entry("args").or_insert(value(Array::from_iter(["mcp"])));
    for (name, setting) in &program.env {
        let env = server.entry("env").or_insert(value(InlineTable::new()));
        toml::set_text(env.as_table_like_mut().context("`env` is not a table")?, name, setting);
    }
    Ok(())
}

pub fn taken(file: &Path) -> String {
    format!("{} already has another MCP server named {NAME}; remove it and install again to use ours", file.display())
}
