//! `kcap resume`.

use std::{
    env,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, bail, ensure};
use kcap_api::{Session, SessionId, status::Scope};
use serde_json::json;

use crate::{client::Client, current, output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap resume                          the latest session in this repository
  kcap resume 3f2a9c1e --fork          go on in a copy
  kcap resume 3f2a9c1e --print         only show the command
  kcap resume 3f2a9c1e -- --model opus  pass flags on to the agent")]
pub struct Args {
    /// An id, or the start of one [default: the latest here]
    session: Option<SessionId>,
    /// Go on in a copy of the session (Claude Code, Codex, OpenCode and Pi)
    #[arg(long)]
    fork: bool,
    /// Run in the current folder, not in the session's
    #[arg(long)]
    here: bool,
    /// Print the shell command, and run nothing
    #[arg(long)]
    print: bool,
    /// Print the command and its folder as JSON, and run nothing
    #[arg(long)]
    json: bool,
    /// More arguments for the agent
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        let session = super::block_on(named_or_latest(&client, self.session.as_ref()))?;
        let mut words = command(&session, self.fork)?;
        words.extend(self.arguments.iter().map(String::as_str));
        let folder = session.cwd.as_deref().filter(|_| !self.here);
        let cd = folder.map(shlex::try_quote).transpose()?.map(|folder| format!("cd {folder} && "));
        let line = cd.unwrap_or_default() + &shlex::try_join(words.iter().copied())?;
        if self.json {
            output::json(&json!({ "session_id": session.session_id, "cwd": folder, "command": words }))?;
            return Ok(ExitCode::SUCCESS);
        }
        if self.print {
            show::print(&format!("{}\n", output::safe(&line)))?;
            return Ok(ExitCode::SUCCESS);
        }
        become_agent(&words, folder, &line)
    }
}

pub(super) async fn named_or_latest(client: &Client, id: Option<&SessionId>) -> Result<Session> {
    match id {
        Some(id) => client.get(&["api", "sessions", id.as_str()], &()).await,
        None => current::latest(client).await,
    }
}

/// Replaces this process with an agent, without a shell. It returns only if that fails.
pub(super) fn become_agent(words: &[&str], folder: Option<&str>, announcement: &str) -> Result<ExitCode> {
    let (program, mut agent) = (words[0], Command::new(words[0]));
    if let Some(folder) = folder {
        ensure!(
            Path::new(folder).is_dir(),
            "the session's folder, {folder}, is gone; go to where it is now and add --here"
        );
        agent.current_dir(folder).env("PWD", folder);
    }
    // Started from inside another session, the agent's tools would take that one for their own.
    if let Some(outer) = current::session() {
        for (name, _) in env::vars_os().filter(|(_, value)| value == outer.as_str()) {
            agent.env_remove(name);
        }
    }
    show::note(announcement);
    let error = agent.args(&words[1..]).exec();
    ensure!(error.kind() != ErrorKind::NotFound, "`{program}` is not on your PATH; install it, then try again");
    Err(error).with_context(|| format!("cannot start `{program}`"))
}

/// The program that reopens a session, and its arguments.
fn command(session: &Session, fork: bool) -> Result<Vec<&str>> {
    let (id, name) = (session.session_id.as_str(), kcap_transcript::display_name(&session.vendor));
    Ok(match (session.vendor.as_str(), fork) {
        (program @ ("claude" | "copilot" | "gemini" | "vibe"), false) => vec![program, "--resume", id],
        (program @ ("opencode" | "pi"), false) => vec![program, "--session", id],
        ("codex", false) => vec!["codex", "resume", id],
        ("claude", true) => vec!["claude", "--resume", id, "--fork-session"],
        ("codex", true) => vec!["codex", "fork", id],
        ("opencode", true) => vec!["opencode", "--session", id, "--fork"],
        ("pi", true) => vec!["pi", "--fork", id],
        _ => bail!(
            "kcap knows no command that {} a session of {name}; `kcap continue {} --with AGENT` carries it on in another agent",
            if fork { "forks" } else { "reopens" },
            show::short_id(&session.session_id),
        ),
    })
}
