//! Agents that the server runs, and what is said to and by them.
//!
//! A [`Hosted`] agent has one session and one feed of numbered [`FeedItem`]s. Text that is still being streamed is a
//! [`Draft`], which has no number: it becomes an item when it is whole.

mod ask;
mod feed;
mod worktree;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{ask::*, feed::*, worktree::*};
use crate::{HostedId, MessageId, SessionId, Time, Vendor, names};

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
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
