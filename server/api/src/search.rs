//! Searching sessions.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, EventKind, Repo, SessionId, Time, Vendor, names};

names! {
    pub enum Mode {
        Keyword,
        Semantic,
        Hybrid,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Words, `"a phrase"`, `-excluded`, `prefix*`.
    #[serde(default)]
    pub q: String,
    /// `hybrid` by default.
    pub mode: Option<Mode>,
    /// Reads `q` as a regular expression.
    pub regex: Option<bool>,
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    pub vendor: Option<Vendor>,
    /// Sessions that called this model.
    pub model: Option<String>,
    pub branch: Option<String>,
    /// Events from this instant on.
    pub since: Option<Time>,
    /// Events before this instant.
    pub until: Option<Time>,
    pub kind: Option<EventKind>,
    /// Invocations and results of this tool.
    pub tool: Option<String>,
    /// Sessions that read or changed a path containing this.
    pub file: Option<String>,
    /// Only failures.
    pub failed: Option<bool>,
    /// Every hit within this session, in place of the best hit of each session.
    pub session_id: Option<SessionId>,
    /// Sessions like this one, in place of `q`.
    pub similar_to: Option<SessionId>,
    /// Leaves this session out.
    pub exclude_session: Option<SessionId>,
    /// Also counts the matching sessions by repository, agent, model, branch, event kind and tool.
    pub facets: Option<bool>,
    /// 10 by default, at most 1,000.
    pub limit: Option<usize>,
    pub offset: Option<usize>,
}

names! {
    pub enum HitKind {
        /// The words matched an event.
        Transcript,
        Title,
        /// Only the meaning matched.
        Semantic,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hit {
    pub session_id: SessionId,
    pub title: String,
    pub vendor: Vendor,
    pub repo: Option<Repo>,
    pub branch: Option<String>,
    pub cwd: Option<String>,
    pub agent_id: Option<AgentId>,
    pub hit_event_index: i32,
    /// The turn of the main thread.
    pub hit_turn_index: i32,
    pub hit_kind: HitKind,
    pub event_kind: EventKind,
    pub tool: Option<String>,
    pub is_error: bool,
    pub timestamp: Time,
    pub snippet: String,
    /// The matches in `snippet`, as byte offsets: start, and end.
    pub highlights: Vec<(usize, usize)>,
    /// How many events of the session matched by keyword.
    pub matches: u32,
    /// Comparable only within one answer.
    pub score: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FacetCount {
    pub value: String,
    /// Matching sessions.
    pub count: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Facets {
    pub repo: Vec<FacetCount>,
    pub vendor: Vec<FacetCount>,
    pub model: Vec<FacetCount>,
    pub branch: Vec<FacetCount>,
    pub kind: Vec<FacetCount>,
    pub tool: Vec<FacetCount>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SearchResults {
    /// Best first; within one session, in the order they happened.
    pub hits: Vec<Hit>,
    /// All hits, on every page.
    pub total: usize,
    pub next_offset: Option<usize>,
    /// The mode that answered.
    pub mode: Mode,
    /// Why the answer is less than was asked for: meaning is unavailable, or a scan was cut short.
    pub notice: Option<String>,
    pub facets: Option<Facets>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ContextQuery {
    pub q: String,
    /// The budget: 2,000 by default, from 100 to 100,000.
    pub tokens: Option<usize>,
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    pub vendor: Option<Vendor>,
    pub since: Option<Time>,
    pub exclude_session: Option<SessionId>,
}

/// Where a piece of packed context came from.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Citation {
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub turn_index: i32,
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PackedContext {
    /// Markdown. Each piece is quoted under a line that cites its session and turn.
    pub text: String,
    /// An estimate, never above the budget.
    pub tokens: usize,
    pub sources: Vec<Citation>,
    pub notice: Option<String>,
}
