//! `kcap disable`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use kcap_api::{Deleted, Session, SessionId, status::Scope, text::counted};
use reqwest::Method;

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, ask},
};

#[derive(clap::Args)]
#[command(after_help = "This cannot be undone. The agent's own files are left as they are.

Examples:
  kcap disable                 the session that this runs in
  kcap disable 3f2a9c1e --yes")]
pub struct Args {
    /// An id, or the start of one [default: the session that this runs in]
    session: Option<SessionId>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        // The session that an agent runs this in is plain to see. An id may be a slip that matches another.
        ensure!(
            self.yes || self.session.is_none() || ask::is_possible(),
            "this deletes the session for good, and there is no terminal to confirm on; add --yes"
        );
        let mut id = current::session_or_refuse(self.session)?;
        let client = Client::new(paths, Scope::Owner).context("nothing was deleted")?;
        super::block_on(async {
            if !self.yes && ask::is_possible() {
                let Some(confirmed) = confirm(&client, id).await? else {
                    show::note("Nothing was deleted.");
                    return Ok(ExitCode::FAILURE);
                };
                id = confirmed;
            }
            let deleted: Deleted =
                client.fetch(client.request(Method::DELETE, &["api", "sessions", id.as_str()])).await?;
            let id = &deleted.session_id;
            match deleted.existed {
                _ if self.json => output::json(&deleted)?,
                true => show::print(&format!("Deleted {id}. It will not be recorded again.\n"))?,
                false => show::print(&format!("Nothing of {id} is stored, and it will not be recorded.\n"))?,
            }
            if !deleted.erased {
                show::note(
                    "Its bytes leave the disk once the server has been idle for 15 seconds, so leave it running.",
                );
            }
            for copy in &deleted.copies {
                show::note(format_args!("A fork copied some of its turns, and {copy} still holds them."));
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// The whole id of the session that the user agreed to delete.
async fn confirm(client: &Client, id: SessionId) -> Result<Option<SessionId>> {
    let (id, question) = match client.get::<Session>(&["api", "sessions", id.as_str()], &()).await {
        Ok(session) => {
            let (turns, when) = (counted(session.turn_count, "turn"), show::ago(session.last_activity_at));
            show::note(show::facts([show::cell(&session.title), session.vendor.to_string(), turns, when]));
            (session.session_id, "Delete this session for good?".to_owned())
        }
        Err(error) if current::is_unknown(&error) => {
            (id.clone(), format!("{id} is not stored. Keep it from ever being recorded?"))
        }
        Err(error) => return Err(error),
    };
    Ok(ask::confirm(&question, false)?.then_some(id))
}
