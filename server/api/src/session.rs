//! Sessions: listing, summarising and naming them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, Event, Repo, SessionId, Spend, Time, Vendor, names};

names! {
    pub enum Status {
        Active,
        Ended,
    }
}

names! {
    /// What a session is doing now.
    pub enum Activity {
        Working,
        /// It asked its user for a permission or an answer.
        Waiting,
        /// Its turn is over, and it is still open.
        Idle,
        Ended,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub session_id: SessionId,
    pub vendor: Vendor,
    /// The machine that recorded it; null for the server's own.
    pub machine: Option<String>,
    /// The one a person chose, else the agent's, else a generated one, else the start of the first prompt.
    pub title: String,
    pub status: Status,
    pub activity: Activity,
    /// Active, but silent for an hour.
    pub stale: bool,
    pub started_at: Time,
    pub last_activity_at: Time,
    pub ended_at: Option<Time>,
    pub repo: Option<Repo>,
    pub branch: Option<String>,
    pub cwd: Option<String>,
    /// The main thread's latest model.
    pub model: Option<String>,
    pub last_prompt: Option<String>,
    pub forked_from: Option<SessionId>,
    pub turn_count: i32,
    /// In all threads, as are the other counts.
    pub event_count: i32,
    pub tool_count: i32,
    pub error_count: i32,
    pub subagent_count: i32,
    /// Its own model calls and its subagents', without those that a fork inherited.
    pub spend: Spend,
    pub starred: bool,
    pub tags: Vec<String>,
}

names! {
    pub enum StateFilter {
        Active,
        Ended,
        All,
        Working,
        Waiting,
        Idle,
    }
}

names! {
    pub enum SessionOrder {
        /// Active sessions first, then by last activity.
        Activity,
        Started,
        Cost,
        Turns,
        Errors,
        Title,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    /// `all` by default.
    pub state: Option<StateFilter>,
    pub vendor: Option<Vendor>,
    pub branch: Option<String>,
    /// Sessions that called this model.
    pub model: Option<String>,
    /// Sessions that edited a path containing this.
    pub touching_path: Option<String>,
    /// Sessions whose title contains this.
    pub title: Option<String>,
    pub tag: Option<String>,
    pub starred: Option<bool>,
    /// Sessions whose span touches the period from `since` to `until`.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// `started` with a period, else `activity`. Largest or newest first; titles from A.
    pub sort: Option<SessionOrder>,
    pub reverse: Option<bool>,
    /// 20 by default, at most 10,000.
    pub limit: Option<i64>,
    pub offset: Option<i64>,
    /// An earlier page's `next_cursor`. It carries that page's filters.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SessionPage {
    pub items: Vec<Session>,
    pub total: i64,
    pub limit: i64,
    pub offset: i64,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Subagent {
    pub agent_id: AgentId,
    pub agent_type: Option<String>,
    pub description: Option<String>,
    pub model: Option<String>,
    /// The thread that started it; null for the main one.
    pub parent_agent_id: Option<AgentId>,
    /// The tool invocation in that thread that started it, where known.
    pub invocation_index: Option<i32>,
    /// The turn of the main thread in which it started.
    pub turn_index: i32,
    pub started_at: Time,
    pub event_count: i32,
}

/// A file that a session changed. Calls that failed are left out.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct FileChange {
    pub path: String,
    pub edits: i64,
    pub lines_added: i64,
    pub lines_removed: i64,
    /// Where its first edit is.
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
}

/// A session with what can be said about it without a model.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    #[serde(flatten)]
    pub session: Session,
    pub first_prompt: Option<String>,
    pub last_reply: Option<String>,
    /// What it achieved, if a model has said so.
    pub outcome: Option<String>,
    pub note: Option<String>,
    pub files: Vec<FileChange>,
    pub subagents: Vec<Subagent>,
    pub forks: Vec<SessionId>,
    /// How many events at the start of the main thread were copied from `forked_from`.
    pub inherited_events: i32,
    /// One more than the main thread's last index.
    pub main_events: i32,
    /// Records that are in the archive but were not understood.
    pub unread_records: i64,
}

names! {
    pub enum RecapKind {
        WhatsDone,
        Plan,
        UserPrompt,
        AssistantText,
        Write,
        Edit,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecapEntry {
    #[serde(rename = "type")]
    pub kind: RecapKind,
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub agent_type: Option<String>,
    pub content: String,
    pub file_path: Option<String>,
    pub timestamp: Time,
}

/// One of a repository's recent sessions.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RepoRecap {
    pub session_id: SessionId,
    pub title: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub summary: String,
}

names! {
    pub enum ExportFormat {
        Md,
        Json,
        /// The agent's records as archived, one a line.
        Raw,
    }
}

/// A whole session: the main thread's events, then each subagent's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Export {
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub title: String,
    pub cwd: Option<String>,
    pub branch: Option<String>,
    pub repo: Option<Repo>,
    pub started_at: Time,
    pub last_activity_at: Time,
    pub forked_from: Option<SessionId>,
    pub spend: Spend,
    pub subagents: Vec<Subagent>,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SetTitle {
    pub session_id: SessionId,
    /// Cut to 120 characters.
    pub title: String,
    /// An automatic title never replaces one that a person or the agent chose.
    #[serde(default)]
    pub auto: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TitleSet {
    pub applied: bool,
    /// The title that the session has now.
    pub title: String,
}

/// A change to what a person noted about a session. What is absent stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Annotation {
    pub starred: Option<bool>,
    pub tags: Option<Vec<String>>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Deleted {
    pub session_id: SessionId,
    /// False if nothing of it was stored. It will not be recorded either way.
    pub existed: bool,
    /// False if its bytes are still in the server's files. They are erased once no request has come for 15 seconds.
    pub erased: bool,
    /// Its origin and its forks, which keep their own copies of the turns that they share with it.
    pub copies: Vec<SessionId>,
}
