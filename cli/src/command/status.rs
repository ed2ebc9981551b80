//! `kcap status`.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use kcap_api::{
    Time,
    custody::Bearer,
    status::{Scope, ServerStatus, Unread},
    text::counted,
};
use kcap_harness::Wiring;
use reqwest::{Method, StatusCode};
use serde::Serialize;

use super::{block_on, harness::Standing};
use crate::{
    client::{Client, Destination, Refused},
    config::Config,
    installation::{Installation, Role, lifecycle::RunFiles, overview::Overview},
    output,
    paths::Paths,
    recorder::Agent,
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Exits 0 if the server answers.")]
pub struct Args {
    /// List the records that are kept in the archive but were not understood
    #[arg(long)]
    unread: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    server_url: Option<String>,
    server: Option<ServerStatus>,
    /// Why there is no `server`.
    error: Option<String>,
    /// Set if the server takes this machine's records and shows it nothing.
    machine: Option<String>,
    /// Set on a machine that records into another.
    recorder_running: Option<bool>,
    agents: Vec<AgentRow>,
}

#[derive(Serialize)]
struct AgentRow {
    #[serde(flatten)]
    standing: Standing,
    sessions: i64,
    last_recorded_at: Option<Time>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if self.unread {
            let unread: Vec<Unread> = block_on(ask(paths, &["unread"]))?;
            if self.json {
                output::json(&unread)?
            } else {
                unread_overview(&unread).print()?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let answer = block_on(ask::<ServerStatus>(paths, &["status"]));
        // A token that may only record is told nothing of what is stored, and that is no fault.
        let is_forbidden = |error: &anyhow::Error| {
            error.downcast_ref::<Refused>().is_some_and(|no| no.status == StatusCode::FORBIDDEN)
        };
        let bearer = answer.as_ref().is_err_and(is_forbidden).then(|| block_on(ask::<Bearer>(paths, &["me", "token"])));
        let machine = bearer.and_then(Result::ok).map(|bearer| bearer.machine.unwrap_or_else(|| "this machine".into()));
        let error = answer.as_ref().err().filter(|_| machine.is_none()).map(|error| format!("{error:#}"));
        let server = answer.ok();
        let agents = Agent::all(paths).iter().map(|agent| AgentRow::of(agent, paths, server.as_ref())).collect();
        let server_url = Destination::of_commands(&Config::load(paths)?).ok().map(|server| server.url);
        let records_elsewhere = Installation::find_either(paths)?.is_some_and(|found| found.role == Role::Recorder);
        let recorder_running = records_elsewhere.then(|| RunFiles::of(paths).server_is_running());
        let status = Status { server_url, server, error, machine, recorder_running, agents };
        if self.json {
            output::json(&status)?
        } else {
            status.overview().print()?
        }
        Ok(if status.error.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn ask<T: serde::de::DeserializeOwned>(paths: &Paths, route: &[&str]) -> Result<T> {
    let client = Client::new(paths, Scope::Agent)?;
    client.fetch(client.request(Method::GET, &[&["api"], route].concat()).timeout(Duration::from_secs(20))).await
}

impl Status {
    fn overview(&self) -> Overview {
        let mut overview = Overview::default();
        if let (Some(server), Some(url)) = (&self.server, &self.server_url) {
            overview.row("Server", format_args!("kcap {} at {url}", server.version));
            overview.archive(server);
        }
        if let Some(error) = &self.error {
            overview.row("Server", error);
        }
        if let (Some(machine), Some(url)) = (&self.machine, &self.server_url) {
            overview.row("Server", format_args!("{url} takes records from {machine}"));
        }
        if let Some(running) = self.recorder_running {
            overview.row("Recorder", if running { "running" } else { "not running; run `kcap watch --start`" });
        }
        let is_recording = self.error.is_none() && self.recorder_running != Some(false);
        // Before setup, setup is the only advice that can be followed.
        for agent in self.agents.iter().filter(|agent| self.server_url.is_some() && agent.is_known()) {
            overview.row(agent.standing.name, agent.describe(is_recording));
        }
        overview
    }
}

impl AgentRow {
    fn of(agent: &Agent, paths: &Paths, server: Option<&ServerStatus>) -> Self {
        let stored = server.and_then(|server| server.agents.iter().find(|stored| stored.vendor.as_str() == agent.id()));
        Self {
            standing: Standing::of(agent, paths),
            sessions: stored.map_or(0, |stored| stored.sessions),
            last_recorded_at: stored.map(|stored| stored.last_recorded_at),
        }
    }

    fn is_known(&self) -> bool {
        self.standing.detected || self.sessions > 0 || !matches!(self.standing.wiring, Some(Wiring::Unwired))
    }

    fn describe(&self, is_recording: bool) -> String {
        let Standing { id, wiring, error, .. } = &self.standing;
        let state = match wiring {
            None => error.clone().unwrap_or_default(),
            Some(Wiring::Wired) if is_recording => "recording".to_owned(),
            Some(Wiring::Wired) => "wired; its sessions wait until kcap runs".to_owned(),
            Some(wiring @ Wiring::Disabled) => wiring.to_string(),
            Some(wiring) => format!("{wiring} (`kcap plugin install --{id}`)"),
        };
        let Some(last) = self.last_recorded_at else { return state };
        format!("{state}; {}, latest {}", counted(self.sessions, "session"), show::ago(last))
    }
}

fn unread_overview(unread: &[Unread]) -> Overview {
    let mut overview = Overview::default();
    for Unread { session_id, vendor, source, reason, count, first_record } in unread {
        overview.row(vendor.as_str(), format_args!("session {session_id}, {source}"));
        overview.row("", format_args!("{}, from record {first_record}: {reason}", counted(*count, "record")));
    }
    if unread.is_empty() {
        overview.row("Unread", "none: every record was understood");
    }
    overview
}
