//! `kcap set-title`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use kcap_api::{SessionId, SetTitle, TitleSet, status::Scope};

use crate::{client::Client, current, output, paths::Paths, show};

const KEPT_ANOTHER: u8 = 3;
/// An agent may name its session before the recorder has sent the first of it.
const RETRIES: u32 = 10;
const RETRY_AFTER: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(after_help = "Exits 3 if a rename did not take. An --auto title that loses exits 0.

Examples:
  kcap set-title Fix the checkout regression
  kcap set-title --session 3f2a9c1e 'Fix the checkout regression'")]
pub struct Args {
    /// Cut to 120 characters
    #[arg(required = true)]
    title: Vec<String>,
    /// Keep any title that a person or the agent chose
    #[arg(long)]
    auto: bool,
    /// An id, or the start of one [default: the session that this runs in]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let retries = if self.session.is_some() { 0 } else { RETRIES };
        let session_id = current::session_or_refuse(self.session).context("give the session with --session ID")?;
        let request = SetTitle { session_id, title: self.title.join(" "), auto: self.auto };
        let set = super::block_on(send(&Client::new(paths, Scope::Agent)?, &request, retries))?;
        if self.json {
            output::json(&set)?;
        } else {
            let outcome = if set.applied { "Title set" } else { "The session keeps its title" };
            show::print(&format!("{outcome}: {}\n", show::cell(&set.title)))?;
        }
        Ok(if set.applied || self.auto { ExitCode::SUCCESS } else { KEPT_ANOTHER.into() })
    }
}

async fn send(client: &Client, request: &SetTitle, mut retries: u32) -> Result<TitleSet> {
    loop {
        match client.post(&["hooks", "set-title"], request).await {
            Err(error) if retries > 0 && current::is_unknown(&error) => retries -= 1,
            answer => return answer,
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}
