//! `kcap import`.

mod agent_flags;
mod dialog;
mod discover;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use kcap_api::{Time, status::Scope, text::counted};

pub use agent_flags::{AgentFlags, SkipFlags};

use crate::{
    client::Client,
    config, output,
    paths::Paths,
    recorder::{
        events,
        import::{self, Plan, Selection},
    },
    show::{ask, flags},
};

#[derive(clap::Args)]
#[command(after_help = "With no agent named, all are imported. With no scope, a terminal offers a list to pick from. \
Importing again sends only what is new. Exits 1 if any session or file failed.

Examples:
  kcap import --discover
  kcap import --all --yes
  kcap import --codex --repo . --since 30d")]
pub struct Args {
    /// Every session
    #[arg(long, help_heading = "Scope", conflicts_with_all = ["org", "repo", "folder"])]
    all: bool,
    /// The sessions in this owner's repositories; with no name, pick one
    #[arg(long, help_heading = "Scope", value_name = "OWNER", num_args = 0..=1, default_missing_value = "")]
    org: Vec<String>,
    /// The sessions in this repository: owner/name, local~/folder, or . for the current one
    #[arg(long, help_heading = "Scope")]
    repo: Vec<String>,
    /// The sessions in or under this folder
    #[arg(long, help_heading = "Scope")]
    folder: Vec<PathBuf>,
    /// The session with this id, or with an id that starts like it
    #[arg(long, help_heading = "Scope", value_name = "ID", value_parser = clap::value_parser!(kcap_api::SessionId))]
    session: Vec<kcap_api::SessionId>,
    /// Leave this repository out, this time
    #[arg(long, help_heading = "Filters", value_name = "REPO", value_parser = repository_or_here)]
    skip_repo: Vec<String>,
    /// Leave this folder out, this time
    #[arg(long, help_heading = "Filters", value_name = "FOLDER")]
    skip_folder: Vec<PathBuf>,
    /// Only sessions that ran in this very folder
    #[arg(long, help_heading = "Filters", value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// Only sessions started since a date (2026-09-27) or an age (14d)
    #[arg(long, help_heading = "Filters", value_name = "TIME", value_parser = flags::time)]
    since: Option<Time>,
    #[command(flatten)]
    agents: AgentFlags,
    /// Import files in kcap's neutral event format, instead of the agents' own
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["all", "org", "repo", "folder", "session", "skip_repo", "skip_folder", "cwd", "since", "discover", "dry_run"])]
    events: Vec<PathBuf>,
    /// Report what is on disk, by repository, and import nothing. Needs no server
    #[arg(long)]
    discover: bool,
    /// Report what would be imported, and send nothing
    #[arg(long, conflicts_with = "discover")]
    dry_run: bool,
    /// Ask nothing, and keep every exclusion
    #[arg(long, short)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if !self.events.is_empty() {
            return super::block_on(import_events(paths, &self.events, self.json));
        }
        let (json, dry_run, yes) = (self.json, self.dry_run, self.yes);
        let picks_owner = self.org.iter().any(String::is_empty);
        let mut selection = Selection {
            agents: self.agents.0,
            owners: self.org.into_iter().filter(|owner| !owner.is_empty()).collect(),
            repos: self.repo,
            folders: self.folder,
            skip_repos: self.skip_repo,
            skip_folders: self.skip_folder,
            cwd: self.cwd,
            sessions: self.session.iter().map(|id| id.key()).collect(),
            since: self.since,
        };
        if self.discover {
            let found = import::discover(paths, &selection)?;
            if json {
                output::json(&found)?
            } else {
                discover::print(&found)?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let can_ask = ask::is_possible();
        if picks_owner || !(self.all || selection.has_scope() || !selection.sessions.is_empty()) {
            ensure!(can_ask, "say what to import: --all, --org OWNER, --repo REPO or --folder FOLDER (see --discover)");
            if !dialog::pick(&import::discover(paths, &selection)?, picks_owner, &mut selection)? {
                eprintln!("Nothing was imported.");
                return Ok(ExitCode::SUCCESS);
            }
        }
        ensure!(yes || dry_run || can_ask, "there is no terminal to confirm on; add --yes");
        let must_match = selection.has_scope() || !selection.sessions.is_empty() || !selection.agents.is_empty();
        let act = move |mut plan: Plan| {
            ensure!(
                plan.matched() || !must_match,
                "no session on disk matches; `kcap import --discover` shows what is there"
            );
            if dry_run {
                return Ok(Some(plan.preview()));
            }
            (yes || dialog::confirm(&mut plan)?).then(|| plan.send()).transpose()
        };
        let Some(summary) = super::block_on(import::with_plan(paths, selection, act))? else {
            eprintln!("Nothing was imported.");
            return Ok(ExitCode::SUCCESS);
        };
        if json {
            output::json(&summary)?
        } else {
            writeln!(io::stdout(), "{summary}")?
        }
        Ok(if summary.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn repository_or_here(name: &str) -> Result<String> {
    if name == "." { Ok(name.to_owned()) } else { config::repository(name) }
}

async fn import_events(paths: &Paths, files: &[PathBuf], json: bool) -> Result<ExitCode> {
    let (client, mut sent) = (Client::new(paths, Scope::Record)?, events::Sent::default());
    for file in files {
        events::send_file(paths, &client, file, &mut sent).await?;
        if file.starts_with(events::unsent(paths)) {
            std::fs::remove_file(file)?;
        }
    }
    client.send(client.request(reqwest::Method::POST, &["api", "ingest", "settle"])).await?;
    match sent.refused {
        _ if json => output::json(&sent)?,
        0 => writeln!(io::stdout(), "Imported {}.", counted(sent.stored, "event"))?,
        left => writeln!(
            io::stdout(),
            "Imported {}; left out {left} of excluded or deleted sessions.",
            counted(sent.stored, "event")
        )?,
    }
    Ok(ExitCode::SUCCESS)
}
