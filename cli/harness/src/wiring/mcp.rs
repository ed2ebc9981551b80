//! kcap's entry in a JSON file's `mcpServers`.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Edits, Program};

pub const NAME: &str = "kcap";
const SERVERS: &str = "mcpServers";

/// Sets the fields of `server`, and keeps any others that the user added.
pub fn install(edits: &mut Edits, file: &Path, program: &Program, server: &Value) -> Result<()> {
    let installed = edits.json(file, |settings| {
        let entry = settings.value()?[SERVERS][NAME].clone();
        if entry.is_null() {
            return settings.set(&[SERVERS, NAME], server).map(|()| true);
        }
        if !is_ours(&entry, program) {
            return Ok(false);
        }
        for (field, wanted) in server.as_object().into_iter().flatten() {
            if entry[field] != *wanted {
                settings.set(&[SERVERS, NAME, field], wanted)?;
            }
        }
        Ok(true)
    })?;
    if !installed {
        edits.notes.push(taken(file));
    }
    Ok(())
}

pub fn remove(edits: &mut Edits, file: &Path, program: &Program) -> Result<()> {
    edits.json(file, |settings| {
        if is_ours(&settings.value()?[SERVERS][NAME], program) { settings.remove(&[SERVERS, NAME]) } else { Ok(()) }
    })
}

pub fn taken(file: &Path) -> String {
    format!("{} already has another MCP server named {NAME}; remove it and install again to use ours", file.display())
}

fn is_ours(entry: &Value, program: &Program) -> bool {
    entry["command"].as_str().is_some_and(|command| program.is_ours(command))
}
