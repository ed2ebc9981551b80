//! What a recorder sends.
//!
//! The body of `POST /api/ingest` is a series of lines: a [`Shipment`], then its records, then the next shipment. The
//! whole body is stored in one transaction, and the answer has a [`Receipt`] for each shipment, in order.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{AgentId, Repo, SessionId, Time, Vendor, names};

/// The longest record, in bytes. A recorder sends an [`Oversize`] in place of a longer one.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// The largest body of one request.
pub const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (16 << 20);

names! {
    /// What a source's records are.
    pub enum SourceKind {
        /// The agent's own records of a thread.
        Transcript,
        /// What the agent keeps about a thread elsewhere, such as a title or a subagent's type.
        Sidecar,
        /// A tool result that the agent put in a file. Its records are JSON strings: the text, in order. The part of the
        /// source's key after the last `/` is the name by which the transcript refers to it.
        Spill,
        /// [`HookRecord`]s.
        Hooks,
        /// [`Workspace`]s.
        Workspace,
    }
}

/// A place in a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Position {
    /// Starts at 0, and rises by one when the source was rewritten and is sent again from its start.
    pub generation: i32,
    /// How many records of this generation come before.
    pub position: i32,
}

/// Announces the `records` lines that follow it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Shipment {
    /// Names the source for good, in at most 1,000 bytes, such as `codex/<file name>`.
    pub key: String,
    pub kind: SourceKind,
    pub vendor: Vendor,
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    /// Where the records go. Null appends them to whatever is stored, which only suits records that can be stored
    /// twice without harm, as hooks can.
    pub at: Option<Position>,
    pub records: usize,
    /// When the source was last written: the time of records that carry none and follow none that does.
    pub modified_at: Time,
    /// Opaque to the server: what the recorder compares to see, without reading, that nothing is new.
    #[serde(default)]
    pub stamp: String,
    /// Opaque to the server: where the recorder reads on after these records.
    #[serde(default)]
    pub cursor: String,
}

/// What the server holds of a source.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct SourceCursor {
    pub key: String,
    /// Where the next record goes.
    #[sqlx(flatten)]
    pub at: Position,
    pub cursor: String,
}

/// Enough to tell which sources changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Stamps<'a> {
    /// Each stored source's key and stamp.
    #[serde(borrow)]
    #[schema(value_type = Vec<(String, String)>)]
    pub sources: Vec<SourceStamp<'a>>,
    /// The keys (ids without dashes) of deleted sessions, which are never stored again.
    pub deleted: Vec<String>,
    /// Whether everything stored is found by keyword.
    #[serde(default)]
    pub indexed: bool,
}

/// A key and its stamp. There is one for every file ever recorded, so they are not copied.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SourceStamp<'a>(#[serde(borrow)] pub Cow<'a, str>, #[serde(borrow)] pub Cow<'a, str>);

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Receipt {
    /// `unread` of the records are in the archive but were not understood.
    Stored { unread: i32 },
    /// The server already had these records, and changed nothing.
    Duplicate,
    /// The records do not follow on from what is stored. Nothing changed; read on from `stored`.
    Conflict { stored: SourceCursor },
    /// The session was deleted.
    Deleted,
}

/// Stands for a record longer than [`MAX_RECORD_BYTES`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Oversize {
    /// The length of the record that was left out.
    pub kcap_oversize_bytes: u64,
}

impl Oversize {
    pub fn to_record(self) -> String {
        format!(r#"{{"kcap_oversize_bytes":{}}}"#, self.kcap_oversize_bytes)
    }

    pub fn read(record: &str) -> Option<Self> {
        record.starts_with(r#"{"kcap_oversize_bytes""#).then(|| serde_json::from_str(record).ok())?
    }
}

names! {
    /// What a hook said, whatever its agent calls it.
    pub enum Signal {
        /// The session was started or resumed.
        Start,
        /// A prompt was sent, or a tool ran.
        Working,
        /// The agent asks for a permission or an answer.
        Waiting,
        /// The turn is over.
        Idle,
        End,
        /// Only a hint that there is something to read.
        Other,
    }
}

/// A hook that fired. It holds no prompt or tool text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HookRecord {
    pub at: Time,
    pub signal: Signal,
    /// The agent's name for the hook.
    pub event: String,
    /// Why a session started: `startup`, `resume`, `fork` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What the approval policy said about a tool call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<crate::approvals::Decision>,
}

/// What git said about a session's folder.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Workspace {
    /// The folder, after `kcap remap`.
    pub cwd: Option<String>,
    /// The top of its working tree.
    pub root: Option<String>,
    pub repo: Option<Repo>,
    /// The branch checked out while the session ran. Import leaves it null: today's branch says nothing about then.
    pub branch: Option<String>,
}
