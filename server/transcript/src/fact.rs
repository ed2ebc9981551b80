//! What a record can say, in terms that are the same for every agent.

use kcap_api::{Action, AgentId, EventKind, FileEdit, Image, SessionId, Time, Tokens};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Identifies an event or a model call, so that seeing it again replaces it and does not add to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Key(pub i64);

impl Key {
    pub fn of(id: impl AsRef<[u8]>) -> Self {
        Self(0).and(id)
    }

    /// A key for something within this one, such as a message's second block.
    pub fn and(self, id: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(id.as_ref(), self.0 as u64) as i64)
    }

    /// The key of a tool invocation's result; of a result, its invocation's. This is how the two are paired.
    pub fn partner(self) -> Self {
        Self(!self.0)
    }
}

/// Everything that one record says. It is empty for a record on the decoder's ignore list.
#[derive(Debug, Default)]
pub struct Reading {
    /// The record's time. Without one, it has the time of the record before it.
    pub at: Option<Time>,
    /// The subagent that it belongs to, for agents that write several threads into one source.
    pub agent: Option<AgentId>,
    /// New or revised events, in order.
    pub events: Vec<Event>,
    pub facts: Vec<Fact>,
}

/// The part of an event that is stored in its row. A fold may change it.
#[derive(Debug)]
pub struct Event {
    /// Unique within the thread. A result's key is the [`Key::partner`] of its invocation's.
    pub key: Key,
    pub kind: EventKind,
    /// Where it differs from the record's time.
    pub at: Option<Time>,
    pub is_error: bool,
    /// Adds this text to the event with the same key, where there is one, and does not replace it.
    pub continues: bool,
    /// Its place among the events that [`crate::Decoder::read`] found in the record. Set by the caller.
    pub part: u16,
    pub body: Body,
}

/// The part of an event that is read again from its record. It must depend on that record alone.
#[derive(Debug, Clone, Default)]
pub struct Body {
    /// For a tool invocation, the strings in its input.
    pub text: String,
    pub invocation: Option<Invocation>,
    pub images: Vec<Image>,
    /// The name of the spill source that holds the whole of `text`.
    pub spill: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Invocation {
    /// The agent's name for the tool.
    pub tool: String,
    pub action: Action,
    /// The whole command for a shell, the path for a read or an edit, else the query, URL or description.
    pub target: String,
    pub arguments: Option<Box<RawValue>>,
    pub edits: Vec<FileEdit>,
}

#[derive(Debug)]
pub enum Fact {
    Call(ModelCall),
    /// Takes back the event with this key.
    Retract(Key),
    /// The first one is the session's folder.
    Cwd(String),
    /// Model calls from here on count towards it.
    Branch(String),
    /// The URL of the repository's remote, as the agent saw it.
    Remote(String),
    /// A title that the agent generated.
    Title(String),
    /// A title that a person gave the session in the agent.
    Renamed(String),
    /// The session is a fork, and the record names its origin.
    ForkedFrom(SessionId),
    Subagent(SubagentNote),
    /// The agent has finished its turn.
    TurnEnded,
    /// The session was closed.
    Ended,
}

/// What is known about a subagent, from its own thread or from the one that started it.
#[derive(Debug, Default)]
pub struct SubagentNote {
    /// The subagent, when it is not the record's own thread. That thread is then the one that started it.
    pub agent: Option<AgentId>,
    pub agent_type: Option<String>,
    pub description: Option<String>,
    /// The key of the tool invocation that started it.
    pub started_by: Option<Key>,
}

/// One request to a model.
#[derive(Debug, Clone)]
pub struct ModelCall {
    /// Unique within the thread. Of two calls with one key, the one with more tokens is kept; of equals, the later.
    pub key: Key,
    /// The same wherever this call appears, in a fork's copy too, and different for every other call of any session.
    /// One thread is billed for it.
    pub identity: Key,
    /// The record itself shows that it is a copy, so any thread that holds the original is billed first.
    pub copied: bool,
    /// As the agent wrote it. Empty if unknown.
    pub model: String,
    pub tokens: Tokens,
    /// How many of the cache writes last an hour, which costs more.
    pub cache_write_1h_tokens: i64,
    pub web_searches: i32,
    /// The record says that the fast tier was used.
    pub fast: bool,
    /// The tokens are a sum over several requests, so they say nothing about the size of the context.
    pub summed: bool,
    /// The session's own figures include its subagents', so in a subagent's thread this is not billed.
    pub covers_subagents: bool,
}
