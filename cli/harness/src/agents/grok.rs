//! Grok Build: a folder for each thread, with a log of updates and a summary.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use serde_json::{Value, json};

use super::{local_path, relocated, text, time};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{document, json_document, json_if_there},
    wiring::{Edits, Hooks, OWN_NAME, Server, Site, Wire, mcp},
};

const UPDATES: &str = "updates.jsonl";
const SUMMARY: &str = "summary.json";
const HOOKS: Hooks = Hooks {
    events: &["SessionStart", "UserPromptSubmit", "Stop", "StopFailure", "SessionEnd"],
    renamed: &[("StopCancelled", "Stop")],
    ..Hooks::GROUPED
};

pub struct Grok;

impl Harness for Grok {
    fn id(&self) -> &'static str {
        "grok"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("GROK_HOME").unwrap_or_else(|| home.join(".grok"))
    }

    /// An unrelated program has a folder of the same name.
    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("sessions"), folder.join("config.toml")]
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("sessions")]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        parts.len() <= 3
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let [_, _, id, file] = parts else { return Ok(Vec::new()) };
        let source = |kind, layout| Source::file(format!("grok/{id}/{kind}"), kind, layout, id, path, metadata);
        Ok(match *file {
            UPDATES => vec![source(SourceKind::Transcript, Layout::Lines).preferred()],
            "chat_history.jsonl" => vec![source(SourceKind::Transcript, Layout::Lines)],
            SUMMARY => vec![source(SourceKind::Sidecar, Layout::Rows)],
            _ => Vec::new(),
        })
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let summary = json_if_there(&transcript.path.with_file_name(SUMMARY))?;
        let of_project = || {
            let project = transcript.path.parent()?.parent()?;
            let encoded = project.file_name()?.to_str().filter(|name| name.starts_with("%2F"));
            let noted = document(&project.join(".cwd")).ok().map(|cwd| cwd.trim().to_owned());
            noted.or_else(|| local_path(&format!("file:///{}", encoded?)))
        };
        Ok(Some(Thread {
            id: transcript.thread.clone(),
            parent: text(&summary["parent_session_id"]).filter(|_| is_subagent(&summary)),
            cwd: text(&summary["info"]["cwd"]).or_else(of_project),
            remote: text(&summary["git_remotes"][0]),
            started_at: time(&summary["created_at"]),
        }))
    }

    fn rows(&self, summary: &Source) -> Result<Rows> {
        Ok(Row::only(json_document(&summary.path)?.to_string()))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

fn is_subagent(summary: &Value) -> bool {
    summary["session_kind"].as_str().is_some_and(|kind| kind.starts_with("subagent"))
}

impl Wire for Grok {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let hooks = json!({"hooks": HOOKS.table(site)?});
        edits.own(site.program, &site.folder.join(format!("hooks/{OWN_NAME}.json")), wanted, format!("{hooks:#}\n"))
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        mcp::set_table(server, &site.folder.join("config.toml"), wanted, edits, |_| {})
    }

    fn likeness(&self, payload: &Payload) -> Likeness {
        let is_groks = payload.field("workspaceroot").is_string() && payload.field("timestamp").is_string();
        Likeness::of(is_groks || payload.transcript_has(UPDATES), true)
    }
}
