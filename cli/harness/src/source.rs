//! What can be known of a series of records without reading it.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use kcap_api::{Time, ingest::SourceKind};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug, Clone)]
pub struct Source {
    /// Names the source for good, wherever its file moves.
    pub key: String,
    pub kind: SourceKind,
    pub layout: Layout,
    pub path: PathBuf,
    /// Ties a transcript to its side files, and is how its subagents name it: the thread's id, where the path tells it.
    pub thread: String,
    /// Differs whenever the records may differ.
    pub stamp: u64,
    /// Differs when the agent wrote something, and not when the file was only touched or moved.
    pub extent: u64,
    pub modified_at: Time,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Layout {
    /// A record on each line of a file that normally only grows.
    Lines,
    /// A file of plain text, sent whole.
    Text,
    /// Keyed records that may each be revised, from [`crate::Harness::rows`].
    Rows,
    /// One record that may be revised, found while listing a file that many sessions share.
    Record(String),
}

impl Source {
    /// A source that is one whole file.
    pub fn file(key: String, kind: SourceKind, layout: Layout, thread: &str, path: &Path, metadata: &Metadata) -> Self {
        Self {
            key,
            kind,
            layout,
            path: path.to_owned(),
            thread: thread.to_owned(),
            stamp: file_stamp(metadata),
            extent: metadata.len(),
            modified_at: modified_at(metadata),
        }
    }

    /// Makes this copy the one that is read, where another file holds the same source.
    pub(crate) fn preferred(self) -> Self {
        Self { extent: self.extent | 1 << 63, ..self }
    }

    /// Takes note of a further file that the records come from, if it is there, and returns its length.
    pub(crate) fn also_reads(&mut self, file: &Path) -> u64 {
        let Ok(file) = file.metadata() else { return 0 };
        self.stamp = stamp_of(&[self.stamp as i64, file_stamp(&file) as i64]);
        self.modified_at = self.modified_at.max(modified_at(&file));
        file.len()
    }
}

/// A program can put a file's size and modification time back after rewriting it, but not its change time.
pub(crate) fn file_stamp(file: &Metadata) -> u64 {
    stamp_of(&[file.len() as i64, file.ino() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}

pub(crate) fn stamp_of(facts: &[i64]) -> u64 {
    xxh3_64(&facts.iter().flat_map(|fact| fact.to_le_bytes()).collect::<Vec<_>>())
}

pub(crate) fn modified_at(file: &Metadata) -> Time {
    Time::from_millis(file.mtime().saturating_mul(1000).saturating_add(file.mtime_nsec() / 1_000_000))
        .unwrap_or_default()
}

/// What the start of a transcript says about it.
#[derive(Debug, Clone, Default)]
pub struct Thread {
    /// The session's id, or the subagent's if there is a parent.
    pub id: String,
    /// The id of the thread that started this one as a subagent.
    pub parent: Option<String>,
    pub cwd: Option<String>,
    /// The git remote, if the agent noted it.
    pub remote: Option<String>,
    pub started_at: Option<Time>,
}

/// How much of one of a plan's limits is used.
#[derive(Debug, Clone, PartialEq)]
pub struct Allowance {
    /// The span that it is for, such as `5h` or `7d`.
    pub period: String,
    pub used_percent: f64,
    pub resets_at: Time,
}
