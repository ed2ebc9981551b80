//! The figures behind the dashboard: what is going on now, repositories and their files, tools, and disk use.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, EventKind, Session, SessionId, Spend, Time, ToolError, Usd, usage::UsageRow};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// The most recently active of the open sessions.
    pub open: Vec<OpenSession>,
    /// The latest failure of each session in the past day, newest first.
    pub failures: Vec<Failure>,
    pub today: Spend,
    /// The median spend up to this hour, over those of the 28 days before today that had any. Null with fewer than three.
    pub usual_so_far: Option<Usd>,
    /// Today and the 28 days before it, oldest first.
    pub days: Vec<UsageRow>,
    /// Many sessions were stored in the last few seconds.
    pub importing: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OpenSession {
    pub session: Session,
    pub latest: Option<Step>,
}

/// A main thread's latest prompt, reply or tool call.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Step {
    pub kind: EventKind,
    pub tool: Option<String>,
    /// Its start, on one line.
    pub label: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// Its session's.
    pub title: String,
    #[serde(flatten)]
    pub error: ToolError,
}

/// A repository, or a folder outside any in which sessions ran.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Repository {
    /// As the `repo` filter takes it.
    pub name: String,
    pub sessions: i64,
    pub open_sessions: i64,
    pub vendors: Vec<String>,
    pub last_activity_at: Time,
    #[sqlx(flatten)]
    pub spend: Spend,
}

/// The values that occur, for each filter of sessions; the most recently used first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Choices {
    pub repos: Vec<String>,
    pub vendors: Vec<String>,
    pub models: Vec<String>,
    pub tags: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    pub session_id: Option<SessionId>,
    /// For a history, the file; for a list of files, any part of their paths.
    pub path: Option<String>,
    /// 50 by default, at most 1,000.
    pub limit: Option<i64>,
    pub offset: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct EditedFile {
    /// From the top of the working tree, if it is inside it, so that worktrees share their files.
    pub path: String,
    pub edits: i64,
    pub sessions: i64,
    pub lines_added: i64,
    pub lines_removed: i64,
    pub last_edited_at: Time,
}

/// One tool call that changed a file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Revision {
    pub session_id: SessionId,
    pub vendor: crate::Vendor,
    pub title: String,
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
    /// As the call wrote it.
    pub path: String,
    /// The start of the prompt that led to it, or a subagent's description.
    pub prompt: Option<String>,
    pub lines_added: i32,
    pub lines_removed: i32,
    pub at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct ToolRecord {
    pub tool: String,
    /// Those that have a result.
    pub calls: i64,
    pub failures: i64,
    pub total_ms: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Heatmap {
    /// Model calls in each of the 24 hours of each day of the week, from Monday.
    pub calls: Vec<Vec<i64>>,
}

/// In bytes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct DiskUse {
    /// What the archived records would take uncompressed.
    pub recorded: i64,
    pub archive: i64,
    pub vectors: i64,
    /// The rest of the database, without Postgres's log.
    pub tables: i64,
    #[sqlx(default)]
    pub keyword_index: i64,
}

/// The landmarks of one thread.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub prompts: Vec<Prompt>,
    /// The indexes of errors, of calls that failed, and of calls that started a subagent in which something did.
    pub failures: Vec<i32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Prompt {
    pub turn_index: i32,
    pub event_index: i32,
    /// Its start, on one line.
    pub label: String,
    /// A model's summary of the turn, if one was written.
    pub prose: Option<String>,
}
