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
    Harness, Layout, Row, Rows, Source, Thread, Wiring,
    read::{document, find_in_lines, one_line},
    wiring::{Edits, Hooks, Program, Wire, mcp},
};

const RELOCATION: &str = "CLAUDE_CONFIG_DIR";
/// Claude also keeps fetched documents and images among its tool results.
const NOT_TEXT: [&str; 8] = ["pdf", "png", "jpg", "jpeg", "gif", "webp", "bin", "zip"];
const HOOKS: Hooks = Hooks {
    flag: "--claude",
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
};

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

    fn name(&self) -> &'static str {
        "Claude Code"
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

    fn wire(&self) -> Option<&dyn Wire> {
        Some(self)
    }
}

impl Wire for Claude {
    fn writes(&self, transcript: &Path) -> bool {
        transcript.ancestors().nth(2).is_some_and(|folder| folder.ends_with("projects"))
    }

    fn install(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()> {
        edits.json(&folder.join("settings.json"), |settings| HOOKS.install(settings, program))?;
        let mut server = json!({"type": "stdio", "command": program.binary, "args": ["mcp"]});
        if !program.env.is_empty() {
            server["env"] = json!(program.env);
        }
        mcp::install(edits, &state_file(folder, program), program, &server)
    }

    fn remove(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()> {
        edits.json(&folder.join("settings.json"), |settings| HOOKS.remove(settings, program))?;
        mcp::remove(edits, &state_file(folder, program), program)
    }

    fn state(&self, folder: &Path, program: &Program) -> Result<Wiring> {
        let settings = Edits::read_json(&folder.join("settings.json"))?;
        Ok(match HOOKS.state(&settings, program) {
            Wiring::Wired if settings["disableAllHooks"] == true => Wiring::Disabled,
            state => state,
        })
    }
}

/// The file that lists MCP servers. It is beside the default folder, and inside a relocated one.
fn state_file(folder: &Path, program: &Program) -> PathBuf {
    let default = folder == program.home.join(".claude") && relocated(RELOCATION).as_deref() != Some(folder);
    if default { &program.home } else { folder }.join(".claude.json")
}
