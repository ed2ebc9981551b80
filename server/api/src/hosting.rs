//! Agents that the server runs, and what is said to and by them.
//!
//! A [`Hosted`] agent has one session and one feed of numbered [`FeedItem`]s. Text that is still being streamed is a
//! [`Draft`], which has no number: it becomes an item when it is whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::{Action, FileEdit, HostedId, MessageId, SessionId, Time, Vendor, names};

/// The longest message, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// Environment variables. The server holds them in memory only.
pub type Environment = BTreeMap<String, String>;

/// Whether agents can be started, and which.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hosting {
    /// Why hosting is off, and how to switch it on. Null while it is on.
    pub off: Option<String>,
    pub max_live: usize,
    pub live: usize,
    pub agents: Vec<Launchable>,
}

/// An agent whose launch command kcap knows.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Launchable {
    pub agent: Vendor,
    pub name: String,
    /// Whether its program is on the PATH of the user's login shell.
    pub installed: bool,
    /// The command that installs it.
    pub install: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    /// Made up if null. Starting an id that exists returns that agent.
    pub id: Option<HostedId>,
    /// One of [`Hosting::agents`], or `acp` with a `command`.
    pub agent: String,
    /// A program and its arguments, in place of the agent's usual ones.
    pub command: Vec<String>,
    /// An absolute path, or one that starts with `~/`.
    pub cwd: String,
    /// Gives the agent a git worktree and a branch of its own.
    pub worktree: bool,
    /// The first message.
    pub prompt: Option<String>,
    /// Values for the agent's [`Setting`]s, by id, such as `model` or `mode`.
    pub settings: BTreeMap<String, String>,
    /// The agent's whole environment. Without it, that of the user's login shell.
    pub environment: Option<Environment>,
}

names! {
    pub enum HostedState {
        /// Its process is starting or resuming.
        Starting,
        Working,
        /// It waits for a permission or an answer.
        Waiting,
        Idle,
        /// It has no process now, and the next message resumes it.
        Released,
        /// Its user stopped it. It takes no messages until it is resumed.
        Stopped,
        /// It died or was cut off. The next message resumes it, if it can be resumed.
        Failed,
        /// The server stopped, and this agent cannot resume a session.
        Interrupted,
    }
}

impl HostedState {
    /// Whether it has a process.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Starting | Self::Working | Self::Waiting | Self::Idle)
    }
}

names! {
    #[derive(Default)]
    pub enum Role {
        #[default]
        Worker,
        /// Is refused every write, and every command that is not plainly a read. It asks its user nothing.
        ReadOnly,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hosted {
    pub id: HostedId,
    pub agent: Vendor,
    pub session_id: SessionId,
    /// False in a folder that is not recorded, and once the session is deleted. The feed is then in memory only.
    pub recorded: bool,
    /// The recorded session's title.
    pub title: Option<String>,
    /// Where the agent works: inside its worktree, if it has one.
    pub cwd: String,
    pub worktree: Option<Worktree>,
    pub role: Role,
    pub state: HostedState,
    /// Why it or its last turn failed or was interrupted, and what to do.
    pub reason: Option<String>,
    pub resumable: bool,
    /// What it waits for, oldest first.
    pub asks: Vec<Ask>,
    /// The messages that it has not been given yet, oldest first.
    pub queue: Vec<Message>,
    pub settings: Vec<Setting>,
    pub started_at: Time,
    /// When its state last changed.
    pub changed_at: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The working tree that it was made from.
    pub origin: String,
    /// The commit that it started at.
    pub base: String,
}

/// A choice that the agent offers, such as its model or its permission mode.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Setting {
    /// `model` and `mode` have these ids, whatever the agent calls them.
    pub id: String,
    /// The agent's id for it, if it is one of its config options.
    pub option_id: Option<String>,
    pub name: String,
    pub value: String,
    pub choices: Vec<Choice>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Choice {
    pub value: String,
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SettingChange {
    pub id: String,
    pub value: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    pub id: MessageId,
    pub text: String,
    /// Used if the agent has to be resumed and the server no longer has its environment.
    #[serde(default)]
    pub environment: Option<Environment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Message {
    pub id: MessageId,
    pub text: String,
}

/// The message is stored, and the agent will be given it once.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    pub id: MessageId,
    /// It had been sent before, and nothing changed.
    pub duplicate: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    pub environment: Option<Environment>,
}

/// Something that the agent waits for its user to answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ask {
    /// The number of the feed's item that announced it.
    pub id: i32,
    #[serde(flatten)]
    pub about: About,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum About {
    Permission {
        call: Box<ToolCall>,
        options: Vec<PermissionOption>,
        /// Why the approval policy wants it asked, if it does.
        reason: Option<String>,
    },
    Question {
        message: String,
        fields: Vec<Field>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PermissionOption {
    pub id: String,
    pub name: String,
    pub kind: OptionKind,
}

names! {
    pub enum OptionKind {
        AllowOnce,
        AllowAlways,
        RejectOnce,
        RejectAlways,
    }
}

/// One part of a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Field {
    pub id: String,
    pub title: String,
    pub description: Option<String>,
    pub kind: FieldKind,
    pub required: bool,
    /// Stands in where no value is given.
    #[schema(value_type = Option<Object>)]
    pub default: Option<Value>,
    /// Empty where any value will do.
    pub choices: Vec<Choice>,
}

names! {
    pub enum FieldKind {
        Text,
        Number,
        Integer,
        Boolean,
        /// Any number of the choices, as an array.
        Several,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    /// To a permission: the id of one of its options.
    Option { id: String },
    /// To a question: a value for each field, by id. A number or a boolean may be given as text.
    Values {
        #[schema(value_type = Object)]
        values: Map<String, Value>,
    },
    /// Rejects a permission once, or leaves a question unanswered.
    Decline,
}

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

/// What changed in an agent's folder: since its worktree was made, or without one, since the last commit.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
    /// A unified diff, untracked files included.
    pub patch: String,
    /// Whether `patch` was cut at its limit.
    pub truncated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    /// Null for a binary file.
    pub added: Option<u32>,
    pub removed: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RemoveQuery {
    /// Removes the worktree even though it holds uncommitted or unmerged work.
    #[serde(default)]
    pub force: bool,
}
