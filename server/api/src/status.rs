//! The server's own state, and access to it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SessionId, Time, Vendor, names};

/// The answer of `GET /healthz`, which needs no token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// Always `kcap`.
    pub service: String,
    pub version: String,
    /// Tells this installation's server from another's on the same port.
    pub installation_id: String,
}

/// What is stored and not yet indexed.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    /// Events and other changes.
    pub keyword: i64,
    /// Turns.
    pub vectors: i64,
}

names! {
    #[derive(Default)]
    pub enum VectorState {
        /// No embedding model is configured.
        #[default]
        Off,
        /// Nothing has been embedded since the server started.
        NotRun,
        Ok,
        Failing,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Embeddings {
    pub state: VectorState,
    /// The model that new vectors come from, as `provider:name`.
    pub model: Option<String>,
    /// The model that answers searches. It differs from `model` while history is embedded again.
    pub searching_with: Option<String>,
    pub embedded_turns: i64,
    pub last_stored_at: Option<Time>,
    pub last_failure_at: Option<Time>,
    pub last_failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct AgentStatus {
    pub vendor: Vendor,
    pub sessions: i64,
    pub last_recorded_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ServerStatus {
    pub version: String,
    pub pid: u32,
    pub started_at: Time,
    pub sessions: i64,
    pub events: i64,
    /// The archive's records, compressed.
    pub archive_bytes: i64,
    pub pending: Pending,
    pub embeddings: Embeddings,
    pub agents: Vec<AgentStatus>,
    /// Records that are in the archive but were not understood.
    pub unread_records: i64,
    /// Set while history is being derived again.
    pub rebuild: Option<RebuildProgress>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct RebuildProgress {
    pub sessions_done: i64,
    pub sessions_total: i64,
}

/// Records of one source that were not understood, for one reason.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Unread {
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub source: String,
    pub reason: String,
    pub count: i32,
    /// The first of them, counting the source's records from 1.
    pub first_record: i32,
}

names! {
    /// What a token may do. From `record` on, each scope includes those before it.
    pub enum Scope {
        /// Report on one round of a review, and nothing else.
        Review,
        /// Use flows, and nothing else.
        Flows,
        /// Send records, and nothing else.
        Record,
        /// Also read sessions, and write what agents author.
        Agent,
        /// Also delete, manage the server, start agents and use flows.
        Owner,
    }
}

impl Scope {
    /// Whether a token of this scope may do what needs `needed`.
    pub fn includes(self, needed: Self) -> bool {
        match needed {
            Self::Review => self == needed,
            Self::Flows => self == needed || self == Self::Owner,
            _ => self >= needed,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct TokenInfo {
    pub id: String,
    pub name: String,
    pub scope: Scope,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    pub name: String,
    pub scope: Scope,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    pub id: String,
    /// Shown once.
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    /// A path on this server. It signs one browser in, once, within ten minutes.
    pub path: String,
}
