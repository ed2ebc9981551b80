//! `kcap flows`.

use std::{fs, process::ExitCode};

use anyhow::{Result, ensure};
use console::style;
use kcap_api::{
    FlowId, WakeupId,
    flows::{Catalog, Flow, FlowQuery, Switch, Wakeup, Workspace},
    status::{IssuedToken, Scope},
    text::{counted, duration},
};
use kcap_harness::wiring::Parts;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::block_on;
use crate::{
    client::{Client, DEFAULT_PROFILE, Destination},
    config::Config,
    installation::{self, Installation, report::Report},
    output,
    paths::{Paths, write_private},
    recorder::Agent,
    show::{self, Column, Table},
};

#[derive(clap::Args)]
#[command(after_help = "Agents start flows through the MCP server kcap-flows, and ask you before each call. With no \
    command, this lists the open ones.")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add the flows server to each agent that has kcap's tools, and give it a token
    On,
    /// Take it out again, revoke its token, close every flow and drop every wake-up
    Off,
    /// List the open flows
    #[command(visible_alias = "ls")]
    List {
        /// The latest closed ones too
        #[arg(long)]
        all: bool,
    },
    /// Print a flow's rounds and findings
    Show { flow: FlowId },
    /// End a flow, stop its reviewer and remove its snapshot
    Close { flow: FlowId },
    /// List the kinds of review, and check your own files
    Definitions,
    /// List the wake-ups that agents have scheduled
    Wakeups {
        /// Cancel this one
        #[arg(long, value_name = "ID")]
        cancel: Option<WakeupId>,
    },
}

const SWITCH: [&str; 2] = ["api", "flow-switch"];

impl Args {
    pub fn run(mut self, paths: &Paths) -> Result<ExitCode> {
        let command = self.command.take().unwrap_or(Command::List { all: false });
        block_on(self.carry_out(command, paths)).map(|()| ExitCode::SUCCESS)
    }

    fn print<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(value) } else { show::print(&text(value)) }
    }

    async fn carry_out(&self, command: Command, paths: &Paths) -> Result<()> {
        let client = || Client::new(paths, Scope::Owner);
        match command {
            Command::On => {
                let issued: IssuedToken = own_server(paths)?.post(&SWITCH, &()).await?;
                write_private(&paths.token_file(Scope::Flows), issued.token)?;
                self.report_switch(true, &wire(paths, true)?)
            }
            Command::Off => {
                // Each step goes ahead whatever becomes of the others: any one of them keeps agents out.
                let _ = fs::remove_file(paths.token_file(Scope::Flows));
                let unwired = wire(paths, false);
                let client = own_server(paths)?;
                client.send(client.request(Method::DELETE, &SWITCH)).await?;
                self.report_switch(false, &unwired?)
            }
            Command::List { all } => {
                let (client, query) = (client()?, FlowQuery { open: !all, ..FlowQuery::default() });
                let flows: Vec<Flow> = client.get(&["api", "flows"], &query).await?;
                let Switch { on } = client.get(&SWITCH, &()).await?;
                self.print(&json!({"on": on, "flows": flows}), |_| list(&flows, on))
            }
            Command::Show { flow } => self.print(&client()?.get(&["api", "flows", flow.as_str()], &()).await?, whole),
            Command::Close { flow } => {
                let flow: Flow = client()?.post(&["api", "flows", flow.as_str(), "close"], &()).await?;
                self.print(&flow, |flow| format!("Closed {}.\n", flow.flow_run_id))
            }
            Command::Definitions => {
                let catalog: Catalog = client()?.get(&["api", "flow-definitions"], &()).await?;
                self.print(&catalog, definitions)?;
                ensure!(catalog.problems.is_empty(), catalog.problems.join("\n"));
                Ok(())
            }
            Command::Wakeups { cancel: None } => {
                let all: Vec<Wakeup> = client()?.get(&["api", "wakeups"], &()).await?;
                self.print(&json!({"wakeups": all}), |_| wakeups(&all))
            }
            Command::Wakeups { cancel: Some(id) } => {
                let client = client()?;
                let wakeup: Wakeup =
                    client.fetch(client.request(Method::DELETE, &["api", "wakeups", id.as_str()])).await?;
                self.print(&wakeup, |_| format!("Cancelled {id}.\n"))
            }
        }
    }

    fn report_switch(&self, on: bool, agents: &[Agent]) -> Result<()> {
        if self.json {
            return output::json(&json!({"on": on, "agents": agents.iter().map(Agent::id).collect::<Vec<_>>()}));
        }
        let (report, names) = (Report { json: false }, agents.iter().map(Agent::name).collect::<Vec<_>>().join(", "));
        report.done(if on { "Flows are on" } else { "Flows are off" });
        match (on, agents) {
            (true, []) => report.warn("No agent has kcap's tools yet; run `kcap plugin install`, and then this again"),
            (true, _) => report.note(format_args!("New sessions of {names} can start agents, which run as you")),
            (false, []) => {}
            (false, _) => report.note(format_args!("Took the flows server out of {names}")),
        }
        Ok(())
    }
}

/// Flows need this machine's files, so the switch is never that of a profile's server.
fn own_server(paths: &Paths) -> Result<Client> {
    let server = Destination::named(&Config::load(paths)?, DEFAULT_PROFILE)?;
    ensure!(Installation::find(paths)?.is_some(), "flows need a server on this machine; see `kcap setup --local`");
    installation::require_running(paths, &server.url)?;
    Client::at(&server.url, &paths.read_token(Scope::Owner)?)
}

/// Returns the agents that it was added to, or taken from.
fn wire(paths: &Paths, flows: bool) -> Result<Vec<Agent>> {
    let (mut changed, mut outcome) = (Vec::new(), Ok(()));
    for agent in Agent::wired(paths)? {
        let Some(parts) = agent.parts(paths)?.filter(|parts| if flows { parts.server } else { parts.flows }) else {
            continue;
        };
        match agent.wire_parts(paths, Parts { flows, ..parts }) {
            Ok(notes) => {
                notes.iter().for_each(show::note);
                changed.push(agent);
            }
            Err(error) => outcome = outcome.and(Err(error.context(format!("cannot change {}", agent.name())))),
        }
    }
    outcome.map(|()| changed)
}

fn list(flows: &[Flow], on: bool) -> String {
    let off = if on { String::new() } else { show::hint("Flows are off; `kcap flows on` lets agents start them.") };
    if flows.is_empty() {
        return if on { show::hint("No flows. Ask an agent for a code review by another agent.") } else { off };
    }
    let [id, kind, status, reviewer, started, title] =
        ["FLOW", "KIND", "STATUS", "REVIEWER", "STARTED", "TITLE"].map(Column::left);
    let rounds = Column::right("ROUNDS").optional();
    let mut table = Table::new([id, kind, status, reviewer, rounds, started.optional(), title.flexible()]);
    for flow in flows {
        table.row([
            flow.flow_run_id.to_string(),
            show::cell(&flow.definition_id),
            flow.status.to_string(),
            flow.reviewer.to_string(),
            flow.rounds.len().to_string(),
            show::ago(flow.created_at),
            show::cell(&flow.title),
        ]);
    }
    table.render() + &off
}

fn whole(flow: &Flow) -> String {
    let asked_by = flow.driver.as_ref().map(|driver| format!("for {driver}")).unwrap_or_default();
    let facts = [flow.definition_id.clone(), format!("by {}", flow.reviewer), asked_by, flow.status.to_string()];
    let facts = show::facts(facts.into_iter().chain([flow.folder.clone()]));
    let mut text = format!("{}\n{}", style(show::cell(&flow.title)).bold(), show::hint(show::cell(&facts)));
    for round in &flow.rounds {
        let heading = format!("Round {}: {}", round.number, round.outcome.to_string().replace('_', " "));
        let facts = [
            (flow.workspace != Workspace::None).then(|| counted(round.changed_files, "changed file")),
            round.ended_at.map(|end| duration((end.millis() - round.started_at.millis()).max(0))),
            round.agent.as_ref().map(|agent| format!("agent {agent}")),
        ];
        text += &format!("\n{}  {}", style(heading).bold(), show::hint(show::facts(facts.into_iter().flatten())));
        text += &show::block(&round.message, "  > ");
        text.extend(round.report.iter().map(|report| format!("\n{}", show::block(report, "  "))));
    }
    text
}

fn definitions(catalog: &Catalog) -> String {
    let [id, from, sees, description] = ["KIND", "FROM", "SEES", "DESCRIPTION"].map(Column::left);
    let mut table = Table::new([id, from.optional(), sees.optional(), description.flexible()]);
    for definition in &catalog.definitions {
        let from = if definition.file.is_some() { "your file" } else { "built in" };
        table.row([
            definition.id.clone(),
            from.into(),
            definition.workspace.to_string(),
            show::cell(&definition.description),
        ]);
    }
    table.render()
}

fn wakeups(wakeups: &[Wakeup]) -> String {
    if wakeups.is_empty() {
        return show::hint("No wake-up is pending, and none was due in the last day.");
    }
    let [id, agent, due, state, prompt] = ["WAKE-UP", "AGENT", "DUE", "STATE", "PROMPT"].map(Column::left);
    let mut table = Table::new([id, agent, due, state.flexible(), prompt.flexible()]);
    for Wakeup { wakeup_id, agent, prompt, due_at, state, reason } in wakeups {
        let state = reason.as_ref().map_or_else(|| state.to_string(), |reason| format!("{state}: {reason}"));
        table.row([
            wakeup_id.to_string(),
            agent.to_string(),
            show::moment(*due_at),
            show::cell(&state),
            show::cell(prompt),
        ]);
    }
    table.render()
}
