//! From code to the turns that wrote it: lines, commits, branches and pull requests.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, Repo, SessionId, Spend, Time, Vendor, names};

/// Files as a checkout holds them, with what git knows of their lines. None of it is stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct WhyQuestion {
    /// The repository's hash.
    pub repo: Option<String>,
    /// The top of the working tree.
    pub root: String,
    pub files: Vec<FileQuestion>,
    /// The commit that is asked about, if one is.
    pub commit: Option<String>,
    /// How many of the best origins get their reasoning and failed attempts.
    #[serde(default)]
    pub explain: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct FileQuestion {
    /// From the top of the working tree.
    pub path: String,
    pub text: String,
    pub asked: Vec<Lines>,
    pub history: Vec<Blamed>,
    /// The names that git says it had.
    pub former_paths: Vec<String>,
    /// The `recorded_path` of each [`Lead`] whose text has left that file.
    pub moved_from: Vec<String>,
    /// Passages of its earlier versions.
    pub earlier: Vec<String>,
}

/// Counted from 1, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lines {
    pub first: usize,
    pub last: usize,
}

impl Lines {
    /// Their places, counted from 0, in a file of `length` lines.
    pub fn within(self, length: usize) -> std::ops::Range<usize> {
        let end = self.last.min(length);
        self.first.saturating_sub(1).min(end)..end
    }
}

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last { write!(f, "{}", self.first) } else { write!(f, "{}-{}", self.first, self.last) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Blamed {
    pub lines: Lines,
    /// Null for lines that are not committed.
    pub commit: Option<Commit>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub sha: String,
    pub authored_at: Time,
    pub committed_at: Time,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// Best first. A line that no recorded agent wrote is in none of them.
    pub origins: Vec<Origin>,
    pub lines_asked: usize,
    pub lines_explained: usize,
    /// Where an agent made the commit that was asked about.
    pub committed_by: Option<CommitLink>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leads: Vec<Lead>,
    /// Changed files that were too large, or too many, to look at.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

/// An unexplained line was once edited in another file. Only the checkout can tell whether it moved or was copied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lead {
    /// The index of the file in the question.
    pub file: usize,
    pub line: String,
    pub recorded_path: String,
    /// The other file, from the top of the working tree, if it is in this repository.
    pub path: Option<String>,
}

names! {
    pub enum Confidence {
        /// A single line matches, away from the rest of its edit.
        Low,
        /// A short edit, or a small part of one, matches.
        Medium,
        /// A passage matches that is too long to be a coincidence.
        High,
    }
}

/// An event, and the turn of the main thread that it belongs to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Place {
    pub session_id: SessionId,
    pub turn_index: i32,
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
}

impl Place {
    /// Its path in the dashboard.
    pub fn path(&self) -> String {
        let agent = self.agent_id.as_ref().map(|agent| format!("agent={agent}&")).unwrap_or_default();
        format!("/sessions/{}?{agent}event={}", self.session_id, self.event_index)
    }
}

/// A turn that wrote some of the lines. Its place is the edit that wrote most of them.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    #[serde(flatten)]
    pub place: Place,
    pub vendor: Vendor,
    pub title: String,
    pub timestamp: Time,
    pub tool: Option<String>,
    /// The best among its lines.
    pub confidence: Confidence,
    /// What the confidence rests on.
    pub evidence: String,
    pub line_count: usize,
    pub lines: Vec<Written>,
    pub prompt: Option<String>,
    /// What the subagent that made the edit was told.
    pub task: Option<String>,
    /// What the agent thought and said last before the edit.
    pub reasoning: Vec<String>,
    pub failed_attempts: Vec<FailedAttempt>,
    /// How the agent ended the turn.
    pub reply: Option<String>,
    /// In the dashboard. The server gives a path, and `kcap why` a whole address.
    pub url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Written {
    pub path: String,
    #[serde(flatten)]
    pub lines: Lines,
    pub confidence: Confidence,
    /// Null while they are not committed.
    pub commit: Option<String>,
}

/// A call that failed earlier in the turn.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FailedAttempt {
    pub event_index: i32,
    pub tool: Option<String>,
    pub target: Option<String>,
    pub error: String,
}

/// A commit that an agent made, as git reported it then. A rebase gives it another hash.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct CommitLink {
    pub sha: String,
    pub branch: Option<String>,
    pub subject: String,
    pub at: Time,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub place: Place,
}

names! {
    pub enum PullState {
        Open,
        Merged,
        Closed,
    }
}

/// A pull request, or GitLab's merge request.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct PullRequest {
    pub number: i32,
    pub url: Option<String>,
    pub title: Option<String>,
    /// The branch that holds its changes.
    pub branch: Option<String>,
    /// The branch that it is to be merged into.
    pub base: Option<String>,
    pub state: Option<PullState>,
    pub closed_at: Option<Time>,
}

/// Reads `owner/name#12`, or the address of a pull or merge request on any host.
pub fn pull_request_named(text: &str) -> Option<(Repo, i32)> {
    let (repo, number) = match text.strip_prefix("https://").or_else(|| text.strip_prefix("http://")) {
        Some(address) => {
            let (_host, path) = address.split_once('/')?;
            let (repo, rest) = ["/-/merge_requests/", "/pull/"].iter().find_map(|mark| path.rsplit_once(mark))?;
            (repo, rest.split(['/', '?', '#']).next()?)
        }
        None => text.split_once(['#', '!'])?,
    };
    let (owner, name) = repo.rsplit_once('/').filter(|(owner, name)| !owner.is_empty() && !name.is_empty())?;
    Some((Repo::new(owner, name), number.parse().ok().filter(|number| *number > 0)?))
}

/// A branch or a pull request, with the cost of the turns that worked on it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Costed<T> {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub item: T,
    pub session_count: i64,
    pub turn_count: i64,
    pub last_activity_at: Time,
    #[sqlx(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Branch {
    pub branch: String,
}

/// What recorded sessions did in one repository, latest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RepoWork {
    pub pull_requests: Vec<Costed<PullRequest>>,
    pub branches: Vec<Costed<Branch>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SessionLinks {
    pub commits: Vec<CommitLink>,
    pub branches: Vec<String>,
    pub pull_requests: Vec<PullRequest>,
}

names! {
    /// What is under review, as its routes spell it.
    pub enum Subject {
        Pulls,
        Branches,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReviewQuery {
    /// Further turns that wrote its lines, as `SESSION/TURN`, with commas between.
    pub turns: Option<String>,
}

/// What the turns behind a pull request or a branch say about it. No model is involved.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub pull_request: Option<PullRequest>,
    pub branch: Option<String>,
    pub spend: Spend,
    pub sessions: Vec<ReviewedSession>,
    pub commits: Vec<CommitLink>,
    /// The prompts that led to edits.
    pub intent: Vec<Cited>,
    /// Sentences in which the agent weighed something.
    pub decisions: Vec<Cited>,
    /// The last run of each test command.
    pub tests: Vec<TestRun>,
    pub risks: Vec<Cited>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReviewedSession {
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub title: String,
    pub started_at: Time,
    /// Its turns that belong to the review, and their cost.
    pub turns: Vec<i32>,
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Cited {
    pub text: String,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TestRun {
    pub command: String,
    /// By its exit status.
    pub passed: bool,
    pub runs: usize,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReviewedFile {
    pub path: String,
    pub edits: usize,
    pub lines_added: i32,
    pub lines_removed: i32,
    pub sessions: Vec<SessionId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReviewSearch {
    pub query: String,
}
