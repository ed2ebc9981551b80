//! `kcap agent start`.

use std::{
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::hosting::{Hosted, Start};

use super::{attach::Attachment, message, remote::Remote};
use crate::{output, show};

#[derive(clap::Args)]
#[command(after_help = "The agent runs as you, with this shell's environment, and is not sandboxed.

Examples:
  kcap agent start claude
  kcap agent start codex --worktree --detach --prompt 'Fix the flaky upload test'
  kcap agent start acp --command ./my-agent -- --its-flag")]
pub struct Args {
    /// claude, codex, gemini, opencode, copilot, vibe, or acp for any other program that speaks ACP
    agent: String,
    /// The first message, or - to read it from standard input
    #[arg(long, short, value_name = "TEXT")]
    prompt: Option<String>,
    /// Give it a git worktree and a branch of its own, from the last commit
    #[arg(long, short)]
    worktree: bool,
    /// Print its id, and do not attach
    #[arg(long, short)]
    detach: bool,
    /// The folder to work in
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    cwd: PathBuf,
    /// One of the models that the agent offers
    #[arg(long)]
    model: Option<String>,
    /// One of the modes that the agent offers, which say what it asks permission for
    #[arg(long)]
    mode: Option<String>,
    /// The program to run, in place of the agent's usual one
    #[arg(long, value_name = "PATH")]
    command: Option<String>,
    /// That program's arguments
    #[arg(last = true, requires = "command")]
    args: Vec<String>,
}

impl Args {
    pub async fn run(self, remote: &Remote, json: bool) -> Result<ExitCode> {
        let absolute = |path: &path::Path| -> Result<String> {
            let path = if remote.is_local { path::absolute(path)? } else { path.to_owned() };
            path.into_os_string().into_string().ok().context("the path is not UTF-8")
        };
        ensure!(remote.is_local || self.cwd.is_absolute(), "name a folder on the server's machine with --cwd");
        let program = self.command.map(|name| if name.contains('/') { absolute(name.as_ref()) } else { Ok(name) });
        let settings = [("model", self.model), ("mode", self.mode)].into_iter();
        let start = Start {
            id: None,
            agent: self.agent,
            command: program.transpose()?.into_iter().chain(self.args).collect(),
            cwd: absolute(&self.cwd)?,
            worktree: self.worktree,
            prompt: self.prompt.map(message).transpose()?,
            settings: settings.filter_map(|(id, value)| Some((id.into(), value?))).collect(),
            environment: remote.environment(),
        };
        let hosted: Hosted = show::busy("Starting the agent", remote.client.post(&["api", "hosted"], &start)).await?;
        if json && self.detach {
            output::json(&hosted)?;
            return Ok(ExitCode::SUCCESS);
        }
        let branch =
            hosted.worktree.as_ref().map_or_else(String::new, |tree| format!(" on the branch {}", tree.branch));
        show::note(format_args!("Started {} as {} in {}{branch}", hosted.agent, hosted.id, show::cell(&hosted.cwd)));
        if !hosted.recorded {
            show::note(
                "This folder is kept out of recording, so the conversation lasts only as long as the server runs",
            );
        }
        if self.detach {
            show::print(&format!("{}\n", hosted.id))?;
            return Ok(ExitCode::SUCCESS);
        }
        Attachment::new(remote, hosted, 0, json).converse().await
    }
}
