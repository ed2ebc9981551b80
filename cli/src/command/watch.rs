//! `kcap watch`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use kcap_api::status::Scope;
use serde_json::json;

use super::block_on;
use crate::{
    client::{Client, Destination},
    config::Config,
    installation::{Installation, lifecycle::Turn, process, report::Report},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
#[command(after_help = "With no flag it records in the foreground until Ctrl-C, into the server that `kcap setup \
                        --server-url` chose. Whatever is written while that server is out of reach is sent later.")]
#[group(multiple = false, args = ["start", "stop", "background"])]
pub struct Args {
    /// Start the recorder in the background, as setup did
    #[arg(long)]
    start: bool,
    /// Stop it, across logins too
    #[arg(long)]
    stop: bool,
    /// Write to the log file, and do nothing if it is stopped or already running (the service passes this)
    #[arg(long)]
    background: bool,
    /// Print the result of --start or --stop as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let has_server = Installation::find(paths)?.is_some();
        ensure!(!has_server, "the local server records this machine by itself; see `kcap local status`");
        let installation = Installation::find_either(paths)?;
        let installation = installation.context("this machine records nowhere; run `kcap setup --server-url URL`")?;
        if self.start || self.stop {
            block_on(self.control(paths, &installation))?;
            return Ok(ExitCode::SUCCESS);
        }
        process::run_alone(paths, self.background, async |stop| {
            let server = Destination::of_recording(&Config::load(paths)?)?;
            let client = Client::to(paths, &server, Scope::Record)?;
            process::announce(paths).await?;
            tracing::info!("recording into {}", server.url);
            process::keep_recording(paths.clone(), client, stop).await;
            Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }

    async fn control(&self, paths: &Paths, installation: &Installation) -> Result<()> {
        let turn = Turn::take(paths).await?;
        let news = if self.start {
            turn.start(installation).await?;
            "The recorder is running"
        } else {
            turn.stop().await?;
            "The recorder is stopped until `kcap watch --start`"
        };
        if self.json {
            return output::json(&json!({ "recording": self.start }));
        }
        Report { json: false }.done(news);
        Ok(())
    }
}
