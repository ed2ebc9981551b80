//! Reviews by a second agent, agents that agents start, and wake-ups.
//!
//! A [`Flow`] is one review. The agent that asks for it is its driver, and each [`Round`] is answered by a reviewer.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{FlowId, HostedId, SessionId, Time, Vendor, WakeupId, names};

/// The longest that one request waits for a round.
pub const LONGEST_WAIT_SECONDS: u64 = 210;
/// The folder of the reviewers' snapshots, under the installation's.
pub const SNAPSHOTS: &str = "data/reviews";
/// The variables that tell a reviewer's MCP server where to report, and with which token.
pub const REVIEW_URL: &str = "KCAP_REVIEW_URL";
pub const REVIEW_PASS: &str = "KCAP_REVIEW_PASS";

names! {
    /// What a reviewer sees besides its driver's message.
    #[derive(Default)]
    pub enum Workspace {
        /// The working tree and its diff, which must not be empty.
        Changes,
        /// The same, if the driver is in a git repository.
        #[default]
        Files,
        None,
    }
}

/// A kind of review.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Definition {
    pub id: String,
    pub description: String,
    /// For the driver: what to send, and when to stop.
    pub guide: String,
    /// For the reviewer.
    pub instructions: String,
    pub workspace: Workspace,
    /// The agents to prefer, in order.
    pub reviewers: Vec<Vendor>,
    pub rounds: usize,
    pub timeout_seconds: u64,
    /// The user's file, if there is one.
    pub file: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Catalog {
    pub definitions: Vec<Definition>,
    /// What is wrong with each file that cannot be used.
    pub problems: Vec<String>,
}

/// The agent that asks, as far as its flows server can tell.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Asker {
    pub folder: String,
    pub agent: Option<Vendor>,
    pub session_id: Option<SessionId>,
    /// From `KCAP_HOSTED_AGENT`.
    pub hosted: Option<HostedId>,
    /// The processes above the flows server, because some agents do not pass their environment on.
    pub ancestors: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFlow {
    pub asker: Asker,
    pub definition_id: String,
    pub title: Option<String>,
    /// The first round's message.
    pub context: String,
    /// A revision. The diff starts where it and `HEAD` parted, and without one at `HEAD`.
    pub base: Option<String>,
    /// The reviewer.
    pub vendor: Option<Vendor>,
    pub model: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRound {
    pub asker: Asker,
    pub message: String,
}

names! {
    pub enum FlowStatus {
        Running,
        /// The driver has findings to answer.
        Waiting,
        /// The last round was clean.
        Completed,
        /// The last round has no result. Another may follow.
        Failed,
        Closed,
    }
}

names! {
    pub enum Outcome {
        Running,
        Findings,
        Clean,
        /// The reviewer ended its turn without reporting.
        NoResult,
        TimedOut,
        /// The reviewer did not start, or died.
        Failed,
        /// The flow was closed.
        Cancelled,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Flow {
    pub flow_run_id: FlowId,
    pub definition_id: String,
    pub title: String,
    pub folder: String,
    pub workspace: Workspace,
    /// The commit that the diff starts at.
    pub base: Option<String>,
    pub driver: Option<Vendor>,
    /// The driver's, if it is recorded.
    pub session_id: Option<SessionId>,
    pub reviewer: Vendor,
    pub model: Option<String>,
    pub status: FlowStatus,
    pub created_at: Time,
    /// Oldest first.
    #[sqlx(skip)]
    pub rounds: Vec<Round>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Round {
    /// Counts from 1.
    pub number: i32,
    pub message: String,
    pub changed_files: i32,
    /// The first paths that the snapshot lacks: very large files, and other repositories.
    pub left_out: Vec<String>,
    pub outcome: Outcome,
    /// The reviewer's Markdown, or why there is no result.
    pub report: Option<String>,
    /// The reviewer, once it has started.
    pub agent: Option<HostedId>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FlowQuery {
    /// Only those that were started in the working tree around this folder.
    pub folder: Option<String>,
    /// Leaves out closed ones.
    #[serde(default)]
    pub open: bool,
    /// 50 by default.
    pub limit: Option<u16>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// How long to wait for a running round, up to 210.
    #[serde(default)]
    pub wait_seconds: u64,
}

names! {
    pub enum ResultKind {
        Findings,
        Clean,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewResult {
    pub kind: ResultKind,
    pub findings: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub asker: Asker,
    /// By default, the asker's folder.
    pub cwd: Option<String>,
    pub prompt: String,
    pub title: Option<String>,
    /// By default, the asker's own kind.
    pub vendor: Option<Vendor>,
    pub model: Option<String>,
    /// By default, wherever `cwd` is in a git repository.
    pub worktree: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StartedAgent {
    pub agent_id: HostedId,
    pub vendor: Vendor,
    pub session_id: SessionId,
    pub cwd: String,
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StartOptions {
    /// Why no agent can start, if hosting is off.
    pub off: Option<String>,
    pub installed: Vec<Vendor>,
    pub free_slots: usize,
}

names! {
    pub enum WakeupState {
        Pending,
        Delivered,
        Cancelled,
        /// Its agent could not be given it.
        Dropped,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Wakeup {
    pub wakeup_id: WakeupId,
    pub agent: HostedId,
    pub prompt: String,
    pub due_at: Time,
    pub state: WakeupState,
    /// Why it was dropped.
    pub reason: Option<String>,
}

/// It has one of `delay_minutes` and `at`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWakeup {
    pub asker: Asker,
    pub prompt: String,
    pub delay_minutes: Option<i64>,
    pub at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Switch {
    pub on: bool,
}
