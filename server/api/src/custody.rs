//! Keeping the archive: checking it, taking secrets out of it, and letting other machines record into it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SessionId, Time, status::Scope};

/// What a check of every block of the archive found.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub sources: i64,
    pub blocks: i64,
    pub records: i64,
    /// Empty if the archive is whole.
    pub damage: Vec<Damage>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Damage {
    pub session_id: SessionId,
    pub source: String,
    /// Counting the source's records from 1.
    pub first_record: i32,
    pub problem: String,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRedaction {
    /// Exact text, of one line each.
    pub secrets: Vec<String>,
    /// Regular expressions. Of one with a group named `secret`, only that group is replaced.
    pub patterns: Vec<String>,
    /// Only count.
    pub dry_run: bool,
}

/// Where secrets were found.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Redacted {
    pub sessions: Vec<SessionId>,
    /// In the archive.
    pub records: i64,
    /// Titles, notes, memories and other text outside the archive.
    pub values: i64,
    pub log_lines: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct RedactionRule {
    pub id: String,
    pub created_at: Time,
    /// Null for an exact secret.
    pub pattern: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Machine {
    pub name: String,
    pub scope: Scope,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
    pub sessions: i64,
    pub last_recorded_at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewMachine {
    pub name: String,
    /// `record` or `agent`.
    pub scope: Scope,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MachineToken {
    pub name: String,
    pub scope: Scope,
    /// Shown once.
    pub token: String,
    /// Where other machines reach the server, if it has been told.
    pub public_url: Option<String>,
}

/// Who a token belongs to.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Bearer {
    pub scope: Scope,
    pub machine: Option<String>,
}
