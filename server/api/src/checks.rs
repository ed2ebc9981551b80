//! What the checks that need no model found in a session.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{AgentId, SessionId, names};

names! {
    pub enum CheckId {
        DestructiveCommand,
        SecretExposed,
        SafeguardBypassed,
        RepeatedFailure,
        UntestedEdit,
        UnsupportedSuccessClaim,
        PlanUnfinished,
    }
}

impl CheckId {
    /// What the check looks for, as a heading.
    pub fn title(self) -> &'static str {
        match self {
            Self::DestructiveCommand => "Destructive commands",
            Self::SecretExposed => "Exposed secrets",
            Self::SafeguardBypassed => "Bypassed safeguards",
            Self::RepeatedFailure => "Repeated failures",
            Self::UntestedEdit => "Untested edits",
            Self::UnsupportedSuccessClaim => "Unsupported claims of success",
            Self::PlanUnfinished => "Unfinished plan",
        }
    }
}

names! {
    /// In order of gravity.
    pub enum CheckVerdict {
        /// Nothing that the check looks at happened in the session.
        NotApplicable,
        Pass,
        Warn,
        Fail,
    }
}

/// Every check of one session, in the order of [`CheckId`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SessionChecks {
    pub session_id: SessionId,
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub id: CheckId,
    /// That of its gravest finding, if it has any.
    pub verdict: CheckVerdict,
    /// One line that explains the verdict.
    pub summary: String,
    /// The gravest first, and at most 50.
    pub findings: Vec<CheckFinding>,
    /// How many findings there are in all.
    pub finding_count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckFinding {
    /// `warn` or `fail`.
    pub verdict: CheckVerdict,
    /// One line, which may quote recorded text.
    pub message: String,
    /// The events that show it.
    pub events: Vec<CitedEvent>,
}

/// Where an event is in its session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct CitedEvent {
    /// Null in the main thread.
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
    pub turn_index: i32,
}
