//! What an agent is told when its session starts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SessionId, Vendor, names};

names! {
    /// Why the agent's context begins here.
    pub enum Start {
        /// A new conversation.
        Fresh,
        /// A copy of another conversation under a new id. It holds that one's briefing.
        Fork,
        /// The conversation was just replaced by a summary.
        Compact,
    }
}

names! {
    /// A part of the briefing that its user can turn off.
    pub enum Topic {
        SessionId,
        OpenPlan,
        PlansNudge,
        MemoryIndex,
        Guidelines,
        WorkItems,
        NextWork,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BriefingRequest {
    /// It is usually not stored yet.
    pub session_id: SessionId,
    pub vendor: Vendor,
    pub start: Start,
    pub repo_hash: Option<String>,
    /// Tells this machine's memories from those of others.
    pub machine: Option<String>,
    /// What the user has not turned off, and the agent has the tools for.
    pub topics: Vec<Topic>,
}

impl BriefingRequest {
    /// Whether a new conversation is to be told about `topic`.
    pub fn introduces(&self, topic: Topic) -> bool {
        self.start == Start::Fresh && self.topics.contains(&topic)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Briefing {
    /// Markdown; empty when there is nothing to say.
    pub text: String,
}
