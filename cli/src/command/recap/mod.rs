//! `kcap recap`.

mod page;
mod takeover;

use std::process::ExitCode;

use anyhow::Result;
use kcap_api::{
    RepoRecap, SessionId, Summary, Turn, TurnTrace,
    status::Scope,
    work::{Chain, Takeover},
};
use serde::Serialize;

use crate::{client::Client, current, output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap recap                          the current session, or the latest here
  kcap recap 3f2a9c1e --per-turn      each turn's tools, files, tokens and time
  kcap recap 3f2a9c1e --get-turn 4    everything in one turn
  kcap recap 3f2a9c1e --chain --full  whole transcripts, from the first of its chain on
  kcap recap 3f2a9c1e --continue      take over its plan and work, then read it
  kcap recap --repo                   what was done in this repository lately")]
pub struct Args {
    /// An id, or the start of one [default: the current session, else the latest here]
    session: Option<SessionId>,
    /// The whole transcript
    #[arg(long, group = "view")]
    full: bool,
    /// Each turn's prompt, tools, files, tokens and time
    #[arg(long, group = "view")]
    per_turn: bool,
    /// Everything in one turn, counting from 0
    #[arg(long, group = "view", value_name = "N", conflicts_with = "chain")]
    get_turn: Option<u32>,
    /// Also the sessions that it was forked from or continues, oldest first
    #[arg(long)]
    chain: bool,
    /// First take over its plans, work items and claims for the current session; exits 2 if it may still be running
    #[arg(long = "continue", requires = "session", conflicts_with = "get_turn")]
    take_over: bool,
    /// Take over even if it may still be running
    #[arg(long, requires = "take_over")]
    force: bool,
    /// Summarise a repository's latest sessions instead [default: this one]
    #[arg(long, group = "view", conflicts_with_all = ["session", "chain"])]
    repo: Option<Option<String>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One session of a chain, without the turns that an earlier one has told.
#[derive(Serialize)]
struct Recap {
    #[serde(flatten)]
    summary: Summary,
    turns: Vec<Turn>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    traces: Vec<TurnTrace>,
    #[serde(skip_serializing_if = "Option::is_none")]
    takeover: Option<Takeover>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(async {
            let mut taken = None;
            if let Some(previous) = self.session.as_ref().filter(|_| self.take_over) {
                taken = takeover::take_over(&client, previous, self.force).await?;
                match &taken {
                    None => return Ok(ExitCode::from(2)),
                    Some(taken) if !self.json => show::print(&takeover::report(taken))?,
                    Some(_) => {}
                }
            }
            self.print(&client, taken).await.map(|()| ExitCode::SUCCESS)
        })
    }

    async fn print(&self, client: &Client, taken: Option<Takeover>) -> Result<()> {
        if let Some(repo) = &self.repo {
            let scope = current::Scope::of(repo.as_deref());
            let recaps: Vec<RepoRecap> = client.get(&["api", "repositories", &scope.filter, "recaps"], &()).await?;
            return if self.json { output::json(&recaps) } else { show::print(&page::repository(&recaps, &scope)) };
        }
        let id = current::session_or_latest(client, self.session.clone()).await?;
        if let Some(turn) = self.get_turn {
            let trace = trace(client, &id, turn.into()).await?;
            return if self.json { output::json(&trace) } else { show::print(&page::trace(&trace)) };
        }
        let chain: Chain = client.get(&["api", "sessions", id.as_str(), "chain"], &()).await?;
        let mut recaps = Vec::new();
        for (place, summary) in self.summaries(client, &id, &chain).await?.into_iter().enumerate() {
            let id = &summary.session.session_id;
            let mut turns: Vec<Turn> = client.get(&["api", "sessions", id.as_str(), "turns"], &()).await?;
            turns.retain(|turn| place == 0 || turn.last_event_index >= summary.inherited_events);
            let mut recap = Recap { summary, turns, traces: Vec::new(), takeover: None };
            if self.json {
                for turn in recap.turns.iter().filter(|_| self.full) {
                    recap.traces.push(trace(client, &recap.summary.session.session_id, turn.turn_index.into()).await?);
                }
                recaps.push(recap);
            } else {
                show::print(if place > 0 { "\n" } else { "" })?;
                self.print_one(client, &recap).await?;
            }
        }
        if let Some(last) = recaps.last_mut() {
            last.takeover = taken;
        }
        match recaps.as_slice() {
            [] => show::print(&page::chain(&chain)),
            [only] if !self.chain => output::json(only),
            chain => output::json(&chain),
        }
    }

    async fn print_one(&self, client: &Client, Recap { summary, turns, .. }: &Recap) -> Result<()> {
        show::print(&page::head(summary))?;
        if self.full {
            for turn in turns {
                let trace = trace(client, &summary.session.session_id, turn.turn_index.into()).await?;
                show::print(&format!("\n{}", page::trace(&trace)))?;
            }
            return Ok(());
        }
        let body = if self.per_turn { page::index(summary, turns) } else { page::outline(summary, turns) };
        show::print(&(body + &page::pointer(summary, turns)))
    }

    /// The session, and with `--chain` those before it that are still stored, oldest first.
    async fn summaries(&self, client: &Client, id: &SessionId, chain: &Chain) -> Result<Vec<Summary>> {
        let mut summaries = Vec::new();
        for id in chain.earlier.iter().filter(|_| self.chain).map(|earlier| &earlier.session_id).chain([id]) {
            summaries.push(summary(client, id).await?);
        }
        Ok(summaries)
    }
}

async fn summary(client: &Client, id: &SessionId) -> Result<Summary> {
    client.get(&["api", "sessions", id.as_str(), "summary"], &()).await
}

async fn trace(client: &Client, id: &SessionId, turn: i64) -> Result<TurnTrace> {
    client.get(&["api", "sessions", id.as_str(), "turns", &turn.to_string()], &()).await
}
