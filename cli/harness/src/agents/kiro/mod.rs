//! Kiro: for each session of its CLI or its editor, a file of lines and a document that is written again whole.
//! Older sessions of the CLI are in a database.

mod database;

use std::{
    env,
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use serde_json::json;

use super::{app_data, relocated, text, time};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    read::{json_document, json_if_there},
    wiring::{Briefing, Edits, Hooks, Server, Site, Wire, mcp::Listing},
};

const HOOKS: Hooks = Hooks {
    renamed: &[("userPromptSubmit", "UserPromptSubmit"), ("stop", "Stop")],
    entry: |command| json!({"command": command}),
    ..Hooks::GROUPED
};

const DATABASE: &str = "data.sqlite3";
const LOG: &str = "data.sqlite3-wal";

pub struct Kiro;

fn key(id: &str, kind: SourceKind) -> String {
    format!("kiro/{id}/{kind}")
}

impl Harness for Kiro {
    fn id(&self) -> &'static str {
        "kiro"
    }

    fn programs(&self) -> Vec<&'static str> {
        vec!["kiro", "kiro-cli"]
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("KIRO_HOME").unwrap_or_else(|| home.join(".kiro"))
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        let home = env::home_dir().filter(|home| self.folder(home) == folder);
        let store = home.map(|home| app_data(&home).join("kiro-cli")).filter(|store| store.is_dir());
        let database = store.iter().flat_map(|store| [store.join(DATABASE), store.join(LOG)]);
        database.chain([folder.join("sessions")]).collect()
    }

    fn enters(&self, parts: &[&str]) -> bool {
        parts.len() <= 3
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let named = match parts {
            [.., DATABASE | LOG] => return database::sources(&path.with_file_name(DATABASE)),
            [_, "cli", file] => file.rsplit_once('.'),
            [_, _, id, "messages.jsonl"] => Some((*id, "jsonl")),
            [_, _, id, "session.json"] => Some((*id, "json")),
            _ => None,
        };
        let (id, kind, layout) = match named {
            Some((id, "jsonl")) => (id, SourceKind::Transcript, Layout::Lines),
            Some((id, "json")) => (id, SourceKind::Sidecar, Layout::Rows),
            _ => return Ok(Vec::new()),
        };
        let source = Source::file(key(id, kind), kind, layout, id, path, metadata);
        // A session that has moved out of the database goes on in its file.
        Ok(vec![if source.extent > 0 { source.preferred() } else { source }])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let path = &transcript.path;
        if path.ends_with(DATABASE) {
            return database::thread(transcript).map(Some);
        }
        let is_editors = path.ends_with("messages.jsonl");
        let about =
            json_if_there(&if is_editors { path.with_file_name("session.json") } else { path.with_extension("json") })?;
        Ok((transcript.extent > 0).then(|| Thread {
            id: transcript.thread.clone(),
            cwd: text(&about["cwd"]).or(text(&about["workspacePaths"][0])),
            started_at: time(&about["created_at"]),
            ..Thread::default()
        }))
    }

    /// A sidecar has a row for each turn, which keeps the credits that it cost, and one for the rest.
    fn rows(&self, source: &Source) -> Result<Rows> {
        if source.path.ends_with(DATABASE) {
            return database::rows(source);
        }
        let mut about = json_document(&source.path)?;
        let turns =
            about.pointer_mut("/session_state/conversation_metadata").map(serde_json::Value::take).unwrap_or_default();
        let turns = turns["user_turn_metadatas"].as_array().into_iter().flatten().zip(1..);
        let rows: Vec<_> =
            [(&about, 0)].into_iter().chain(turns).map(|(row, at)| Ok(Row::of(&at.to_string(), row))).collect();
        Ok(Box::new(rows.into_iter()))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

impl Wire for Kiro {
    /// Hooks belong to an agent's file, and the built-in agent has none. Replacing it would change what Kiro can do,
    /// and its sessions are recorded without hooks too.
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let settings = Edits::read_json(&site.folder.join("settings/cli.json"))?;
        let default = text(&settings["chat.defaultAgent"]).map(|name| format!("{name}.json"));
        for file in site.folder.join("agents").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let is_default = default.as_ref().is_some_and(|name| file.ends_with(name));
            let has_ours = || std::fs::read_to_string(&file).is_ok_and(|text| text.contains(" hook --kiro "));
            if wanted && is_default || has_ours() {
                HOOKS.set(site, &file, wanted && is_default, edits)?;
            }
        }
        Ok(())
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        Listing::USUAL.set(server, &site.folder.join("settings/mcp.json"), wanted, edits)
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("KIRO_SESSION_ID")
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing { event: "UserPromptSubmit", ..Briefing::PLAIN })
    }
}
