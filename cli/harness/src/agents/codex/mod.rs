//! Codex: a rollout of lines for each thread, and one index of every session's title.

mod limits;
mod wiring;

use std::{
    collections::HashMap,
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::relocated;
use crate::{Allowance, Harness, Layout, Source, Thread, read::find_in_lines, source::modified_at, wiring::Wire};

const INDEX: &str = "session_index.jsonl";

pub struct Codex;

#[derive(Deserialize)]
struct FirstLine {
    payload: Option<Header>,
}

/// `session_meta`. The earliest rollouts have these fields at the top of their first line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    id: Option<String>,
    session_id: Option<String>,
    parent_thread_id: Option<String>,
    cwd: Option<String>,
    timestamp: Option<String>,
    source: Value,
    git: Value,
}

impl Harness for Codex {
    fn id(&self) -> &'static str {
        "codex"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        // Codex resolves links in a relocated folder, and names our hooks by the resolved path when it trusts them.
        relocated("CODEX_HOME").map_or_else(|| home.join(".codex"), |folder| folder.canonicalize().unwrap_or(folder))
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        ["sessions", "archived_sessions", INDEX].map(|root| folder.join(root)).into()
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        if parts == [INDEX] {
            return titles(path, metadata);
        }
        let rollout = parts.last().and_then(|file| {
            let name = file.strip_circumfix("rollout-", ".jsonl")?;
            let thread = name.get("2026-01-01T00-00-00-".len()..).unwrap_or(name);
            Some(Source::file(format!("codex/{file}"), SourceKind::Transcript, Layout::Lines, thread, path, metadata))
        });
        Ok(rollout.into_iter().collect())
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let header = find_in_lines(&transcript.path, |line| {
            let wrapped = serde_json::from_str::<FirstLine>(line).ok().and_then(|line| line.payload);
            Some(wrapped.or_else(|| serde_json::from_str(line).ok()).unwrap_or_default())
        })?;
        let Some(header) = header else { return Ok(None) };
        let id = header.id.unwrap_or_else(|| transcript.thread.clone());
        let spawner = header.source["subagent"]["thread_spawn"]["parent_thread_id"].as_str().map(str::to_owned);
        // A fork is a session of its own, whatever `session_id` says.
        let parent = header.parent_thread_id.or(spawner);
        let is_subagent = parent.is_some() || header.source.get("subagent").is_some();
        let root = header.session_id.filter(|root| is_subagent && *root != id);
        Ok(Some(Thread {
            parent: root.or(parent),
            id,
            cwd: header.cwd,
            remote: header.git["repository_url"].as_str().map(str::to_owned),
            started_at: header.timestamp.and_then(|time| time.parse().ok()),
        }))
    }

    fn allowances(&self, transcript: &Source) -> Result<Vec<Allowance>> {
        Ok(limits::latest(&transcript.path)?)
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// The latest line of the index for each thread.
fn titles(index: &Path, metadata: &Metadata) -> Result<Vec<Source>> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
    }
    let mut latest = HashMap::new();
    find_in_lines(index, |line| {
        latest.insert(serde_json::from_str::<Entry>(line).ok()?.id, line.to_owned());
        None::<()>
    })?;
    let source = |(thread, line): (String, String)| Source {
        key: format!("codex/title/{thread}"),
        kind: SourceKind::Sidecar,
        path: index.to_owned(),
        thread,
        stamp: xxh3_64(line.as_bytes()),
        extent: line.len() as u64,
        modified_at: modified_at(metadata),
        layout: Layout::Record(line),
    };
    Ok(latest.into_iter().map(source).collect())
}
