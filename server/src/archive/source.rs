//! A source: one file, or one set of rows, that a recorder reads.

use kcap_api::{
    AgentId, Time, Vendor,
    ingest::{Position, SourceCursor, SourceKind},
};
use serde::{Serialize, Serializer};

/// Who sent a transcript. Where a thread has several, only those of the first kind here are projected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, sqlx::Type)]
#[repr(i16)]
pub enum Precedence {
    Recorder,
    StockClient,
    /// The feed of a hosted agent, which says less than the agent's own transcript.
    Hosted,
}

#[derive(Debug, Clone, Serialize, sqlx::FromRow)]
pub struct Source {
    pub id: i32,
    pub key: String,
    pub session: i32,
    pub vendor: Vendor,
    pub agent_id: Option<AgentId>,
    pub kind: SourceKind,
    pub precedence: Precedence,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub at: Position,
    pub records: i32,
    pub stamp: String,
    pub cursor: String,
    #[serde(serialize_with = "bytea")]
    pub state: Vec<u8>,
    pub first_at: Option<Time>,
    pub last_at: Option<Time>,
}

impl Source {
    pub fn cursor(&self) -> SourceCursor {
        SourceCursor { key: self.key.clone(), at: self.at, cursor: self.cursor.clone() }
    }

    /// Forgets what was learnt from its records, to read them from the start.
    pub fn rewind(&mut self) {
        (self.state, self.first_at, self.last_at) = Default::default();
    }

    /// Names its thread within its session. The stock client drops the dashes from a subagent's id.
    pub fn thread_name(&self) -> Option<String> {
        self.agent_id.as_ref().map(AgentId::key)
    }
}

impl Serialize for Precedence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i16(*self as i16)
    }
}

fn bytea<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format!("\\x{}", hex::encode(bytes)))
}
