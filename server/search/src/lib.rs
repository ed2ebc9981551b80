//! Search over recorded events. It knows no SQL and no routes.
//!
//! A [`KeywordIndex`] holds one document for each event; a [`Snapshot`] of it scores a [`Query`] by event, turn and
//! session. An [`Embedder`] turns [`passages`] of prose into vectors, which [`Vectors`] scans in memory. [`rank`] fuses the
//! two, and [`snippet`] shows why something matched.

mod embedder;
mod index;
mod keyword;
mod passage;
mod pattern;
mod query;
pub mod rank;
mod snapshot;
pub mod snippet;
mod sparse;
mod tokens;
mod vectors;

use std::collections::HashSet;

pub use embedder::{Embedder, Purpose};
pub use index::{Document, KeywordIndex};
use kcap_api::{EventKind, Time};
pub use keyword::Matches;
pub use passage::{Passage, passages};
pub use pattern::Pattern;
pub use query::Query;
pub use snapshot::Snapshot;
pub use vectors::{Embedded, Vector, Vectors};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the keyword index failed: {0}")]
    Index(#[from] tantivy::TantivyError),
    #[error("the keyword index failed: {0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Embedding(String),
}

/// The `index` of a session's description (its title, tags, note and outcome), whose `thread` is the session itself.
pub const DESCRIPTION: i32 = -1;

/// Where an event is, by the ids of its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub session: i32,
    pub thread: i32,
    pub turn: i32,
    pub index: i32,
}

/// An event that matched, standing for itself, its turn or its session.
#[derive(Debug, Clone, Copy)]
pub struct Found {
    pub place: Place,
    /// Milliseconds since 1970.
    pub at: i64,
    pub score: f32,
    /// It holds the query word for word.
    pub exact: bool,
    /// How many events matched by keyword. With none, only the meaning did.
    pub matches: u32,
}

/// Which events may match.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub sessions: Option<HashSet<i32>>,
    pub not_session: Option<i32>,
    pub kind: Option<EventKind>,
    pub tool: Option<String>,
    pub failed: bool,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Filter {
    fn admits_session(&self, session: i32) -> bool {
        self.not_session != Some(session) && self.sessions.as_ref().is_none_or(|sessions| sessions.contains(&session))
    }

    #[inline]
    fn admits_time(&self, at: impl Fn() -> i64) -> bool {
        self.since.is_none_or(|since| at() >= since.millis()) && self.until.is_none_or(|until| at() < until.millis())
    }

    pub fn is_everything(&self) -> bool {
        self.sessions.is_none()
            && self.kind.is_none()
            && self.tool.is_none()
            && !self.failed
            && self.since.or(self.until).is_none()
    }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
