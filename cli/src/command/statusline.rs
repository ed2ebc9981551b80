//! `kcap statusline`: cost and plan limits for Claude Code's status line.

use std::{
    io::{self, IsTerminal, Read, Write},
    path::Path,
    process::{Child, Command, ExitCode, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::ZonedDateTime;
use kcap_api::{
    SessionId, Spend, Time, Usd,
    limits::Limit,
    status::Scope,
    usage::{Grouping, UsageQuery, UsageReport},
};
use kcap_harness::wiring::Parts;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    client::{Client, Destination},
    config::Config,
    output,
    paths::Paths,
    recorder::Agent,
    show,
};

/// A line without the server's figures is better than a late one.
const PATIENCE: Duration = Duration::from_millis(150);
const PERIODS: [(&str, &str); 2] = [("five_hour", "5h"), ("seven_day", "7d")];

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Claude Code runs this, with its status as JSON on stdin. \
The plan limits in that are kept for the dashboard. A status line of your own goes on running, and is shown first."
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// A shell command of your own, which gets the same input
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    then: Option<String>,
    /// Print the figures as JSON
    #[arg(long, conflicts_with = "then")]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make this Claude Code's status line
    Install,
    /// Put the status line back as it was
    Remove,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let harness = kcap_harness::by_id("claude").context("Claude Code is not known")?;
        let agent = Agent { harness, folder: harness.folder(&paths.home) };
        if let Some(action) = self.action {
            let parts = agent.parts(paths)?.context("Claude Code is not wired; run `kcap plugin install` first")?;
            let status_line = matches!(action, Action::Install);
            agent.wire_parts(paths, Parts { status_line, ..parts })?;
            let state = if status_line { "shows kcap's figures" } else { "is as it was" };
            show::print(&output::safe(&format!("The status line in {} {state}.\n", agent.folder.display())))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut input = Vec::new();
        if !io::stdin().is_terminal() {
            io::stdin().read_to_end(&mut input)?;
        }
        let status: Value = serde_json::from_slice(&input).unwrap_or_default();
        let theirs = self.then.map(|command| start(&command, input)).transpose()?;

        let limits = limits(paths, agent, &status).unwrap_or_default();
        let session = status["session_id"].as_str().and_then(|id| id.parse().ok());
        let (recorded, today) = super::block_on(ask(paths, session, &limits)).unwrap_or_default();
        let own = status["cost"]["total_cost_usd"].as_f64().map(Usd::from);
        let recorded = recorded.filter(|spend| spend.cost_usd.is_some());
        if self.json {
            let session = recorded.and_then(|spend| spend.cost_usd).or(own);
            output::json(&json!({"session_cost_usd": session, "today": today, "limits": limits}))?;
            return Ok(ExitCode::SUCCESS);
        }
        let session = recorded.map(|spend| spend.cost_label()).or(own.map(|cost| cost.to_string()));
        let today = today.map(|spend| if spend.calls == 0 { Usd(0).to_string() } else { spend.cost_label() });
        let costs = [session.map(|cost| format!("{cost} session")), today.map(|cost| format!("{cost} today"))];
        let used = limits.iter().map(|limit| format!("{} {:.0}%", limit.period, limit.used_percent));
        let ours = costs.into_iter().flatten().chain(used).collect::<Vec<_>>().join(" · ");

        // Claude Code shows nothing from a command that fails, so a failure of theirs is not made ours.
        let theirs = theirs.and_then(|child| child.wait_with_output().ok()).map(|done| done.stdout).unwrap_or_default();
        let parts = [theirs.trim_ascii_end(), ours.as_bytes()].into_iter().filter(|part| !part.is_empty());
        io::stdout().write_all(&[&parts.collect::<Vec<_>>().join(" · ".as_bytes()), &b"\n"[..]].concat())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn start(command: &str, input: Vec<u8>) -> Result<Child> {
    let child = Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.context("cannot run your own status line")?;
    // It need not read its input.
    let stdin = child.stdin.take();
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    Ok(child)
}

fn limits(paths: &Paths, default: Agent, status: &Value) -> Result<Vec<Limit>> {
    let folder = status["transcript_path"].as_str().and_then(|transcript| Path::new(transcript).ancestors().nth(3));
    let agent = Agent { folder: folder.map_or(default.folder, Path::to_owned), ..default };
    let (vendor, label) = (agent.id().parse::<kcap_api::Vendor>()?, agent.label(paths)?);
    let limit = |&(name, period): &(&str, &str)| {
        let reading = &status["rate_limits"][name];
        Some(Limit {
            vendor: vendor.clone(),
            account: agent.account_id(),
            label: label.clone(),
            period: period.into(),
            used_percent: reading["used_percentage"].as_f64()?,
            resets_at: Time::from_millis((reading["resets_at"].as_f64()? * 1000.0) as i64)?,
            seen_at: Time::now(),
        })
    };
    Ok(PERIODS.iter().filter_map(limit).collect())
}

/// Tells the server the limits, and asks what the session and today have cost.
async fn ask(paths: &Paths, session: Option<SessionId>, limits: &[Limit]) -> Result<(Option<Spend>, Option<Spend>)> {
    let server = Destination::of_recording(&Config::load(paths)?)?;
    let client = Client::to(paths, &server, Scope::Agent).or_else(|_| Client::to(paths, &server, Scope::Record))?;
    let total = async |query: UsageQuery| {
        let query = UsageQuery { by: Some(Grouping::Model), ..query };
        Some(timeout(PATIENCE, client.get::<UsageReport>(&["api", "usage"], &query)).await.ok()?.ok()?.total)
    };
    let midnight = Time(ZonedDateTime::now().start_of_day()?.timestamp());
    let (session, today, ()) = tokio::join!(
        async { total(UsageQuery { session_id: Some(session?), ..UsageQuery::default() }).await },
        total(UsageQuery { since: Some(midnight), ..UsageQuery::default() }),
        async {
            if !limits.is_empty() {
                let _ =
                    timeout(PATIENCE, client.send(client.request(Method::POST, &["api", "limits"]).json(limits))).await;
            }
        },
    );
    Ok((session, today))
}
