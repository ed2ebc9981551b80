//! The plan ledger: the documents that a session works from, and its tasks.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{SessionId, Time, Vendor, names};

/// A larger document is declared by its hash alone.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 10;

names! {
    pub enum TaskStatus {
        Pending,
        InProgress,
        Completed,
        Skipped,
        Blocked,
    }
}

impl TaskStatus {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Completed | Self::Skipped)
    }
}

names! {
    pub enum DocumentKind {
        Plan,
        Spec,
        Design,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub plan_id: String,
    /// Its first document's heading, else its first session's title.
    pub title: String,
    /// `mcp` if it was declared, `adapter:<agent>` if it was read from a transcript.
    pub source: String,
    pub work_item_id: Option<String>,
    /// Whether it is the plan that the session asked about wrote to last.
    pub is_current: bool,
    /// Whether all of it is shown, which it always is.
    pub is_complete: bool,
    pub declared_at: Time,
    pub updated_at: Time,
    pub progress: Progress,
    /// Plans, then specs, then designs; of each, the latest first.
    pub documents: Vec<Document>,
    pub tasks: Vec<Task>,
    /// The latest writer first.
    pub sessions: Vec<PlanSession>,
    /// The latest 200 transitions, oldest first.
    pub history: Vec<Transition>,
}

impl Plan {
    /// The task in progress, else the first that is open.
    pub fn next_task(&self) -> Option<&Task> {
        let started = self.tasks.iter().find(|task| task.status == TaskStatus::InProgress);
        started.or_else(|| self.tasks.iter().find(|task| task.status.is_open()))
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Completed or skipped.
    pub completed: usize,
    pub total: usize,
    /// False until there is a task list.
    pub total_known: bool,
    pub finished: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Document {
    pub document_key: String,
    pub kind: DocumentKind,
    pub title: String,
    /// From the top of its checkout. A plan-mode document may have none.
    pub path: Option<String>,
    pub argues_from: Option<String>,
    /// The SHA-256 of the file, before redaction.
    pub content_hash: String,
    /// Null if it was declared by its hash alone, and in lists.
    pub content: Option<String>,
    /// Rises when the content changes.
    pub version: i32,
    pub source: String,
    pub session_id: SessionId,
    pub declared_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Task {
    pub task_id: String,
    /// Counts from 1.
    pub ordinal: i32,
    pub title: String,
    pub status: TaskStatus,
    /// That of its latest transition.
    pub note: Option<String>,
    pub source: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct PlanSession {
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub title: String,
    pub status: crate::Status,
    pub wrote_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Transition {
    pub task_id: String,
    pub title: String,
    /// Null when the task was added.
    pub was: Option<TaskStatus>,
    pub status: TaskStatus,
    pub note: Option<String>,
    pub session_id: SessionId,
    pub at: Time,
}

/// A plan as a list shows it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanSummary {
    pub plan_id: String,
    pub title: String,
    pub source: String,
    pub updated_at: Time,
    pub progress: Progress,
    pub next_task: Option<Task>,
    pub sessions: Vec<PlanSession>,
}

names! {
    pub enum PlanState {
        Open,
        All,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanQuery {
    /// `open` by default.
    pub state: Option<PlanState>,
    /// 20 by default, at most 100.
    pub limit: Option<i64>,
    pub offset: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanPage {
    /// The latest first.
    pub items: Vec<PlanSummary>,
    pub next_offset: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Declaration {
    pub session_id: SessionId,
    pub kind: DocumentKind,
    pub path: String,
    pub workspace_root: Option<String>,
    /// SHA-256, in hex.
    pub content_hash: String,
    /// At most 256 KiB.
    pub content: Option<String>,
    /// The path of the spec that this plan implements, or of the design that this spec refines.
    pub argues_from: Option<String>,
    pub work_item_id: Option<String>,
    pub plan_id: Option<String>,
    /// The file changed since it was declared. The session's current plan stays as it is.
    #[serde(default)]
    pub is_refresh: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Declared {
    pub plan_id: String,
    pub document_key: String,
    /// False if the plan had this document already.
    pub created: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaskList {
    pub session_id: SessionId,
    /// All of them, in order.
    pub tasks: Vec<TaskEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaskEntry {
    pub title: String,
    /// Without a known one, a task with the same title is taken to be the same task.
    pub task_id: Option<String>,
    /// As it was, or `pending` for a new task.
    pub status: Option<TaskStatus>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaskChange {
    pub session_id: SessionId,
    pub status: TaskStatus,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ChangedTask {
    pub plan_id: String,
    #[serde(flatten)]
    pub task: Task,
    pub progress: Progress,
}

/// A plan that an agent showed its user, and kept in no file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanText {
    pub plan_content: String,
}

/// What `validate-plan` compares a session's work with.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanArtifacts {
    pub primary: Option<Artifact>,
    /// The primary one first.
    pub artifacts: Vec<Artifact>,
    pub diagnostics: Vec<String>,
    pub ledger: Option<Ledger>,
}

names! {
    pub enum ContentState {
        Ok,
        Unavailable,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub artifact_id: String,
    pub kind: DocumentKind,
    pub title: String,
    /// `declared` or `native_plan`.
    pub source: String,
    pub session_id: SessionId,
    pub content_state: ContentState,
    pub is_complete: bool,
    pub is_confirmed: bool,
    pub is_primary: bool,
    pub content_hash: String,
    pub version: i32,
    pub discovered_at: Time,
    pub confidence: String,
    pub reason: String,
    pub content: Option<String>,
    pub path: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Ledger {
    pub plan_id: String,
    pub tasks: Vec<Task>,
    #[serde(flatten)]
    pub progress: Progress,
    pub is_complete: bool,
}
