//! Memories: notes that outlive the session that wrote them, and logs of entries.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{SessionId, Time, names};

names! {
    pub enum MemoryKind {
        Preference,
        Feedback,
        Project,
        Reference,
    }
}

names! {
    /// A label only: there is one user, who sees every memory.
    pub enum Audience {
        User,
        Team,
        Org,
        Project,
    }
}

names! {
    pub enum Form {
        Note,
        /// A short header, and entries that are only ever added.
        Log,
    }
}

/// Where a caller is. It sees the memories of that repository and machine, and those that are tied to neither.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct Viewpoint {
    /// A repository's hash, or `all`.
    pub repo: Option<String>,
    pub machine: Option<String>,
}

/// A memory without its content.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct MemoryHead {
    pub memory_id: String,
    pub slug: String,
    pub audience: Audience,
    pub kind: MemoryKind,
    pub form: Form,
    pub description: String,
    /// Null for a memory that applies in every repository.
    pub repo_hash: Option<String>,
    /// The repository's name, once it has a session.
    pub repo: Option<String>,
    pub machine_tag: Option<String>,
    /// Null unless it is a log.
    pub open_entries: Option<i64>,
    pub updated_at: Time,
    pub archived_at: Option<Time>,
}

impl MemoryHead {
    /// Where it applies, for people.
    pub fn place(&self) -> &str {
        self.repo.as_deref().or(self.repo_hash.as_deref()).unwrap_or("everywhere")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Memory {
    #[serde(flatten)]
    pub head: MemoryHead,
    /// A log's header.
    pub content: String,
    pub source_session_id: Option<SessionId>,
    /// Of a log: its latest open entries, then its latest settled ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// The `before` at which each of those goes on.
    pub open_next: Option<i32>,
    pub settled_next: Option<i32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewMemory {
    /// Up to 80 letters, digits and `-_.`.
    pub slug: String,
    /// One line of up to 500 characters.
    pub description: String,
    /// Up to 64 KiB; a log's header up to 8 KiB.
    pub content: String,
    pub kind: MemoryKind,
    pub audience: Option<Audience>,
    pub form: Option<Form>,
    pub repo_hash: Option<String>,
    pub machine_tag: Option<String>,
    /// Refused: there are no projects.
    pub project: Option<String>,
    pub source_session_id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SavedMemory {
    #[serde(flatten)]
    pub memory: Memory,
    /// Memories that seem to say the same.
    pub near_duplicates: Vec<NearDuplicate>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NearDuplicate {
    pub memory_id: String,
    pub slug: String,
    pub description: String,
}

/// What is absent stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct MemoryChange {
    pub description: Option<String>,
    /// Not for a log.
    pub content: Option<String>,
    /// Only for a log.
    pub header: Option<String>,
    pub kind: Option<MemoryKind>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Rescope {
    pub audience: Option<Audience>,
    pub repo_hash: Option<String>,
    pub global: Option<bool>,
    /// Refused: there are no projects.
    pub project: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MemoryQuery {
    /// Only for a search.
    #[serde(default)]
    pub q: String,
    /// Only for a list: the archived ones instead.
    pub archived: Option<bool>,
    /// For a search 10 by default and at most 50; for a list 200 and 10,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MemoryHit {
    #[serde(flatten)]
    pub head: MemoryHead,
    pub snippet: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MemoryHits {
    /// Best first.
    pub hits: Vec<MemoryHit>,
    /// `keyword` where no embedding model answered, else `hybrid`.
    pub mode: crate::search::Mode,
}

names! {
    pub enum EntryState {
        Open,
        Settled,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Entry {
    pub entry_id: i32,
    pub title: String,
    pub body: String,
    pub created_at: Time,
    pub settled_at: Option<Time>,
    pub resolution: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewEntry {
    /// One line of up to 200 characters.
    pub title: String,
    /// Up to 16 KiB.
    #[serde(default)]
    pub body: String,
    /// Sending one again returns the entry that it made the first time.
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Settlement {
    /// One line of up to 500 characters.
    pub resolution: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntryQuery {
    /// `open` by default.
    pub state: Option<EntryState>,
    /// A `next_before`.
    pub before: Option<i32>,
    /// 20 by default, at most 200.
    pub limit: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EntryPage {
    /// Newest first.
    pub entries: Vec<Entry>,
    pub next_before: Option<i32>,
}
