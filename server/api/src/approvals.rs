//! What an approval policy decided about a session's tool calls.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Action, SessionId, Time, checks::CitedEvent, names};

names! {
    /// In order of strength: of several rules that match, the strongest counts.
    pub enum Ruling {
        /// Left to the agent.
        Pass,
        Allow,
        Ask,
        Deny,
    }
}

names! {
    pub enum Decider {
        /// A rule in the user's own file.
        User,
        /// A rule in the repository's file.
        Repo,
        /// The model judge.
        Judge,
    }
}

/// A decision on one tool call. A rule's decision holds none of the call's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub outcome: Ruling,
    pub by: Decider,
    /// The rule's place in its file, from 1.
    pub rule: Option<usize>,
    pub reason: Option<String>,
    pub tool: String,
    pub action: Action,
    /// The agent's id for the call, where its hook gives one.
    pub call_id: Option<String>,
    /// False where the agent has no way to do as decided, as when Codex is told to ask.
    pub enforced: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecordedDecision {
    pub at: Time,
    #[serde(flatten)]
    pub decision: Decision,
    /// The invocation, once it is recorded.
    pub event: Option<CitedEvent>,
    /// The start of its command, path or address.
    pub target: Option<String>,
}

/// A session's decisions, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SessionDecisions {
    pub session_id: SessionId,
    pub decisions: Vec<RecordedDecision>,
}

/// A call that no rule decided, put to the model judge.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Consultation {
    /// The guidance in the policies' `judge` sections.
    pub prompt: String,
    pub tool: String,
    pub action: Action,
    /// The call's whole input, as JSON text.
    pub input: String,
    /// False where the judge may only deny or ask.
    pub may_allow: bool,
    /// After this long the answer is `pass`. At most 10,000.
    pub timeout_ms: u64,
}

/// A draft policy, and the history to try it on.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReplayRequest {
    pub policies: Vec<Draft>,
    /// Which sessions, as for the session list.
    pub repo: Option<String>,
    /// One session, instead of a repository's.
    pub session_id: Option<String>,
    /// How many of the latest sessions to go through.
    pub sessions: u32,
    /// The folder that `~` stands for in a path pattern.
    pub home: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub by: Decider,
    /// What to call it.
    pub file: String,
    pub yaml: String,
}

/// What a policy would have done to recorded tool calls.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Replay {
    pub sessions: usize,
    pub calls: usize,
    pub allow: usize,
    pub ask: usize,
    pub deny: usize,
    pub pass: usize,
    /// Every rule, in its file's order.
    pub rules: Vec<ReplayedRule>,
    /// The commonest plain commands that no rule decided, by their first words.
    pub undecided: Vec<Undecided>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReplayedRule {
    pub file: String,
    pub rule: usize,
    pub outcome: Ruling,
    /// What it matches, in words.
    pub matches: String,
    /// How many calls it decided.
    pub calls: usize,
    /// A few different ones.
    pub examples: Vec<ReplayedCall>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReplayedCall {
    pub session_id: SessionId,
    pub event: CitedEvent,
    pub target: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Undecided {
    pub command: String,
    pub calls: usize,
}
