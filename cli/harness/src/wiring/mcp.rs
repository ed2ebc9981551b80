//! kcap's entries among an agent's MCP servers.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toml_edit::{Array, InlineTable, TableLike, value};

use super::{Edits, Program, Site, edits::EMPTY_JSON, toml};

/// One of kcap's MCP servers, as an agent is to start it.
pub struct Server<'a> {
    pub(crate) name: &'static str,
    pub(crate) program: &'a Program,
    pub(crate) args: Vec<&'static str>,
    /// Its tools start other agents, so no setting of ours may approve them.
    pub(crate) is_flows: bool,
}

impl<'a> Server<'a> {
    pub(super) fn usual(site: &Site<'a>) -> Self {
        Self { name: "kcap", program: site.program, args: vec!["mcp"], is_flows: false }
    }

    /// It is told which agent it serves, so that a review goes to another.
    pub(super) fn flows(site: &Site<'a>) -> Self {
        let args = vec!["mcp", "flows", "--driver", site.harness.id()];
        Self { name: "kcap-flows", program: site.program, args, is_flows: true }
    }
}

/// Where a JSON file lists servers, and how.
pub struct Listing {
    pub section: &'static str,
    /// What the file has to hold at the least.
    pub blank: &'static str,
    pub entry: fn(&Server) -> Value,
}

/// The usual entry, with any further fields.
pub fn entry(Server { program, args, .. }: &Server, mut entry: Value) -> Value {
    entry["command"] = json!(program.binary);
    entry["args"] = json!(args);
    if !program.env.is_empty() {
        entry["env"] = json!(program.env);
    }
    entry
}

impl Listing {
    pub const USUAL: Self = Self { section: "mcpServers", blank: EMPTY_JSON, entry: |server| entry(server, json!({})) };

    /// Sets the fields of our entry and keeps any others that the user added, or takes the entry out.
    pub fn set(&self, server: &Server, file: &Path, wanted: bool, edits: &mut Edits) -> Result<()> {
        let (Server { name, program, .. }, ours) = (server, (self.entry)(server));
        let path = [self.section, name];
        let is_taken = edits.json_from(file, self.blank, |settings| {
            let entry = settings.value()?[self.section][name].clone();
            let command = entry["command"].get(0).unwrap_or(&entry["command"]).as_str();
            match (wanted, command.is_some_and(|command| program.is_ours(command))) {
                (true, _) if entry.is_null() => settings.set(&path, &ours)?,
                (true, true) => {
                    for (field, value) in ours.as_object().into_iter().flatten().filter(|(at, new)| entry[at] != **new)
                    {
                        settings.set(&[self.section, name, field], value)?;
                    }
                }
                (false, true) => settings.remove(&path)?,
                (_, false) => return Ok(wanted),
            }
            Ok(false)
        })?;
        edits.notes.extend(is_taken.then(|| taken(server, file)));
        Ok(())
    }
}

/// The same for a table under `mcp_servers`, to which `finish` may add.
pub fn set_table(
    server: &Server,
    file: &Path,
    wanted: bool,
    edits: &mut Edits,
    finish: impl Fn(&mut dyn TableLike),
) -> Result<()> {
    let is_taken = edits.toml(file, |config| {
        let entry = config.get("mcp_servers").and_then(|servers| servers.get(server.name));
        if entry.is_some_and(|entry| !entry.as_table_like().is_some_and(|entry| is_ours(entry, server.program))) {
            return Ok(wanted);
        }
        let servers = toml::table(config.as_table_mut(), "mcp_servers")?;
        if wanted {
            let entry = toml::table(servers, server.name)?;
            fill(entry, server)?;
            finish(entry);
        } else {
            servers.remove(server.name);
        }
        Ok(false)
    })?;
    edits.notes.extend(is_taken.then(|| taken(server, file)));
    Ok(())
}

pub fn is_ours(server: &dyn TableLike, program: &Program) -> bool {
    program.is_ours(toml::text(server, "command"))
}

pub fn fill(entry: &mut dyn TableLike, Server { program, args, .. }: &Server) -> Result<()> {
    toml::set_text(entry, "command", &program.binary);
    entry.entry("args").or_insert(value(Array::from_iter(args.iter().copied())));
    for (name, setting) in &program.env {
        let env = entry.entry("env").or_insert(value(InlineTable::new()));
        toml::set_text(env.as_table_like_mut().context("`env` is not a table")?, name, setting);
    }
    Ok(())
}

pub fn taken(Server { name, .. }: &Server, file: &Path) -> String {
    format!("{} already has another MCP server named {name}; remove it and install again to use ours", file.display())
}
