//! `kcap local reindex`.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kcap_api::{
    status::{Scope, ServerStatus},
    text::counted,
};
use reqwest::Method;
use serde_json::json;

use crate::{
    installation::{Installation, condition, report::Report},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
#[command(after_help = "It needs none of the agents' files, and keeps all that people and models authored. \
                        The server does the work, and carries on if you press Ctrl-C.")]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = condition::client(paths, &Installation::running(paths)?, Scope::Owner)?;
        client.send(client.request(Method::POST, &["api", "reindex"])).await?;
        let look = ProgressStyle::with_template("{msg} {bar:28.cyan} {human_pos} of {human_len}")?;
        let bar = ProgressBar::new(0).with_style(look.progress_chars("━╸ "));
        let mut most_pending = 0;
        let status = loop {
            let status: ServerStatus = client.get(&["api", "status"], &()).await?;
            let (doing, done, total) = match (status.rebuild, status.pending.keyword) {
                (Some(rebuild), _) => ("Deriving sessions", rebuild.sessions_done, rebuild.sessions_total),
                (None, 0) => break status,
                (None, pending) => {
                    most_pending = most_pending.max(pending);
                    ("Indexing changes", most_pending - pending, most_pending)
                }
            };
            bar.set_length(total.unsigned_abs());
            bar.set_position(done.unsigned_abs());
            bar.set_message(doing);
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        bar.finish_and_clear();
        if self.json {
            output::json(&json!({ "sessions": status.sessions, "events": status.events, "pending": status.pending }))?;
        } else {
            let (sessions, events) = (counted(status.sessions, "session"), counted(status.events, "event"));
            Report { json: false }.done(format_args!("Rebuilt {sessions} and {events} from the archive"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
