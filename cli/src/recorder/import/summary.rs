//! What an import did, counted in sessions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Error;
use kcap_api::text::{counted, one_line};
use serde::Serialize;

use super::survey::Session;
use crate::recorder::{
    parcel::{Content, Parcel},
    place::Place,
    server::Server,
    shipper::Outcome,
};

pub const ALREADY_STORED: &str = "already stored";
pub const DELETED: &str = "deleted with kcap disable";
pub const EMPTY: &str = "with no messages yet";
pub const OUT_OF_SCOPE: &str = "outside the chosen scope";
/// How many entries of a list are printed. JSON has them all.
const SHOWN: usize = 10;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub dry_run: bool,
    pub imported: usize,
    pub skipped: usize,
    /// Sessions that did not land whole, and files that could not be read.
    pub failed: usize,
    pub records: usize,
    pub skip_reasons: BTreeMap<String, usize>,
    /// How many sessions of each repository or folder had something to send.
    pub projects: BTreeMap<String, usize>,
    /// How many records of each file are in the archive but were not understood.
    pub unread: BTreeMap<String, usize>,
    /// What went wrong, by file.
    pub failures: BTreeMap<String, String>,
    /// Why the import ended early.
    pub stopped_by: Option<String>,
    /// How many sessions ran in each folder that is gone and names no repository.
    pub missing_folders: BTreeMap<PathBuf, usize>,
    /// The keys of the sessions that `imported` counts.
    #[serde(skip)]
    pub(super) landed: Vec<String>,
}

impl Summary {
    pub fn is_success(&self) -> bool {
        self.failed == 0 && self.stopped_by.is_none()
    }

    /// A session that holds only commands and notices, as `/clear` leaves, is stored but in no list or count. It moves
    /// from the imported to the skipped, so that the number agrees with `kcap status`.
    pub(super) fn set_empty_apart(&mut self, server: &Server) {
        if self.landed.is_empty() {
            return;
        }
        // All is stored by now, so a count that cannot be had is no reason to fail.
        let empty = server.count_empty(&self.landed).unwrap_or(0).min(self.imported);
        self.imported -= empty;
        self.skip(EMPTY, empty);
    }

    pub(super) fn skip(&mut self, reason: &str, sessions: usize) {
        if sessions > 0 {
            self.skipped += sessions;
            *self.skip_reasons.entry(reason.to_owned()).or_default() += sessions;
        }
    }

    pub(super) fn reason(&self, reason: &str) -> usize {
        self.skip_reasons.get(reason).copied().unwrap_or(0)
    }

    pub(super) fn note_failure(&mut self, file: &str, error: &Error) {
        self.failures.insert(file.to_owned(), format!("{error:#}"));
    }

    pub(super) fn note_missing<'a>(&mut self, places: impl Iterator<Item = &'a Place>) {
        for folder in places.filter(|place| place.missing).filter_map(|place| place.workspace.cwd.as_ref()) {
            *self.missing_folders.entry(folder.into()).or_default() += 1;
        }
    }

    /// A rule for each repository that still exists and has lost several folders from its `worktrees`.
    fn remap_hints(&self) -> Vec<String> {
        let mut families: BTreeMap<&Path, BTreeSet<&Path>> = BTreeMap::new();
        for tree in self.missing_folders.keys().flat_map(|folder| folder.ancestors()) {
            if let Some(project) = tree.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent) {
                families.entry(project).or_default().insert(tree);
            }
        }
        let hint = |project: &Path| {
            let (from, to) = (project.join("worktrees/*"), project.to_str()?);
            shlex::try_join(["kcap", "remap", from.to_str()?, to]).ok()
        };
        families.retain(|project, trees| trees.len() > 1 && project.join(".git").exists());
        families.into_keys().filter_map(hint).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.dry_run { "to import" } else { "imported" };
        write!(f, "{} {verb} · {} skipped · {} failed", self.imported, self.skipped, self.failed)?;
        for (reason, sessions) in &self.skip_reasons {
            write!(f, "\n  {sessions} {}", one_line(reason, 300))?;
        }
        if self.dry_run {
            list(f, "Would import:", self.projects.iter().map(|(name, count)| format!("{name} ({count})")))?;
        }
        let unread = self.unread.iter().map(|(file, &count)| format!("{file}: {}", counted(count, "record")));
        list(f, "Kept in the archive, but not understood:", unread)?;
        let missing = self.missing_folders.iter().map(|(folder, count)| format!("{} ({count})", folder.display()));
        list(f, "Folders that are gone; `kcap remap OLD NEW` gives their sessions a repository:", missing)?;
        list(f, "For worktrees of a repository that still exists:", self.remap_hints().into_iter())?;
        list(
            f,
            "Failed; importing again retries them:",
            self.failures.iter().map(|(file, why)| format!("{file}: {why}")),
        )?;
        list(f, "The import stopped early:", self.stopped_by.iter().cloned())
    }
}

fn list(f: &mut fmt::Formatter<'_>, heading: &str, lines: impl ExactSizeIterator<Item = String>) -> fmt::Result {
    let count = lines.len();
    if count > 0 {
        write!(f, "\n{heading}")?;
    }
    for line in lines.take(SHOWN) {
        write!(f, "\n  {}", one_line(&line, 500))?;
    }
    if count > SHOWN { write!(f, "\n  and {} more (--json lists them)", count - SHOWN) } else { Ok(()) }
}

/// How each session's parcels have fared so far.
pub(super) struct Landings(HashMap<String, Landing>);

#[derive(Default)]
struct Landing {
    awaited: usize,
    records: usize,
    deleted: bool,
    failed: bool,
}

impl Landings {
    pub fn expecting(sessions: &[Session]) -> Self {
        let awaiting = |session: &Session| Landing { awaited: session.parcel_count(), ..Landing::default() };
        Self(sessions.iter().map(|session| (session.id.key(), awaiting(session))).collect())
    }

    /// Returns whether that was the session's last parcel.
    pub fn add(&mut self, parcel: &Parcel, outcome: Outcome, summary: &mut Summary) -> bool {
        let Some(landing) = self.0.get_mut(&parcel.session_id.key()) else { return false };
        let file = match &parcel.content {
            Content::Source(source) => source.path.to_string_lossy(),
            Content::Record(_) => parcel.key.as_str().into(),
        };
        match outcome {
            Outcome::Stored(tally) => {
                landing.records += tally.records;
                summary.records += tally.records;
                if tally.unread > 0 {
                    *summary.unread.entry(file.into()).or_default() += tally.unread;
                }
            }
            Outcome::Deleted => landing.deleted = true,
            Outcome::Failed(error) => {
                landing.failed = true;
                summary.note_failure(&file, &error);
            }
        }
        landing.awaited -= 1;
        landing.awaited == 0
    }

    pub fn count(self, summary: &mut Summary) {
        for (key, landing) in self.0 {
            match landing {
                Landing { deleted: true, .. } => summary.skip(DELETED, 1),
                Landing { failed: true, .. } | Landing { awaited: 1.., .. } => summary.failed += 1,
                Landing { records: 0, .. } => summary.skip(ALREADY_STORED, 1),
                _ => {
                    summary.imported += 1;
                    summary.landed.push(key);
                }
            }
        }
    }
}
