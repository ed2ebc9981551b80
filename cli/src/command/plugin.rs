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
        target: Target,
        /// Add only the MCP server and the skills, and do not record the agent
        #[arg(long, conflicts_with = "skills")]
        tools_only: bool,
        /// Only bring up to date what is installed already
        #[arg(long)]
        if_installed: bool,
        #[command(flatten)]
        skipped: SkipFlags,
        /// kcap never changes Codex's sandbox
        #[arg(long = "skip-codex-network-access", hide = true)]
        _network: bool,
    },
    /// Take them out again, and stop recording the agent. What was recorded stays
    Remove(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The same as that agent's flag: claude, codex and so on
    #[arg(value_name = "AGENT", value_parser = agent_named)]
    named: Vec<&'static str>,
    #[command(flatten)]
    agents: AgentFlags,
    /// Only the skills; the rest stays as it is
    #[arg(long)]
    skills: bool,
    #[arg(long, hide = true)]
    project: bool,
}

fn agent_named(name: &str) -> Result<&'static str, &'static str> {
    kcap_harness::by_id(&name.to_lowercase()).map(|known| known.id()).ok_or("`kcap harness` lists the agents")
}

impl Action {
    /// What an agent is to have, given what it has. `None` leaves it alone.
    fn parts(&self, agent: &str, before: Option<Parts>) -> Option<Parts> {
        let kept = before.unwrap_or(Parts::NONE);
        Some(match self {
            Self::Install { if_installed: true, .. } => before?,
            Self::Install { target, .. } if target.skills => Parts { skills: true, ..kept },
            Self::Install { tools_only, skipped, .. } => {
                let wants = |part| !skipped.skips(agent, part);
                Parts { hooks: !tools_only && wants("hooks"), server: wants("mcp"), skills: wants("skills"), ..kept }
            }
            Self::Remove(target) if target.skills => Parts { skills: false, ..before? },
            Self::Remove(_) => Parts::NONE,
        })
    }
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
        let (target, agents) = match &self.action {
            Action::Install { target, .. } => {
                ensure!(paths.binary().exists(), installation::NOT_SET_UP);
                (target, Agent::all(paths))
            }
            Action::Remove(target) => (target, Agent::everywhere(paths)?),
        };
        ensure!(!target.project, "kcap wires an agent for all projects; `kcap allow .` then records only this one");
        let mut named = [&target.named[..], &target.agents.0].concat();
        if named.is_empty() {
            named.push("claude");
        }
        let (mut outcomes, mut code) = (Vec::new(), ExitCode::SUCCESS);
        for agent in agents.into_iter().filter(|agent| named.contains(&agent.id())) {
            let notes = agent.parts(paths).and_then(|before| match self.action.parts(agent.id(), before) {
                Some(parts) => agent.wire_parts(paths, parts),
                None => Ok(Vec::new()),
            });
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
