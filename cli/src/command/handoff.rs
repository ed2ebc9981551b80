//! `kcap continue`.

use std::process::ExitCode;

use anyhow::Result;
use kcap_api::{
    SessionId,
    status::Scope,
    work::{Handoff, HandoffRequest},
};
use serde_json::json;

use super::resume::{become_agent, named_or_latest};
use crate::{client::Client, output, paths::Paths, show};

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
        let command: Option<Vec<&str>> = self.with.map(Agent::words).map(|[program, before]| {
            [program].into_iter().chain(self.arguments.iter().map(String::as_str)).chain([before, &brief]).collect()
        });
        match command {
            _ if self.json => output::json(
                &json!({"session_id": session.session_id, "cwd": folder, "brief": brief, "command": command}),
            )?,
            Some(words) if !self.print => {
                let announcement = format!("Continuing {} in {}.", show::short_id(&session.session_id), words[0]);
                return become_agent(&words, folder, &announcement);
            }
            _ => show::print(&output::safe(&brief))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
