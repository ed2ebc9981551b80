//! Events, and the turns that they form.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, SessionId, Spend, Time, names};

names! {
    pub enum EventKind {
        /// What a person typed to the model.
        UserMessage,
        /// A slash command or a `!command` that a person typed to the agent.
        UserCommand,
        /// The work that a subagent was given.
        Task,
        AssistantMessage,
        Thinking,
        ToolInvocation,
        ToolResult,
        /// The context was replaced by a summary.
        Compaction,
        /// A person stopped the turn.
        Interrupt,
        /// The model's service or the agent failed, or a record was too long to keep.
        Error,
        /// Text that the agent, not a person, gave the model or showed: hook context, a notification, a command's output.
        Notice,
    }
}

impl EventKind {
    /// Whether a person or a model wrote this as language, as opposed to tool traffic.
    #[inline]
    pub fn is_prose(self) -> bool {
        matches!(self, Self::UserMessage | Self::Task | Self::AssistantMessage | Self::Thinking | Self::Compaction)
    }
}

names! {
    /// What a tool does, whatever its agent calls it.
    pub enum Action {
        Shell,
        Read,
        Edit,
        Search,
        Web,
        Subagent,
        Mcp,
        /// Keeps the agent's task list or plan.
        Plan,
        /// Asks the user something.
        Ask,
        Other,
    }
}

names! {
    pub enum EditKind {
        /// The whole file was written.
        Write,
        Edit,
        Delete,
    }
}

/// A change that a tool call asked for in one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileEdit {
    pub path: String,
    pub kind: EditKind,
    pub hunks: Vec<Hunk>,
}

impl FileEdit {
    /// How many lines it adds and removes. A line that a hunk only repeats as context is neither.
    pub fn line_counts(&self) -> (i32, i32) {
        let (mut added, mut removed) = (0, 0);
        for hunk in &self.hunks {
            let mut surplus = std::collections::HashMap::<&str, i32>::new();
            hunk.new.lines().for_each(|line| *surplus.entry(line).or_default() += 1);
            hunk.old.lines().for_each(|line| *surplus.entry(line).or_default() -= 1);
            added += surplus.values().map(|count| count.max(&0)).sum::<i32>();
            removed -= surplus.values().map(|count| count.min(&0)).sum::<i32>();
        }
        (added, removed)
    }
}

/// Text, and what replaced it.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, ToSchema)]
pub struct Hunk {
    pub old: String,
    pub new: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub media_type: String,
    /// Base64.
    pub data: String,
}

/// One thing that happened in a thread.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Counts from 0 in each thread.
    pub index: i32,
    /// Null in the main thread.
    pub agent_id: Option<AgentId>,
    /// Counts from 0 in each thread.
    pub turn_index: i32,
    pub kind: EventKind,
    pub timestamp: Time,
    /// For a tool invocation, the text in its input.
    pub text: String,
    /// On an invocation and on its result.
    pub tool: Option<String>,
    /// True for a failed result, a non-zero exit or a denial, and for an event of kind `error`.
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// An invocation's command, path or query, on one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// An invocation's input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// On an invocation, once its result has arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// On a result, the index of its invocation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invocation_index: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<FileEdit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Set where `text` was cut to the length asked for: its whole length in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_length: Option<usize>,
}

impl Event {
    /// The first event of a main thread, with nothing but its text.
    pub fn bare(kind: EventKind, timestamp: Time, text: String) -> Self {
        Self {
            index: 0,
            agent_id: None,
            turn_index: 0,
            kind,
            timestamp,
            text,
            tool: None,
            is_error: false,
            action: None,
            target: None,
            arguments: None,
            outcome: None,
            invocation_index: None,
            edits: Vec::new(),
            images: Vec::new(),
            full_length: None,
        }
    }
}

/// How a tool call ended.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub result_index: i32,
    pub is_error: bool,
    pub duration_ms: i64,
}

/// Which part of a thread to read. Without a position, its start.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TranscriptQuery {
    /// A subagent's thread instead of the main one.
    pub agent_id: Option<AgentId>,
    /// The index to start at. Negative counts from the end.
    pub offset: Option<i32>,
    /// 50 by default, at most 1,000.
    pub limit: Option<i32>,
    /// The index to read around, instead of `offset` and `limit`.
    pub around_event: Option<i32>,
    /// 5 by default.
    pub before: Option<i32>,
    /// 15 by default.
    pub after: Option<i32>,
    /// True by default.
    pub include_thinking: Option<bool>,
    /// Cuts each event's text to this many bytes, and leaves out images and the arguments and edits of what was cut.
    pub max_bytes: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Transcript {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub events: Vec<Event>,
    /// One more than the thread's last index.
    pub total: i32,
    /// Null at the thread's end.
    pub next_offset: Option<i32>,
}

/// A prompt in the main thread and everything up to the next one. Its subagents' work is included.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub turn_index: i32,
    /// The start of the prompt, on one line.
    pub user_prompt: String,
    /// A model's summary, if one was written.
    pub prose: Option<String>,
    /// The start of the last reply, on one line.
    pub last_reply: Option<String>,
    pub tools: Vec<ToolCount>,
    /// The files that it changed.
    pub files: Vec<String>,
    pub error_count: i64,
    pub compacted: bool,
    pub total_tokens: i64,
    /// The largest context that the main thread sent.
    pub context_tokens: i64,
    pub spend: Spend,
    /// Time that the main thread spent in tool calls.
    pub tool_ms: i64,
    pub first_event_index: i32,
    pub last_event_index: i32,
    pub first_event_at: Time,
    pub last_event_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ToolCount {
    pub name: String,
    pub count: i64,
}

/// Every event of a turn: the main thread's, then those of the subagents that it started.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TurnTrace {
    pub turn_index: i32,
    pub trace: Vec<TraceEntry>,
}

/// An event as part of a turn. A result's text is its `output`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TraceEntry {
    pub index: i32,
    pub kind: EventKind,
    pub timestamp: Time,
    pub agent_id: Option<AgentId>,
    pub agent_type: Option<String>,
    pub text: Option<String>,
    pub tool: Option<String>,
    pub target: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// A result's text.
    pub output: Option<String>,
    pub is_error: bool,
}

/// A failed tool call, or a failure of the agent itself.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ToolError {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    /// The event's index.
    pub event_number: i32,
    pub turn_index: i32,
    pub tool_name: Option<String>,
    /// The command or path of the call that failed.
    pub target: Option<String>,
    /// The output; of a long one, its start and its end.
    pub error: String,
    pub timestamp: Time,
}
