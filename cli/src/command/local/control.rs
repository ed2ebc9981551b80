//! `kcap local start`, `stop` and `restart`.

use std::process::ExitCode;

use anyhow::Result;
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
        let (condition, url, news) = if action == Action::Stop {
            // Taking a turn would create the root.
            let url = Installation::load(paths)?.url();
            let turn = Turn::wait_for(paths).await?;
            let recovered = turn.recover().await;
            turn.stop().await.and(recovered)?;
            ("stopped", url, "The server is stopped until `kcap local start`".to_owned())
        } else {
            let (turn, installation) = Turn::with_installation(paths).await?;
            if action == Action::Restart {
                turn.halt().await?;
            }
            turn.start(&installation).await?;
            ("ready", installation.url(), format!("The server is running at {}", installation.url()))
        };
        if self.json {
            output::json(&json!({ "condition": condition, "server_url": url }))?;
        } else {
            Report { json: false }.done(news);
        }
        Ok(ExitCode::SUCCESS)
    }
}
