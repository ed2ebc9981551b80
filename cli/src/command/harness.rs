//! `kcap harness`: the agents that kcap knows, and how each stands here.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use kcap_harness::Wiring;
use serde::Serialize;

use crate::{
    output,
    paths::Paths,
    recorder::Agent,
    show::{self, Column, Table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List each agent, whether it is on this machine, and whether it is recorded (the default)
    List,
}

/// One agent in one folder.
#[derive(Serialize)]
pub struct Standing {
    pub id: &'static str,
    pub name: &'static str,
    pub folder: PathBuf,
    pub detected: bool,
    /// Null if its settings cannot be read.
    pub wiring: Option<Wiring>,
    pub error: Option<String>,
}

impl Standing {
    pub fn of(agent: &Agent, paths: &Paths) -> Self {
        let wiring = agent.wiring(paths);
        Self {
            id: agent.id(),
            name: agent.name(),
            folder: agent.folder.clone(),
            detected: agent.detected(),
            error: wiring.as_ref().err().map(|error| format!("{error:#}")),
            wiring: wiring.ok(),
        }
    }

    pub fn state(&self) -> String {
        match self.wiring {
            Some(Wiring::Wired) => "recording".into(),
            Some(Wiring::Unwired) if !self.detected => "not found".into(),
            Some(wiring) => wiring.to_string(),
            None => "settings unreadable; see `kcap doctor`".into(),
        }
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (None | Some(Action::List)) = self.action;
        let agents: Vec<_> = Agent::everywhere(paths)?.iter().map(|agent| Standing::of(agent, paths)).collect();
        if self.json {
            output::json(&serde_json::json!({"agents": agents}))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut table = Table::new(
            ["AGENT", "FLAG", "STATE"].map(Column::left).into_iter().chain([Column::left("FOLDER").flexible()]),
        );
        for agent in &agents {
            table.row([
                agent.name.into(),
                format!("--{}", agent.id),
                agent.state(),
                show::cell(&agent.folder.to_string_lossy()),
            ]);
        }
        show::print(
            &(table.render()
                + &show::hint(
                    "`kcap plugin install FLAG` records an agent, and `kcap import FLAG --all` its history.",
                )),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
