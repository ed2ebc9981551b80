//! GitHub Copilot CLI: a folder for each session, with its events and its name.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::ingest::SourceKind;
use serde_json::{Value, json};

use super::{relocated, text, time};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{document, first_record},
    wiring::{
        Briefing, Edits, Hooks, OWN_NAME, Server, Site, Wire,
        mcp::{self, Listing},
    },
};

/// Its payloads do not name their event. `permissionRequest` is left out: it fires whether or not anyone is asked.
const HOOKS: Hooks = Hooks {
    renamed: &[
        ("sessionStart", "SessionStart"),
        ("userPromptSubmitted", "UserPromptSubmit"),
        ("agentStop", "Stop"),
        ("sessionEnd", "SessionEnd"),
    ],
    entry: |command| json!({"type": "command", "bash": command, "timeoutSec": 20}),
    ..Hooks::GROUPED
};
const SERVERS: Listing =
    Listing { entry: |server| mcp::entry(server, json!({"type": "local", "tools": ["*"]})), ..Listing::USUAL };

pub struct Copilot;

impl Harness for Copilot {
    fn id(&self) -> &'static str {
        "copilot"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("COPILOT_HOME").unwrap_or_else(|| home.join(".copilot"))
    }

    /// VS Code's hooks and skills are in the same folder.
    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        ["session-state", "config.json", "settings.json"].map(|name| folder.join(name)).into()
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("session-state")]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        parts.len() <= 2
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let (kind, layout, id) = match parts {
            [_, id, "events.jsonl"] => (SourceKind::Transcript, Layout::Lines, *id),
            [_, id, "workspace.yaml"] => (SourceKind::Sidecar, Layout::Rows, *id),
            [_, file] if let Some(id) = file.strip_suffix(".jsonl") => (SourceKind::Transcript, Layout::Lines, id),
            _ => return Ok(Vec::new()),
        };
        Ok(vec![Source::file(format!("copilot/{id}/{kind}"), kind, layout, id, path, metadata)])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        Ok(first_record(&transcript.path)?.map(|start| Thread {
            id: transcript.thread.clone(),
            cwd: text(&start["data"]["context"]["cwd"]),
            started_at: time(&start["timestamp"]),
            ..Thread::default()
        }))
    }

    fn rows(&self, workspace: &Source) -> Result<Rows> {
        let fields: Value = serde_saphyr::from_str(&document(&workspace.path)?).context("it is not YAML")?;
        Ok(Row::only(if fields.is_object() { fields.to_string() } else { String::new() }))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

impl Wire for Copilot {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let hooks = json!({"version": 1, "hooks": HOOKS.table(site)?});
        edits.own(site.program, &site.folder.join(format!("hooks/{OWN_NAME}.json")), wanted, format!("{hooks:#}\n"))
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        SERVERS.set(server, &site.folder.join("mcp-config.json"), wanted, edits)
    }

    fn disabled_by(&self, site: &Site) -> Result<Option<String>> {
        Edits::setting_if(&site.folder.join("settings.json"), &["disableAllHooks"], true)
    }

    /// VS Code reads the same folder of hooks, and gives its times as text.
    fn likeness(&self, payload: &Payload) -> Likeness {
        Likeness::of(payload.transcript_has("session-state"), payload.field("timestamp").is_number())
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing { answer: |text| json!({"additionalContext": text}).to_string(), ..Briefing::USUAL })
    }
}
