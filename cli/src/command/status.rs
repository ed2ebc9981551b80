//! `kcap status`.

use std::{env, process::ExitCode, time::Duration};

use anyhow::Result;
use jiff::tz::TimeZone;
use kcap_api::{
    Time,
    status::{Scope, ServerStatus, Unread},
    text::counted,
};
use kcap_harness::Wiring;
use reqwest::Method;
use serde::Serialize;

use super::block_on;
use crate::{client::Client, config::Config, installation::overview::Overview, output, paths::Paths, recorder::Agent};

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
    agents: Vec<AgentRow>,
}

#[derive(Serialize)]
struct AgentRow {
    id: &'static str,
    name: &'static str,
    detected: bool,
    /// `None` for an agent that can only be imported, or whose settings cannot be read.
    wiring: Option<Wiring>,
    wiring_error: Option<String>,
    sessions: i64,
    last_recorded_at: Option<Time>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if self.unread {
            let unread: Vec<Unread> = block_on(ask(paths, "unread"))?;
            if self.json {
                output::json(&unread)?
            } else {
                unread_overview(&unread).print()?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let answer = block_on(ask::<ServerStatus>(paths, "status"));
        let (error, server) = (answer.as_ref().err().map(|error| format!("{error:#}")), answer.ok());
        let agents = Agent::all(paths).iter().map(|agent| AgentRow::of(agent, paths, server.as_ref())).collect();
        let server_url = env::var("KCAP_URL").ok().filter(|url| !url.is_empty()).or(Config::load(paths)?.server_url);
        let status = Status { server_url, server, error, agents };
        if self.json {
            output::json(&status)?
        } else {
            status.overview().print()?
        }
        Ok(if status.server.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn ask<T: serde::de::DeserializeOwned>(paths: &Paths, route: &str) -> Result<T> {
    let client = Client::new(paths, Scope::Agent)?;
    client.fetch(client.request(Method::GET, &["api", route]).timeout(Duration::from_secs(20))).await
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
        for agent in self.agents.iter().filter(|agent| agent.detected || agent.sessions > 0) {
            overview.row(agent.name, agent.describe());
        }
        overview
    }
}

impl AgentRow {
    fn of(agent: &Agent, paths: &Paths, server: Option<&ServerStatus>) -> Self {
        let stored = server.and_then(|server| server.agents.iter().find(|stored| stored.vendor.as_str() == agent.id()));
        let wiring = agent.can_wire().then(|| agent.wiring(paths)).transpose();
        Self {
            id: agent.id(),
            name: agent.name(),
            detected: agent.detected(),
            wiring_error: wiring.as_ref().err().map(|error| format!("{error:#}")),
            wiring: wiring.ok().flatten(),
            sessions: stored.map_or(0, |stored| stored.sessions),
            last_recorded_at: stored.map(|stored| stored.last_recorded_at),
        }
    }

    fn describe(&self) -> String {
        let state = match (&self.wiring, &self.wiring_error) {
            (_, Some(error)) => error.clone(),
            (None, _) => "import only".to_owned(),
            (Some(Wiring::Wired), _) => "recording".to_owned(),
            (Some(wiring @ Wiring::Disabled), _) => wiring.to_string(),
            (Some(wiring), _) => format!("{wiring} (`kcap plugin install --{}`)", self.id),
        };
        let Some(last) = self.last_recorded_at else { return state };
        let last = last.0.to_zoned(TimeZone::system());
        format!("{state}; {}, last on {}", counted(self.sessions, "session"), last.strftime("%F at %R"))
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
