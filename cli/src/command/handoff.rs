//! `kcap continue`.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, process::ExitCode};

use anyhow::{Context, Result};
use kcap_api::{
    SessionId,
    status::Scope,
    work::{Handoff, HandoffRequest},
};
use serde_json::json;
use tempfile::TempDir;

use super::resume::{become_agent, named_or_latest};
use crate::{
    client::Client,
    output,
    paths::{Paths, write_private},
    show,
};

#[derive(clap::Args)]
#[command(
    after_help = "The new session starts on a brief of the old one, and takes over its plan, work items and claims.

Examples:
  kcap continue --with codex                     the latest session here, in Codex
  kcap continue 3f2a9c1e --with claude -- --model opus
  kcap continue 3f2a9c1e --print                 the brief, to paste into any agent"
)]
pub struct Args {
    /// An id, or the start of one [default: the latest here]
    session: Option<SessionId>,
    /// The agent to start
    #[arg(long, value_name = "AGENT", ignore_case = true, required_unless_present_any = ["print", "json"])]
    with: Option<Agent>,
    /// Run in the current folder, not in the session's
    #[arg(long)]
    here: bool,
    /// Even if the session is in the middle of a turn
    #[arg(long)]
    force: bool,
    /// Print the brief, and start nothing
    #[arg(long)]
    print: bool,
    /// Print the brief, the command and its folder as JSON, and start nothing
    #[arg(long)]
    json: bool,
    /// More arguments for the agent
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Agent {
    Claude,
    Codex,
    Copilot,
    Gemini,
    Opencode,
    Pi,
    Vibe,
}

impl Agent {
    /// Its program, and the argument that comes before a first prompt.
    fn words(self) -> [&'static str; 2] {
        match self {
            Self::Claude => ["claude", "--"],
            Self::Codex => ["codex", "--"],
            Self::Copilot => ["copilot", "--interactive"],
            Self::Gemini => ["gemini", "--prompt-interactive"],
            Self::Opencode => ["opencode", "--prompt"],
            Self::Pi => ["pi", "--"],
            Self::Vibe => ["vibe", "--"],
        }
    }

    /// For one that reads nothing outside its project unless it is given the folder.
    fn folder_flag(self) -> Option<&'static str> {
        match self {
            Self::Copilot | Self::Vibe => Some("--add-dir"),
            Self::Gemini => Some("--include-directories"),
            Self::Claude | Self::Codex | Self::Opencode | Self::Pi => None,
        }
    }
}

/// A brief in a file, because every user of the machine can see a program's arguments.
struct PrivateBrief {
    folder: TempDir,
    /// Holds the brief's ticket and the file's name, and nothing that was recorded.
    prompt: String,
}

impl PrivateBrief {
    fn write(brief: &str) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("kcap-brief-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot write the brief; set TMPDIR to a folder of yours")?;
        let file = folder.path().join("brief.md");
        write_private(&file, brief)?;
        let ticket = brief.split_inclusive(']').next().unwrap_or_default();
        // Most agents attach the file after an `@`. The others read it with a tool.
        let prompt = format!(
            "{ticket} Carry on the work of an earlier session. Your brief is the file @{} and, unless it is attached, \
             you must read all of it first.",
            file.display()
        );
        Ok(Self { folder, prompt })
    }

    fn command(&self, agent: Agent, arguments: &[String]) -> Vec<String> {
        let [program, before] = agent.words().map(str::to_owned);
        let access = agent.folder_flag().map(|flag| format!("{flag}={}", self.folder.path().display()));
        [program].into_iter().chain(arguments.to_vec()).chain(access).chain([before, self.prompt.clone()]).collect()
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        let (session, Handoff { brief }) = super::block_on(async {
            let session = named_or_latest(&client, self.session.as_ref()).await?;
            let route = ["api", "sessions", session.session_id.as_str(), "handoffs"];
            let handoff = client.post(&route, &HandoffRequest { force: self.force }).await?;
            Ok((session, handoff))
        })?;
        let folder = session.cwd.as_deref().filter(|_| !self.here);
        let Some(agent) = self.with.filter(|_| !self.print) else {
            return self.print_plan(&session.session_id, folder, &brief, None);
        };
        // If the agent cannot be started, dropping this deletes the file.
        let mut private = PrivateBrief::write(&brief)?;
        let command = private.command(agent, &self.arguments);
        if self.json {
            private.folder.disable_cleanup(true);
            return self.print_plan(&session.session_id, folder, &brief, Some(&command));
        }
        let announcement = format!("Continuing {} in {}.", show::short_id(&session.session_id), command[0]);
        become_agent(&command.iter().map(String::as_str).collect::<Vec<_>>(), folder, &announcement)
    }

    fn print_plan(
        &self,
        id: &SessionId,
        folder: Option<&str>,
        brief: &str,
        command: Option<&[String]>,
    ) -> Result<ExitCode> {
        if self.json {
            output::json(&json!({"session_id": id, "cwd": folder, "brief": brief, "command": command}))?;
        } else {
            show::print(&output::safe(brief))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
