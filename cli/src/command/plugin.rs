//! `kcap plugin`: wires an agent to kcap, or unwires it.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use kcap_harness::{Wiring, wiring::Parts};
use serde::Serialize;

use super::import::{AgentFlags, SkipFlags};
use crate::{installation, output, paths::Paths, recorder::Agent};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add kcap's hooks, MCP server and skills to an agent (Claude Code by default), and record it from now on
    #[command(after_help = "--skip-AGENT-mcp and --skip-AGENT-skills, such as --skip-cursor-mcp, leave that part out.")]
    Install {
        #[command(flatten)]
        agents: AgentFlags,
        /// Add only the MCP server and the skills, and do not record the agent
        #[arg(long)]
        tools_only: bool,
        #[command(flatten)]
        skipped: SkipFlags,
    },
    /// Take them out again, and stop recording the agent. What was recorded stays
    Remove(AgentFlags),
}

#[derive(Serialize)]
struct Outcome {
    agent: &'static str,
    folder: PathBuf,
    wiring: Wiring,
    notes: Vec<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (AgentFlags(named), agents) = match &self.action {
            Action::Install { agents: named, .. } => {
                ensure!(paths.binary().exists(), installation::NOT_SET_UP);
                (named, Agent::all(paths))
            }
            Action::Remove(named) => (named, Agent::everywhere(paths)?),
        };
        let named = if named.is_empty() { &["claude"][..] } else { named };
        let (mut outcomes, mut code) = (Vec::new(), ExitCode::SUCCESS);
        for agent in agents.into_iter().filter(|agent| named.contains(&agent.id())) {
            let notes = match &self.action {
                Action::Install { tools_only, skipped, .. } => agent.parts(paths).and_then(|before| {
                    let wants = |part| !skipped.skips(agent.id(), part);
                    let status_line = before.is_some_and(|before| before.status_line);
                    let hooks = !tools_only && wants("hooks");
                    agent.wire_parts(paths, Parts { hooks, server: wants("mcp"), skills: wants("skills"), status_line })
                }),
                Action::Remove(_) => agent.unwire(paths).map(|()| Vec::new()),
            };
            match notes.and_then(|notes| Ok((notes, agent.wiring(paths)?))) {
                Ok((notes, wiring)) if self.json => {
                    outcomes.push(Outcome { agent: agent.id(), folder: agent.folder, wiring, notes })
                }
                Ok((notes, wiring)) => {
                    let notes: String = notes.iter().map(|note| format!("\n  {note}")).collect();
                    let report = format!("{} in {} is {wiring}.{notes}", agent.name(), agent.folder.display());
                    writeln!(io::stdout(), "{}", output::safe(&report))?;
                }
                Err(error) => {
                    output::error(&error);
                    code = ExitCode::FAILURE;
                }
            }
        }
        if self.json {
            output::json(&serde_json::json!({"agents": outcomes}))?;
        }
        Ok(code)
    }
}
