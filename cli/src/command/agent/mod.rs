//! `kcap agent`.

mod answer;
mod attach;
mod guard;
mod list;
mod printer;
mod remote;
mod start;

use std::{io, process::ExitCode};

use anyhow::{Context, Result, bail};
use kcap_api::{
    MessageId,
    hosting::{Diff, Hosted, HostedState, RemoveQuery, Resume, SettingChange},
};
use reqwest::Method;
use serde_json::json;

use self::{attach::Attachment, remote::Remote};
use super::block_on;
use crate::{output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Agents run as you, and are not sandboxed. ID is an id from `kcap agent ls`, a session's id, \
                        or the start of either.")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as JSON, and a conversation as JSON lines
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start an agent in the server, and attach to it
    Start(start::Args),
    /// List hosted agents (the default)
    #[command(alias = "list")]
    Ls {
        /// Include those that have ended and left no worktree
        #[arg(long, short)]
        all: bool,
    },
    /// Watch an agent and talk to it. Without a terminal, print what it does until it is idle
    Attach {
        /// Not needed while there is only one agent
        #[arg(value_name = "ID")]
        agent: Option<String>,
        /// Show the whole conversation, not just its end
        #[arg(long, short)]
        all: bool,
    },
    /// Send a message, which waits if a turn is under way
    Send {
        #[arg(value_name = "ID")]
        agent: String,
        /// The message, or - to read it from standard input
        #[arg(required = true)]
        text: Vec<String>,
        /// Print the turn, and fail unless it completes
        #[arg(long, short)]
        wait: bool,
        /// An id of your own for the message. Sending it again then changes nothing
        #[arg(long)]
        id: Option<MessageId>,
    },
    /// Answer the permission or question that an agent waits on, or show it
    Answer(answer::Args),
    /// Show an agent's settings, such as its model and mode, or change one
    Set {
        #[arg(value_name = "ID")]
        agent: String,
        #[arg(requires = "value")]
        setting: Option<String>,
        value: Option<String>,
    },
    /// End an agent's turn
    Cancel {
        #[arg(value_name = "ID")]
        agent: String,
    },
    /// Show what has changed in an agent's folder, untracked files included
    Diff {
        /// Not needed while there is only one agent
        #[arg(value_name = "ID")]
        agent: Option<String>,
        /// Only the files, with their counts of lines
        #[arg(long)]
        stat: bool,
    },
    /// End an agent's processes, keeping its session and worktree
    Stop {
        #[arg(value_name = "ID")]
        agent: String,
    },
    /// Start a stopped agent again, and attach to it
    Resume {
        #[arg(value_name = "ID")]
        agent: String,
        /// Do not attach
        #[arg(long, short)]
        detach: bool,
    },
    /// Stop an agent, remove its worktree and branch, and take it off the list. Its session stays
    #[command(alias = "remove")]
    Rm {
        #[arg(value_name = "ID")]
        agent: String,
        /// Discard uncommitted and unmerged work
        #[arg(long)]
        force: bool,
    },
    /// Run an agent for the server, and end all its processes when the server goes
    #[command(hide = true)]
    Guard(guard::Args),
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        match self.command.unwrap_or(Command::Ls { all: false }) {
            Command::Guard(args) => args.run(),
            command => block_on(async { command.run(&Remote::new(paths)?, self.json).await }),
        }
    }
}

impl Command {
    async fn run(self, remote: &Remote, json: bool) -> Result<ExitCode> {
        let report = |hosted: &Hosted, news: String| match json {
            true => output::json(hosted),
            false => show::print(&format!("{news}\n")),
        };
        match self {
            Self::Guard(args) => return args.run(),
            Self::Start(args) => return args.run(remote, json).await,
            Self::Ls { all } => list::agents(remote.client.get(&["api", "hosted"], &()).await?, all, json)?,
            Self::Attach { agent, all } => {
                let from = if all { 0 } else { attach::RECENT };
                return Attachment::new(remote, remote.named_or_only(agent).await?, from, json).converse().await;
            }
            Self::Send { agent, text, wait, id } => return send(remote, &agent, text.join(" "), id, wait, json).await,
            Self::Answer(args) => args.run(remote, json).await?,
            Self::Set { agent, setting, value } => {
                let hosted = match setting.zip(value) {
                    Some((id, value)) => remote.post(&agent, &["settings"], &SettingChange { id, value }).await?,
                    None => remote.find(&agent).await?,
                };
                report(&hosted, list::settings(&hosted.settings).trim_end().into())?;
            }
            Self::Cancel { agent } => {
                let hosted: Hosted = remote.post(&agent, &["cancel"], &json!({})).await?;
                let is_busy = hosted.state.is_live() && hosted.state != HostedState::Idle;
                let news = if is_busy { "was asked to end its turn" } else { "is not in a turn" };
                report(&hosted, format!("{} {news}", hosted.id))?;
            }
            Self::Diff { agent, stat } => {
                let id = remote.named_or_only(agent).await?.id;
                let diff: Diff = remote.client.get(&["api", "hosted", id.as_str(), "diff"], &()).await?;
                if json { output::json(&diff) } else { list::diff(&diff, stat) }?;
            }
            Self::Stop { agent } => {
                let hosted = remote.post(&agent, &["stop"], &json!({})).await?;
                report(&hosted, list::parting(&hosted))?;
            }
            Self::Resume { agent, detach } => {
                let hosted = remote.post(&agent, &["resume"], &Resume { environment: remote.environment() }).await?;
                if !detach && !json {
                    return Attachment::new(remote, hosted, attach::RECENT, json).converse().await;
                }
                report(&hosted, format!("{} is {}", hosted.id, hosted.state))?;
            }
            Self::Rm { agent, force } => {
                let request = remote.client.request(Method::DELETE, &["api", "hosted", &agent]);
                let hosted: Hosted = match remote.client.fetch(request.query(&RemoveQuery { force })).await {
                    Err(error) if error.to_string().ends_with("discard it") => bail!("{error} with --force"),
                    removed => removed?,
                };
                let worktree = if hosted.worktree.is_some() { " and its worktree" } else { "" };
                report(&hosted, format!("Removed {}{worktree}{}", hosted.id, list::recap_line(&hosted)))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A message as typed, where `-` stands for standard input.
fn message(typed: String) -> Result<String> {
    if typed != "-" {
        return Ok(typed);
    }
    let text = io::read_to_string(io::stdin()).context("cannot read the message from standard input")?;
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}

async fn send(
    remote: &Remote,
    agent: &str,
    text: String,
    id: Option<MessageId>,
    wait: bool,
    json: bool,
) -> Result<ExitCode> {
    let text = message(text)?;
    let before = remote.end_of_feed(agent).await?;
    let accepted = remote.send(before.hosted.id.as_str(), id, text).await?;
    if wait {
        let from = if accepted.duplicate { 0 } else { before.next };
        return Attachment::new(remote, before.hosted, from, json).await_turn(accepted.id).await;
    }
    let news = match before.hosted.state {
        _ if accepted.duplicate => "already has that message",
        HostedState::Idle => "has the message",
        state if state.is_live() => "gets the message when its turn is over",
        _ => "is being resumed for the message",
    };
    if json { output::json(&accepted) } else { show::print(&format!("{} {news}\n", before.hosted.id)) }?;
    Ok(ExitCode::SUCCESS)
}
