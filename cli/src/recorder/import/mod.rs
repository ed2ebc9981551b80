//! Imports history: survey what is on disk, choose from it, and send what the server lacks, newest first.

mod discovery;
mod selection;
mod summary;
mod survey;

use std::{
    collections::BTreeMap,
    iter, mem,
    sync::{Mutex, mpsc},
    thread,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kcap_api::{status::Scope, text::counted};
use tokio_util::sync::CancellationToken;

pub use discovery::{Counts, Discovery};
pub use selection::Selection;
pub use summary::Summary;

use super::{rules::Exclusion, server::Server, shipper::Shipper, stored::Stored};
use crate::{client::Client, config::Config, paths::Paths};
use summary::Landings;
use survey::{Session, Survey};

/// Imports the selected sessions, with progress on stderr, and returns once they are found by keyword.
pub async fn run(paths: &Paths, selection: Selection) -> Result<Summary> {
    with_plan(paths, selection, Plan::send).await
}

/// Works out what an import would send, and hands that to `act` on a thread that may block.
pub async fn with_plan<T: Send + 'static>(
    paths: &Paths,
    selection: Selection,
    act: impl FnOnce(Plan) -> Result<T> + Send + 'static,
) -> Result<T> {
    let server = Server::new(Client::new(paths, Scope::Record)?, CancellationToken::new());
    let paths = paths.clone();
    tokio::task::spawn_blocking(move || act(Plan::new(paths, &selection, server)?)).await?
}

/// What is on disk. It needs no server.
pub fn discover(paths: &Paths, selection: &Selection) -> Result<Discovery> {
    let catalogs = survey::list(paths, selection)?;
    Ok(Discovery::new(Survey::new(paths, &Config::load(paths)?, selection, catalogs, &Stored::default())?))
}

pub struct Plan {
    paths: Paths,
    config: Config,
    server: Server,
    stored: Stored,
    /// Those with something to send, newest first.
    sessions: Vec<Session>,
    summary: Summary,
}

impl Plan {
    fn new(paths: Paths, selection: &Selection, server: Server) -> Result<Self> {
        let stored = server.ask_stored();
        let (config, catalogs) = (Config::load(&paths)?, survey::list(&paths, selection));
        let stored = stored()?;
        let Survey { sessions, mut summary } = Survey::new(&paths, &config, selection, catalogs?, &stored)?;
        summary
            .note_missing(sessions.iter().filter(|session| session.exclusion.is_none()).map(|session| &*session.place));
        Ok(Self { paths, config, server, stored, sessions, summary })
    }

    /// Whether anything on disk was selected, new or not.
    pub fn matched(&self) -> bool {
        !self.sessions.is_empty() || self.summary.skipped > self.summary.reason(summary::OUT_OF_SCOPE)
    }

    /// How many sessions each rule keeps out.
    pub fn exclusions(&self) -> BTreeMap<Exclusion, usize> {
        let mut counts = BTreeMap::new();
        for exclusion in self.sessions.iter().filter_map(|session| session.exclusion.clone()) {
            *counts.entry(exclusion).or_default() += 1;
        }
        counts
    }

    /// Includes, in this run, the sessions that a rule keeps out.
    pub fn include(&mut self, exclusion: &Exclusion) {
        for session in &mut self.sessions {
            session.exclusion.take_if(|own| own == exclusion);
        }
    }

    /// How many sessions would be sent, by repository or else by folder.
    pub fn projects(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for session in self.sessions.iter().filter(|session| session.exclusion.is_none()) {
            let workspace = &session.place.workspace;
            let name = workspace.repo.as_ref().map(ToString::to_string).or_else(|| workspace.cwd.clone());
            *counts.entry(name.unwrap_or_else(|| "no folder".into())).or_default() += 1;
        }
        counts
    }

    /// The summary that sending would give if nothing failed.
    pub fn preview(mut self) -> Summary {
        self.drop_excluded();
        Summary { dry_run: true, imported: self.sessions.len(), projects: self.projects(), ..self.summary }
    }

    fn drop_excluded(&mut self) {
        for (exclusion, count) in self.exclusions() {
            self.summary.skip(&exclusion.to_string(), count);
        }
        self.sessions.retain(|session| session.exclusion.is_none());
    }

    pub fn send(mut self) -> Result<Summary> {
        self.drop_excluded();
        self.summary.projects = self.projects();
        if self.sessions.is_empty() && self.stored.is_indexed {
            return Ok(self.summary);
        }
        let progress = if self.sessions.is_empty() { ProgressBar::hidden() } else { self.ship()? };
        if self.summary.stopped_by.is_none() {
            progress.set_message("Indexing");
            self.summary.stopped_by = self.server.settle().err().map(|error| format!("{error:#}"));
        }
        progress.finish_and_clear();
        self.summary.set_empty_apart(&self.server);
        Ok(self.summary)
    }

    /// Two shippers take whole sessions in turn, so two requests are in flight and never two for one source.
    fn ship(&mut self) -> Result<ProgressBar> {
        let mut shipper = Shipper::new(&self.paths, &self.config, self.server.clone())?;
        shipper.prepare(self.sessions.iter().flat_map(Session::source_keys), &mem::take(&mut self.stored))?;
        let progress = progress_bar(self.sessions.len())?;
        let mut landings = Landings::expecting(&self.sessions);
        let queue = Mutex::new(self.sessions.drain(..).map(Session::into_parcels));
        let (reports, outcomes) = mpsc::channel();
        kcap_memory::release();
        thread::scope(|scope| {
            for mut shipper in [shipper.twin(), shipper] {
                let (reports, queue) = (reports.clone(), &queue);
                scope.spawn(move || {
                    let stop = |error| drop(reports.send(Err(error)));
                    let sessions = iter::from_fn(|| queue.lock().ok()?.next()?.map_err(stop).ok());
                    let mut report = |parcel, outcome| drop(reports.send(Ok((parcel, outcome))));
                    shipper.ship(sessions.flatten(), &mut report).unwrap_or_else(stop);
                });
            }
            drop(reports);
            for report in outcomes {
                match report {
                    Ok((parcel, outcome)) => progress.inc(landings.add(&parcel, outcome, &mut self.summary).into()),
                    Err(error) => self.summary.stopped_by = Some(format!("{error:#}")),
                }
            }
        });
        landings.count(&mut self.summary);
        Ok(progress)
    }
}

fn progress_bar(sessions: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len} sessions, {elapsed}")?;
    let progress = ProgressBar::new(sessions as u64).with_style(style).with_message("Importing");
    if progress.is_hidden() {
        eprintln!("Importing {}", counted(sessions, "session"));
    }
    Ok(progress)
}
