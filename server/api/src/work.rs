//! Work that outlives a session: work items, loose ends, what to do next, and handoffs.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Session, SessionId, Spend, Time, Vendor, names};

names! {
    /// How a session came to be attached to a work item.
    pub enum LinkSource {
        Declared,
        Branch,
        PullRequest,
        Continued,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct WorkItem {
    pub work_item_id: String,
    /// Its title, else its first key.
    pub label: String,
    /// `ABC-12`, `owner/repo#12` for an issue, or `owner/repo!12` for a pull request.
    pub keys: Vec<String>,
    pub is_done: bool,
    pub session_count: i64,
    pub last_activity_at: Option<Time>,
    /// Of its own sessions, each in full.
    #[sqlx(flatten)]
    pub spend: Spend,
}

/// One of a session's work items.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Attachment {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub item: WorkItem,
    pub source: LinkSource,
    /// The one that the session declared last, else the first that it was found to work on.
    pub is_primary: bool,
}

/// A work item with all that is around it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Topology {
    #[serde(flatten)]
    pub item: WorkItem,
    pub parent: Option<WorkItem>,
    pub parts: Vec<WorkItem>,
    pub blocks: Vec<WorkItem>,
    pub blocked_by: Vec<WorkItem>,
    /// The latest first.
    pub sessions: Vec<Session>,
    /// Of its sessions and those of its parts at any depth, each counted once.
    pub spend_with_parts: Spend,
    pub loose_ends: Vec<LooseEnd>,
}

names! {
    pub enum Openness {
        Open,
        Closed,
        All,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WorkQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    #[serde(alias = "repo_hash")]
    pub repo: Option<String>,
    /// `open` by default.
    pub status: Option<Openness>,
    /// Only those of this session.
    pub session_id: Option<SessionId>,
    /// Only the loose ends that this session has claimed.
    pub claimed_session_id: Option<SessionId>,
    /// 20 by default, at most 200.
    pub limit: Option<i64>,
    /// An earlier page's `next_offset`.
    pub offset: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkPage<T> {
    /// The latest first.
    pub items: Vec<T>,
    pub next_offset: Option<i64>,
}

/// Names a work item in exactly one way.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ItemDeclaration {
    pub session_id: SessionId,
    /// `ABC-12`, `#12`, `owner/repo#12`, or the URL of an issue or a pull request.
    pub issue_key: Option<String>,
    pub pr_number: Option<u32>,
    pub work_item_id: Option<String>,
    pub new_title: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Breakdown {
    pub part_ids: Vec<String>,
}

names! {
    pub enum RelationKind {
        Blocks,
        BlockedBy,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Relation {
    pub to_id: String,
    pub relation_kind: RelationKind,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Merge {
    /// The item that stays.
    pub target_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Detachment {
    pub session_id: SessionId,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Incomplete {
    pub session_id: SessionId,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Completion {
    pub is_done: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct LooseEnd {
    pub loose_end_id: String,
    pub text: String,
    /// The issue that it is about.
    pub subject: Option<String>,
    pub work_item_id: Option<String>,
    /// The session that declared it last, and when.
    pub session_id: SessionId,
    pub declared_at: Time,
    pub closed_at: Option<Time>,
    pub claimed_by: Option<SessionId>,
    pub claim_id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LooseEndDeclaration {
    pub session_id: SessionId,
    pub text: String,
    /// An issue, in any form that `issue_key` takes.
    pub subject: Option<String>,
    /// By default its subject's item, else the session's primary one.
    pub work_item_id: Option<String>,
    /// Files it under no work item.
    #[serde(default)]
    pub standalone: bool,
}

names! {
    pub enum LooseEndStep {
        Claim,
        Release,
        Close,
        Reopen,
    }
}

/// Names a loose end by its id, or by that of its claim.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct LooseEndChange {
    pub loose_end_id: Option<String>,
    pub claim_id: Option<String>,
    /// The session that acts. An owner's token without one may release or close any claim.
    pub session_id: Option<SessionId>,
}

names! {
    pub enum NextKind {
        WaitingSession,
        LooseEnd,
        Plan,
        WorkItem,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    /// `session:`, `loose_end:`, `plan:` or `work_item:`, and its id.
    pub target_key: String,
    pub kind: NextKind,
    pub title: String,
    /// Why it is suggested, in kcap's words.
    pub because: String,
    /// One recorded line: the last prompt, the next task, the subject or the reason given.
    pub evidence: Option<String>,
    /// The label of an open work item that blocks it.
    pub blocked_by: Option<String>,
    pub session_id: SessionId,
    pub vendor: Vendor,
    /// Its repository, else its folder.
    pub project: Option<String>,
    pub since: Time,
    pub dismissed_at: Option<Time>,
    pub dismissal_reason: Option<String>,
}

impl Suggestion {
    /// The id of the session, loose end, plan or work item.
    pub fn target_id(&self) -> &str {
        self.target_key.split_once(':').map_or("", |(_, id)| id)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NextQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    #[serde(alias = "repo_hash")]
    pub repo: Option<String>,
    /// 5 by default, at most 200.
    pub limit: Option<i64>,
    /// Lists what was dismissed instead, the latest first.
    #[serde(default)]
    pub dismissed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NextWork {
    pub items: Vec<Suggestion>,
    pub total: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Dismissal {
    pub target_key: String,
    pub reason: Option<String>,
    /// Whose list to answer with.
    #[serde(alias = "repo_hash")]
    pub repo: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Continuation {
    /// The session that takes over.
    pub current_session_id: SessionId,
    /// Even if the other may still be running.
    #[serde(default)]
    pub force: bool,
}

/// What a session took over.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Takeover {
    pub previous_session_id: SessionId,
    pub session_id: SessionId,
    pub plan_ids: Vec<String>,
    pub work_items: Vec<WorkItem>,
    /// With their new claims.
    pub loose_ends: Vec<LooseEnd>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HandoffRequest {
    /// Even if the session is in the middle of a turn.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Handoff {
    /// The first session whose first prompt is this takes the work over.
    pub brief: String,
}

/// The sessions that one was forked from or continues, and those that continue it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Chain {
    /// Oldest first, at any distance.
    pub earlier: Vec<Session>,
    /// Oldest first, at any distance.
    pub later: Vec<Session>,
}
