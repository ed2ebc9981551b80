//! Gemini CLI: a log of edits for each thread, or in older versions one JSON document that is written again whole.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    iter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::ingest::SourceKind;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::relocated;
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{document, find_in_lines, one_line},
    wiring::{Briefing, Edits, Hooks, Server, Site, Wire, mcp::Listing},
};

/// Comes before the folder in the context that opens a recording, as that is written in JSON.
const WORKSPACE: &str = r"**Workspace Directories:**\n  - ";
/// Where `tmp` is while Gemini runs in the sandbox of macOS.
const SANDBOXED: &str = ".cache/.gemini/tmp";
const SETTINGS: &str = "settings.json";
const HOOKS: Hooks = Hooks {
    events: &["SessionStart", "Notification", "SessionEnd"],
    renamed: &[("BeforeAgent", "UserPromptSubmit"), ("AfterTool", "PostToolUse"), ("AfterAgent", "Stop")],
    ..Hooks::GROUPED
};

pub struct Gemini;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    session_id: Option<String>,
    project_hash: Option<String>,
    start_time: Option<String>,
    directories: Vec<String>,
}

impl Harness for Gemini {
    fn id(&self) -> &'static str {
        "gemini"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("GEMINI_CLI_HOME").as_deref().unwrap_or(home).join(".gemini")
    }

    /// Antigravity shares the folder.
    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("tmp"), folder.join(SETTINGS)]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        from_tmp(parts).get(2).is_none_or(|name| *name == "chats")
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        let sandboxed = Some(folder.with_file_name(SANDBOXED)).filter(|tmp| tmp.is_dir());
        [folder.join("tmp")].into_iter().chain(sandboxed).collect()
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let parts = from_tmp(parts);
        let [_, _, "chats", .., file] = parts else { return Ok(Vec::new()) };
        let (thread, layout) = match file.rsplit_once('.') {
            Some((thread, "jsonl")) => (thread, Layout::Lines),
            Some((thread, "json")) => (thread, Layout::Rows),
            _ => return Ok(Vec::new()),
        };
        // Gemini has renamed its project folders once already, so they are no part of the key.
        let key = format!("gemini/{}", parts[3..].join("/"));
        Ok(vec![Source::file(key, SourceKind::Transcript, layout, thread, path, metadata)])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let path = &transcript.path;
        let header: Option<Header> = match transcript.layout {
            Layout::Rows if transcript.extent == 0 => None,
            Layout::Rows => Some(serde_json::from_str(&document(path)?).context("it is not a Gemini chat")?),
            _ => find_in_lines(path, |line| Some(serde_json::from_str(line).unwrap_or_default()))?,
        };
        let Some(header) = header else { return Ok(None) };
        let chats = path.ancestors().find(|folder| folder.ends_with("chats"));
        let parent = path.parent().filter(|&folder| Some(folder) != chats).and_then(Path::file_name);
        let listed = chats.and_then(Path::parent).and_then(|project| project_root(project, &header));
        let cwd = match listed.or(header.directories.into_iter().next()) {
            None => find_in_lines(path, stated_workspace)?,
            cwd => cwd,
        };
        Ok(Some(Thread {
            id: header.session_id.unwrap_or_else(|| transcript.thread.clone()),
            parent: parent.map(|name| name.to_string_lossy().into_owned()),
            cwd,
            remote: None,
            started_at: header.start_time.and_then(|time| time.parse().ok()),
        }))
    }

    fn rows(&self, chat: &Source) -> Result<Rows> {
        let text = document(&chat.path)?;
        let mut header: BTreeMap<String, &RawValue> = serde_json::from_str(&text).context("it is not a Gemini chat")?;
        let messages: Vec<&RawValue> = serde_json::from_str(header.remove("messages").map_or("[]", RawValue::get))?;
        let header = serde_json::to_string(&header)?;
        let lines = iter::once(header.as_str()).chain(messages.into_iter().map(RawValue::get));
        let rows: Vec<_> =
            lines.zip(0..).map(|(line, at)| Ok(Row { key: format!("{at}"), line: one_line(line) })).collect();
        Ok(Box::new(rows.into_iter()))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

impl Wire for Gemini {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        HOOKS.set(site, &site.folder.join(SETTINGS), wanted, edits).map(drop)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        Listing::USUAL.set(server, &site.folder.join(SETTINGS), wanted, edits)
    }

    fn disabled_by(&self, site: &Site) -> Result<Option<String>> {
        Edits::setting_if(&site.folder.join(SETTINGS), &["hooksConfig", "enabled"], false)
    }

    fn likeness(&self, payload: &Payload) -> Likeness {
        let folder = payload.transcript_path.as_deref().and_then(Path::parent);
        Likeness::of(folder.is_some_and(|folder| folder.ends_with("chats")), true)
    }

    /// Context from `SessionStart` goes in front of the prompt, and Gemini drops such a prompt when it resumes.
    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing { event: "UserPromptSubmit", answer: |text| Briefing::specific("BeforeAgent", text) })
    }
}

/// A path's parts from `tmp` on. Those of a path outside the agent's folder start at the root.
fn from_tmp<'a>(parts: &'a [&'a str]) -> &'a [&'a str] {
    parts.windows(2).position(|pair| pair == [".gemini", "tmp"]).map_or(parts, |at| &parts[at + 1..])
}

/// The working folder that one of the folders in `tmp` stands for.
fn project_root(project: &Path, header: &Header) -> Option<String> {
    #[derive(Deserialize)]
    struct Registry {
        projects: BTreeMap<String, String>,
    }
    if let Ok(root) = document(&project.join(".project_root")) {
        return Some(root.trim().to_owned());
    }
    let registry: Registry =
        serde_json::from_str(&document(&project.parent()?.with_file_name("projects.json")).ok()?).ok()?;
    let is_this = |(root, name): &(String, String)| {
        project.ends_with(name) || header.project_hash == Some(hex::encode(Sha256::digest(root)))
    };
    registry.projects.into_iter().find(is_this).map(|(root, _)| root)
}

fn stated_workspace(line: &str) -> Option<String> {
    let (escaped, _) = line.split_once("<session_context>")?.1.split_once(WORKSPACE)?.1.split_once(r"\n")?;
    serde_json::from_str(&format!("\"{escaped}\"")).ok()
}
