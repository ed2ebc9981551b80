//! Muse Code: a log for each session in a dated folder, with its subagents' below it.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::{Time, ingest::SourceKind};
use serde_json::json;

use super::{text, xdg_config, xdg_data};
use crate::{
    Harness, Layout, Source, Thread,
    read::{find_in_lines, parse},
    wiring::{
        Edits, Hooks, Server, Site, Wire,
        mcp::{self, Listing},
    },
};

/// Without its version, the file stops every `muse` command.
const BLANK: &str = "{\n  \"schema_version\": 1\n}\n";
const HOOKS: Hooks = Hooks {
    events: &["SessionStart", "UserPromptSubmit", "SubagentStop", "Stop", "SessionEnd"],
    blank: BLANK,
    ..Hooks::GROUPED
};
/// A server that is not optional aborts the run when it fails.
const SERVERS: Listing = Listing {
    section: "mcp_servers",
    blank: BLANK,
    entry: |server| mcp::entry(server, json!({"transport": "stdio", "mode": "optional"})),
};

pub struct Muse;

impl Harness for Muse {
    fn id(&self) -> &'static str {
        "muse"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        xdg_data(home).join("muse")
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("sessions")]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        !parts.iter().any(|name| matches!(*name, "approval-review" | "tool-outputs") || name.starts_with('.'))
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let ([_, _, _, _, id, "session.jsonl"] | [.., "subagent", id, "session.jsonl"]) = parts else {
            return Ok(Vec::new());
        };
        let key = format!("muse/{}", parts.get(4..).unwrap_or_default().join("/"));
        Ok(vec![Source::file(key, SourceKind::Transcript, Layout::Lines, id, path, metadata)])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let above = transcript.path.ancestors().nth(2).filter(|folder| folder.ends_with("subagent"));
        let parent = above.and_then(|folder| Some(folder.parent()?.file_name()?.to_str()?.to_owned()));
        let (mut has_run, mut thread) = (false, Thread { id: transcript.thread.clone(), parent, ..Thread::default() });
        find_in_lines(&transcript.path, |line| {
            let line = parse(line).unwrap_or_default();
            let wrapped = line["children"].as_array().into_iter().flatten();
            for record in wrapped.filter_map(|child| parse(child["record_json"].as_str()?).ok()).chain([line.clone()]) {
                let at = record["recorded_at"].as_i64().and_then(|micros| Time::from_millis(micros / 1000));
                thread.started_at = thread.started_at.or(at);
                thread.cwd = thread.cwd.take().or(text(&record["payload"]["record"]["workspace_root"]));
                has_run |= record.is_null() || record["payload"]["kind"] == "run";
            }
            thread.cwd.as_ref().map(drop)
        })?;
        Ok((has_run || thread.cwd.is_some()).then_some(thread))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

fn settings(site: &Site) -> PathBuf {
    xdg_config(&site.program.home).join("muse/settings.json")
}

impl Wire for Muse {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        HOOKS.set(site, &settings(site), wanted, edits).map(drop)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        SERVERS.set(server, &settings(site), wanted, edits)
    }

    fn skills(&self, site: &Site) -> PathBuf {
        site.program.home.join(".agents/skills")
    }
}
