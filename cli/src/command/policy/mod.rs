//! `kcap policy`.

mod explain;
mod files;
mod history;

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result};
use console::{StyledObject, style};
use kcap_api::approvals::Ruling;
use kcap_policy::Policy;

use crate::paths::Paths;

#[derive(clap::Args)]
#[command(
    after_help = "Rules are read from approvals.yaml in kcap's config folder, and from .kcap/approvals.yaml in the \
repository:

  version: 1
  rules:
    - match: { kind: shell, command: \"git push --force*\" }
      outcome: deny
      reason: open a pull request instead
    - match: { kind: shell, command: [\"git status *\", \"cargo test *\"] }
      outcome: allow"
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the rules that govern this folder; exits 1 if a file is invalid (the default)
    Show,
    /// Explain what the policy says about a tool call, without making it
    Test(explain::Args),
    /// Let this repository's allow rules count, until its file changes
    Trust(files::Trust),
    /// Show what a policy would have done to recorded sessions
    Replay(history::Replay),
    /// List the decisions that were made in a session
    Log(history::Log),
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let cwd = std::env::current_dir().context("cannot find the current folder")?;
        let policies = crate::approval::policies(paths, &cwd);
        match self.command.unwrap_or(Command::Show) {
            Command::Show => return files::show(paths, &policies, self.json),
            Command::Test(args) => args.run(policies, self.json)?,
            Command::Trust(args) => args.run(paths, &policies, self.json)?,
            Command::Replay(args) => super::block_on(args.run(paths, &policies, self.json))?,
            Command::Log(args) => super::block_on(args.run(paths, self.json))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A policy file's text, and what it says.
fn read(file: &Path) -> Result<(String, Policy)> {
    let failed = || format!("cannot use {}", file.display());
    let yaml = kcap_policy::read(file).with_context(failed)?.context("there is no such file").with_context(failed)?;
    let policy = Policy::parse(&yaml).with_context(failed)?;
    Ok((yaml, policy))
}

fn coloured(outcome: Ruling) -> StyledObject<Ruling> {
    match outcome {
        Ruling::Allow => style(outcome).green(),
        Ruling::Ask => style(outcome).yellow(),
        Ruling::Deny => style(outcome).red(),
        Ruling::Pass => style(outcome),
    }
}
