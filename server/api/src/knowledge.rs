//! Lessons: what evals found, grouped by meaning, and what a person decided about each.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    AgentId, SessionId, Time, Vendor,
    evals::{Category, Citation},
    names,
};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[sqlx(transparent)]
pub struct LessonId(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[sqlx(transparent)]
pub struct SkillId(pub String);

names! {
    pub enum LessonStatus {
        /// Nobody has decided yet. It reaches no agent.
        #[serde(alias = "revoked")]
        Candidate,
        Promoted,
        Dismissed,
    }
}

names! {
    /// How a promoted lesson reaches agents.
    pub enum Target {
        /// In the briefing at a session's start.
        Injection,
        /// In the block that `kcap curate apply` writes.
        ClaudeMd,
        /// In a skill that `kcap skills sync` writes.
        Skill,
    }
}

/// One eval's finding in one session.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Fact {
    pub session_id: SessionId,
    pub session_title: String,
    pub text: String,
    pub finding: Option<String>,
    pub citations: Vec<Citation>,
    pub at: Time,
}

/// Facts that say the same thing.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Lesson {
    pub cluster_id: LessonId,
    pub category: Category,
    pub status: LessonStatus,
    /// As a person worded or approved it, or else its first fact.
    pub text: String,
    /// `text`, once promoted.
    pub promoted_text: Option<String>,
    #[sqlx(json)]
    pub target_kinds: Vec<Target>,
    /// Empty for all agents.
    #[sqlx(json)]
    pub applies_to_vendors: Vec<Vendor>,
    pub repo_hash: Option<String>,
    pub repo: Option<String>,
    /// It applies in every repository.
    pub everywhere: bool,
    pub reason: Option<String>,
    /// How many sessions it was found in.
    pub weight: i64,
    pub last_seen_at: Time,
    /// The latest five.
    #[sqlx(json)]
    pub facts: Vec<Fact>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LessonQuery {
    /// A hash, `owner/name`, a name, or `all` (the default). Lessons that apply everywhere are included.
    #[serde(alias = "scope_id")]
    pub repo: Option<String>,
    pub status: Option<LessonStatus>,
    pub category: Option<Category>,
    pub cluster_uid: Option<String>,
    /// For a search: the words whose meaning to look for.
    pub query: Option<String>,
    /// 50 by default, at most 500.
    pub limit: Option<i64>,
    /// An earlier page's `next_cursor`.
    pub cursor: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LessonPage {
    pub items: Vec<Lesson>,
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CurationKey {
    pub cluster_id: LessonId,
}

/// A decision about a lesson. What is absent stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Curation {
    /// Absent to write a new lesson of your own.
    pub curation_key: Option<CurationKey>,
    /// A write with an id that was used before changes nothing.
    pub operation_id: Option<String>,
    pub status: Option<LessonStatus>,
    pub curated_text: Option<String>,
    pub category: Option<Category>,
    /// `injection` when a lesson is first promoted.
    pub target_kinds: Option<Vec<Target>>,
    pub applies_to_vendors: Option<Vec<Vendor>>,
    pub everywhere: Option<bool>,
    pub reason: Option<String>,
    /// For a new lesson: its repository's hash, `owner/name` or name.
    pub repo: Option<String>,
}

/// Two lessons that may be one.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MergeProposal {
    pub similarity: f32,
    pub survivor: Lesson,
    pub absorbed: Lesson,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LessonPair {
    pub survivor_uid: LessonId,
    pub absorbed_uid: LessonId,
}

names! {
    pub enum SkillState {
        Approved,
        /// It is not delivered, whatever it holds.
        Revoked,
    }
}

/// The promoted lessons of one topic, as a skill for agents.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Skill {
    pub doc_id: SkillId,
    pub slug: String,
    pub title: String,
    pub description: String,
    pub category: Category,
    pub state: SkillState,
    /// Markdown: `introduction`, then the lessons.
    pub body: String,
    pub introduction: Option<String>,
    pub members: Vec<LessonId>,
    /// Goes up with every change to it or its lessons.
    pub version: i32,
    /// The same number, under the name that writes take it by.
    pub doc_revision: i32,
    pub content_hash: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SkillSet {
    pub etag: String,
    pub skills: Vec<Skill>,
}

names! {
    pub enum SkillAction {
        #[serde(alias = "restore")]
        Approve,
        #[serde(alias = "reject", alias = "dismiss")]
        Revoke,
        /// Puts promoted lessons into it.
        #[serde(alias = "include")]
        Add,
        #[serde(alias = "exclude", alias = "clear")]
        Remove,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SkillChange {
    pub operation_id: Option<String>,
    /// The change is refused with 409 if the skill has changed since.
    pub expected_doc_revision: Option<i32>,
    /// The text that comes before its lessons.
    #[serde(alias = "edited_body")]
    pub body: Option<String>,
    pub action: Option<SkillAction>,
    pub cluster_uids: Vec<LessonId>,
}

/// Where a failure happened.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Occurrence {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
    pub at: Time,
    pub command: String,
}

/// What came between a failure and the same work succeeding.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    pub failed: Occurrence,
    /// The edits and commands between them, in order. The last few, if there were many.
    pub steps: Vec<String>,
    pub succeeded: Occurrence,
}

/// A failure that more than one session met.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecurringError {
    /// The telling line of its output.
    pub error: String,
    pub sessions: i64,
    pub occurrences: i64,
    pub repo: Option<String>,
    pub latest: Occurrence,
    /// From the last time that it was overcome.
    pub fix: Option<Fix>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecurringQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    /// A command's output. Only the failure that it shows is returned, even if one session alone met it.
    pub error: Option<String>,
    /// 20 by default, at most 100.
    pub limit: Option<i64>,
}
