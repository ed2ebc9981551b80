//! `kcap accounts`: several config folders of Claude Code or Codex, each of them recorded.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kcap_harness::wiring::Parts;
use serde::Serialize;

use super::harness::Standing;
use crate::{
    installation, output,
    paths::Paths,
    recorder::{Agent, rules},
    show::{self, Column, Table},
};

/// Each agent that has accounts, and what shows that a folder is one of its own.
const AGENTS: [(&str, &[&str]); 2] =
    [("claude", &["projects", ".claude.json"]), ("codex", &["sessions", "config.toml"])];
const SHORTEST_ID: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "An ACCOUNT is a label, a folder, or the start of an id. kcap never reads an account's login.")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the accounts as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the accounts, and the folders that look like one (the default)
    List,
    /// Record a folder that you use as CLAUDE_CONFIG_DIR or CODEX_HOME
    Add {
        #[arg(value_parser = AGENTS.map(|(agent, _)| agent))]
        agent: String,
        folder: PathBuf,
        /// What to call it [default: the folder's name]
        #[arg(long)]
        label: Option<String>,
        /// Leave Claude Code's status line alone; plan limits are then not recorded
        #[arg(long)]
        no_statusline: bool,
    },
    /// Change an account's label
    Rename { account: String, label: String },
    /// Install kcap again in one account, or in all
    Rewire { account: Option<String> },
    /// Take kcap out of an account's folder. What was recorded stays
    Remove { account: String },
}

#[derive(Serialize)]
struct Account {
    account_id: String,
    label: String,
    added: bool,
    #[serde(flatten)]
    standing: Standing,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {}
            Action::Add { agent, folder, label, no_statusline } => {
                ensure!(paths.binary().exists(), installation::NOT_SET_UP);
                let folder = rules::typed(&folder, &paths.home)?;
                ensure!(folder.is_dir(), "{} is not a folder; run the agent with it once first", folder.display());
                let agent = at(&agent, &folder, paths)?;
                let status_line = !no_statusline && agent.id() == "claude";
                agent.wire_parts(paths, Parts { status_line, ..Parts::USUAL })?.iter().for_each(show::note);
                label.map(|label| rename(&agent, &label, paths)).transpose()?;
            }
            Action::Rename { account, label } => rename(&find(&account, paths)?, &label, paths)?,
            Action::Rewire { account } => {
                for agent in account.map_or_else(|| added(paths), |account| Ok(vec![find(&account, paths)?]))? {
                    agent.wire(paths)?.iter().for_each(show::note);
                }
            }
            Action::Remove { account } => find(&account, paths)?.unwire(paths)?,
        }
        let accounts = list(paths)?;
        if self.json {
            output::json(&serde_json::json!({"accounts": accounts}))?;
        } else {
            show::print(&table(&accounts))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn rename(agent: &Agent, label: &str, paths: &Paths) -> Result<()> {
    ensure!(!label.trim().is_empty(), "a label cannot be empty");
    agent.set_label(paths, label.trim())
}

/// The agent in a folder, which may be a known one by another name.
fn at(agent: &str, folder: &Path, paths: &Paths) -> Result<Agent> {
    let folder = rules::resolve(folder);
    let is_this = |known: &Agent| known.id() == agent && rules::resolve(&known.folder) == folder;
    let known = Agent::wired(paths)?.into_iter().chain(Agent::all(paths)).find(is_this);
    Ok(known.unwrap_or(Agent { harness: kcap_harness::by_id(agent).context("there is no such agent")?, folder }))
}

fn added(paths: &Paths) -> Result<Vec<Agent>> {
    Ok(Agent::wired(paths)?.into_iter().filter(|agent| AGENTS.iter().any(|(id, _)| *id == agent.id())).collect())
}

/// The account that a label, a folder or the start of an id names.
pub fn find(name: &str, paths: &Paths) -> Result<Agent> {
    let folder = rules::resolve(&rules::typed(Path::new(name), &paths.home)?);
    let mut found = added(paths)?;
    found.retain(|agent| {
        rules::resolve(&agent.folder) == folder
            || name.len() >= SHORTEST_ID && agent.account_id().starts_with(name)
            || agent.label(paths).is_ok_and(|label| label.eq_ignore_ascii_case(name))
    });
    match &found[..] {
        [agent] => Ok(agent.clone()),
        [] => bail!("there is no account {name}; see `kcap accounts`"),
        _ => bail!("several accounts match {name}; give an id from `kcap accounts`"),
    }
}

fn list(paths: &Paths) -> Result<Vec<Account>> {
    let mut agents = added(paths)?;
    let count = agents.len();
    let mut folders: Vec<_> = paths.home.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    for (id, marks) in AGENTS {
        let is_named = |folder: &&PathBuf| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!(".{id}")))
        };
        for folder in
            folders.iter().filter(is_named).filter(|folder| marks.iter().any(|mark| folder.join(mark).exists()))
        {
            let agent = at(id, folder, paths)?;
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
    }
    let account = |(place, agent): (usize, &Agent)| {
        let (label, standing) = (agent.label(paths)?, Standing::of(agent, paths));
        Ok(Account { account_id: agent.account_id(), label, added: place < count, standing })
    };
    agents.iter().enumerate().map(account).collect()
}

fn table(accounts: &[Account]) -> String {
    let mut table = Table::new(["ID", "LABEL", "AGENT", "STATE", "FOLDER"].map(Column::left));
    for Account { account_id, label, added, standing } in accounts {
        let state = if *added { standing.state() } else { "found, not added".into() };
        let folder = show::cell(&standing.folder.to_string_lossy());
        table.row([account_id.chars().take(8).collect(), show::cell(label), standing.name.into(), state, folder]);
    }
    let advice = show::hint("`kcap accounts add claude|codex FOLDER` records another folder.");
    if accounts.is_empty() { format!("No accounts.\n{advice}") } else { table.render() + &advice }
}
