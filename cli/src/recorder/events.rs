//! Sends files of neutral events.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use kcap_transcript::{NeutralEvent, redact};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{
    place::{Place, Places},
    rules::Rules,
};
use crate::{client::Client, config::Config, paths::Paths};

const BATCH_BYTES: usize = 3 << 20;

/// Counts of events.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sent {
    pub stored: usize,
    /// Their sessions are kept out, or were deleted.
    pub refused: usize,
}

/// Where `kcap record` keeps the events that the server has not taken.
pub fn unsent(paths: &Paths) -> PathBuf {
    paths.root.join("unsent")
}

/// An event as a line, without its secrets: it may go to a file or to another machine.
pub fn line(event: &NeutralEvent) -> String {
    format!("{}\n", redact::record(&event.to_record()))
}

pub async fn post(client: &Client, lines: String) -> Result<Sent> {
    let request = client.request(Method::POST, &["api", "events"]);
    client.fetch(request.header("content-type", "application/x-ndjson").body(lines)).await
}

/// Checks the whole file, and then sends the sessions that may be recorded.
pub async fn send_file(paths: &Paths, client: &Client, file: &Path, total: &mut Sent) -> Result<()> {
    let config = Config::load(paths)?;
    let (rules, mut places) = (Rules::new(paths, &config), Places::new(&paths.home, &config.cwd_remap));
    let (mut placed, mut kept_out) = (HashSet::new(), HashSet::new());
    for event in read(file)? {
        let event = event?;
        if event.cwd.is_some() || event.repo.is_some() {
            let (session, remote) = (event.session_id.key(), event.repo.map(|repo| format!("ssh://git/{repo}")));
            let place = places.of(Some(event.cwd.as_deref().unwrap_or_default()), remote.as_deref());
            if rules.exclusion(&place).is_some() {
                kept_out.insert(session)
            } else {
                placed.insert(session)
            };
        }
    }
    let takes_unplaced = rules.exclusion(&Place::default()).is_none();
    let (mut events, mut batch) = (read(file)?.peekable(), String::new());
    while let Some(event) = events.next().transpose()? {
        let session = event.session_id.key();
        if !kept_out.contains(&session) && (takes_unplaced || placed.contains(&session)) {
            batch += &line(&event);
        } else {
            total.refused += 1;
        }
        if batch.len() >= BATCH_BYTES || events.peek().is_none() {
            let sent = post(client, std::mem::take(&mut batch)).await?;
            total.stored += sent.stored;
            total.refused += sent.refused;
        }
    }
    Ok(())
}

fn read(file: &Path) -> Result<impl Iterator<Item = Result<NeutralEvent>>> {
    let unreadable = move || format!("cannot read {}", file.display());
    let lines = BufReader::new(File::open(file).with_context(unreadable)?).lines().zip(1..);
    Ok(lines.filter_map(move |(line, number)| {
        let refusal = |why: String| anyhow!("{}, line {number}: {why}; nothing in the file was sent", file.display());
        match line {
            Ok(line) if kcap_transcript::tidy(&line).is_empty() => None,
            Ok(line) => Some(NeutralEvent::parse(&line).map_err(refusal)),
            Err(error) => Some(Err(refusal(error.to_string()))),
        }
    }))
}
