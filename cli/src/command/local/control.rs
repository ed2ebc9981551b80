//! `kcap local start`, `stop` and `restart`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    installation::{Installation, lifecycle::Turn, report::Report},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Start,
    Stop,
    Restart,
}

impl Args {
    pub async fn run(self, paths: &Paths, action: Action) -> Result<ExitCode> {
        // Taking a turn would create the root.
        Installation::load(paths)?;
        let turn = Turn::take(paths).await?;
        let installation = Installation::load(paths)?;
        let url = installation.url();
        let (condition, news) = if action == Action::Stop {
            turn.stop().await?;
            ("stopped", "The server is stopped until `kcap local start`".to_owned())
        } else {
            ensure!(installation.committed, "setup did not finish; run `kcap setup --local` again");
            if action == Action::Restart {
                turn.halt().await?;
            }
            turn.start(&installation).await?;
            ("ready", format!("The server is running at {url}"))
        };
        if self.json {
            output::json(&json!({ "condition": condition, "server_url": url }))?;
        } else {
            Report { json: false }.done(news);
        }
        Ok(ExitCode::SUCCESS)
    }
}
