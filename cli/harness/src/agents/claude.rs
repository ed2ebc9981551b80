//! Claude Code: a file of lines for each session and subagent, with side files in a folder named after the session.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::{SessionId, ingest::SourceKind};
use serde::Deserialize;
use serde_json::json;

use super::relocated;
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{document, find_in_lines, one_line},
    wiring::{
        Briefing, Edits, Hooks, Program, Server, Site, Wire,
        mcp::{self, Listing},
    },
};

const RELOCATION: &str = "CLAUDE_CONFIG_DIR";
/// Claude also keeps fetched documents and images among its tool results.
const NOT_TEXT: [&str; 8] = ["pdf", "png", "jpg", "jpeg", "gif", "webp", "bin", "zip"];
const HOOKS: Hooks = Hooks {
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "PostToolUseFailure",
        "Notification",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ],
    ..Hooks::GROUPED
};
const SERVERS: Listing = Listing { entry: |server| mcp::entry(server, json!({"type": "stdio"})), ..Listing::USUAL };
const SETTINGS: &str = "settings.json";

pub struct Claude;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    r#type: Option<String>,
    cwd: Option<String>,
    session_id: Option<String>,
    timestamp: Option<String>,
}

impl Harness for Claude {
    fn id(&self) -> &'static str {
        "claude"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated(RELOCATION).unwrap_or_else(|| home.join(".claude"))
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("projects")]
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let found = match parts {
            [_, _, file] => {
                file.strip_suffix(".jsonl").map(|id| (SourceKind::Transcript, Layout::Lines, id.to_owned()))
            }
            [_, _, session, "subagents", .., file] if file.starts_with("agent-") => {
                let transcript = file.strip_suffix(".jsonl").map(|id| (SourceKind::Transcript, Layout::Lines, id));
                let meta = file.strip_suffix(".meta.json").map(|id| (SourceKind::Sidecar, Layout::Rows, id));
                transcript.or(meta).map(|(kind, layout, id)| (kind, layout, format!("{session}/{id}")))
            }
            [_, _, session, "tool-results", file] => {
                let text = file.rsplit_once('.').is_none_or(|(_, extension)| !NOT_TEXT.contains(&extension));
                text.then(|| (SourceKind::Spill, Layout::Text, (*session).to_owned()))
            }
            _ => None,
        };
        let source = |(kind, layout, thread): (_, _, String)| {
            Source::file(format!("claude/{}", parts[1..].join("/")), kind, layout, &thread, path, metadata)
        };
        Ok(found.map(source).into_iter().collect())
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let (mut started_at, mut written_id, mut worth_keeping) = (None, None, false);
        let cwd = find_in_lines(&transcript.path, |line| {
            let Ok(line) = serde_json::from_str::<Line>(line) else {
                worth_keeping = true;
                return None;
            };
            worth_keeping |= matches!(line.r#type.as_deref(), Some("user" | "assistant"));
            started_at = started_at.or_else(|| line.timestamp?.parse().ok());
            written_id = written_id.take().or(line.session_id);
            line.cwd
        })?;
        // The first lines repeat the prompt and name no folder, so the ignore list cannot yet be applied to them.
        if cwd.is_none() && !worth_keeping {
            return Ok(None);
        }
        let name = transcript.thread.as_str();
        let (id, parent) = match (name.split_once("/agent-"), name.strip_prefix("agent-"), written_id) {
            (Some((session, agent)), ..) => (agent.to_owned(), Some(session.to_owned())),
            // Early versions kept subagents beside their sessions.
            (_, Some(agent), Some(session)) => (agent.to_owned(), Some(session)),
            (.., Some(session)) if name.parse::<SessionId>().is_err() => (session, None),
            _ => (name.to_owned(), None),
        };
        Ok(Some(Thread { id, parent, cwd, remote: None, started_at }))
    }

    fn rows(&self, meta: &Source) -> Result<Rows> {
        Ok(Row::only(one_line(&document(&meta.path)?)))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

impl Wire for Claude {
    fn likeness(&self, payload: &Payload) -> Likeness {
        let projects = payload.transcript_path.as_ref().and_then(|transcript| transcript.ancestors().nth(2));
        Likeness::of(
            payload.is_plain() && projects.is_some_and(|folder| folder.ends_with("projects")),
            payload.is_plain(),
        )
    }

    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        HOOKS.set(site, &site.folder.join(SETTINGS), wanted, edits).map(drop)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        SERVERS.set(server, &state_file(site.folder, site.program), wanted, edits)
    }

    /// The user's own command becomes an argument of ours, so it needs no backup.
    fn status_line(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        edits.json(&site.folder.join(SETTINGS), |settings| {
            let line = settings.value()?["statusLine"].clone();
            let present = line["command"].as_str().map(str::to_owned);
            let ours = present.as_deref().and_then(|command| site.program.arguments(command));
            let theirs = match ours.as_deref() {
                Some([name]) if name == "statusline" => None,
                Some([name, flag, theirs]) if name == "statusline" && flag == "--then" => Some(theirs.clone()),
                _ => present.clone(),
            };
            let command = match &theirs {
                _ if !wanted => theirs,
                Some(theirs) => Some(site.program.command(&["statusline", "--then", theirs])?),
                None => Some(site.program.command(&["statusline"])?),
            };
            match command {
                _ if command == present => Ok(()),
                Some(command) if present.is_some() => settings.set(&["statusLine", "command"], &json!(command)),
                Some(command) => {
                    settings.set(&["statusLine", "type"], &json!("command"))?;
                    settings.set(&["statusLine", "command"], &json!(command))
                }
                None => ["command", "type"].iter().try_for_each(|field| settings.remove(&["statusLine", field])),
            }
        })
    }

    fn disabled_by(&self, site: &Site) -> Result<Option<String>> {
        Edits::setting_if(&site.folder.join(SETTINGS), &["disableAllHooks"], true)
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing::USUAL)
    }
}

/// The file that lists MCP servers. It is beside the default folder, and inside a relocated one.
fn state_file(folder: &Path, program: &Program) -> PathBuf {
    let default = folder == program.home.join(".claude") && relocated(RELOCATION).as_deref() != Some(folder);
    if default { &program.home } else { folder }.join(".claude.json")
}
