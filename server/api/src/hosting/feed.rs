//! What a hosted agent has said and done, as numbered items.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Ask, Hosted, HostedState};
use crate::{Action, FileEdit, MessageId, Time, names};

/// All that is known of a tool call. A later item with the same id replaces it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub id: String,
    /// The tool's name where the agent gives it, else its kind.
    pub tool: String,
    pub title: String,
    pub action: Action,
    /// Its command, path or address.
    pub target: Option<String>,
    pub status: ToolStatus,
    #[schema(value_type = Option<Object>)]
    pub input: Option<Value>,
    pub edits: Vec<FileEdit>,
    /// Empty while it runs. In a permission, what the agent says about the call.
    pub output: String,
}

names! {
    pub enum ToolStatus {
        Running,
        Done,
        Failed,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub text: String,
    /// `pending`, `in_progress` or `completed`.
    pub status: String,
}

names! {
    pub enum Answerer {
        User,
        /// The approval policy.
        Policy,
        /// The agent is read-only.
        Role,
        /// The turn or the agent ended first.
        Nobody,
    }
}

names! {
    pub enum TurnEnd {
        Completed,
        Cancelled,
        /// The model refused, or reached a limit of tokens or requests.
        Cut,
        /// The agent reported an error, or died.
        Failed,
        /// The server stopped.
        Interrupted,
    }
}

/// What a turn used, where the agent says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TurnUsage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    /// A process took up the session.
    Started {
        cwd: String,
        resumed: bool,
    },
    /// A message was given to the agent, which starts a turn.
    Prompt {
        message_id: MessageId,
        text: String,
    },
    Reply {
        text: String,
    },
    Thought {
        text: String,
    },
    Tool {
        call: Box<ToolCall>,
    },
    /// The agent's whole task list.
    Plan {
        steps: Vec<Step>,
    },
    Title {
        text: String,
    },
    Asked {
        ask: Ask,
    },
    /// `text` is the option's name, or the values given, or why it was refused.
    Answered {
        ask_id: i32,
        by: Answerer,
        accepted: bool,
        text: String,
    },
    /// From kcap, not from the agent.
    Notice {
        text: String,
    },
    TurnEnded {
        message_id: MessageId,
        end: TurnEnd,
        reason: Option<String>,
        model: Option<String>,
        usage: Option<TurnUsage>,
    },
    /// The process is gone.
    Closed {
        state: HostedState,
        reason: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FeedItem {
    /// Counts from 0.
    pub seq: i32,
    pub at: Time,
    #[serde(flatten)]
    pub entry: Entry,
}

/// A feed's item as the archive holds it. The field's name marks it off from the agent's own records.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostedRecord {
    pub kcap_hosted: FeedItem,
}

/// The whole text so far of a reply or a thought that is being streamed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub thought: bool,
    pub text: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FeedQuery {
    /// The first item wanted: 0 by default, and the last page's `next` to read on. Negative counts from the end.
    pub from: Option<i32>,
}

/// Part of a feed, and how things stand. Each frame of the live feed is one of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Feed {
    pub hosted: Hosted,
    pub items: Vec<FeedItem>,
    pub next: i32,
    /// Whether more items are there already.
    pub more: bool,
    /// It follows the last item, and replaces any earlier draft.
    pub draft: Option<Draft>,
}
