//! One thing to send, and how it is named and stamped on the server.

use anyhow::Result;
use kcap_api::{
    AgentId, SessionId, Time,
    ingest::{HookRecord, SourceKind, Workspace},
};
use kcap_harness::{Harness, Source};

pub struct Parcel {
    pub harness: &'static dyn Harness,
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub key: String,
    pub kind: SourceKind,
    pub stamp: u64,
    pub modified_at: Time,
    pub content: Content,
}

pub enum Content {
    /// Whatever is new in one of the agent's sources.
    Source(Source),
    /// A record of kcap's own making, which does no harm if it is stored twice.
    Record(String),
}

impl Parcel {
    pub fn source(
        harness: &'static dyn Harness,
        session_id: SessionId,
        agent_id: Option<AgentId>,
        source: Source,
    ) -> Self {
        Self {
            harness,
            session_id,
            agent_id,
            key: source.key.clone(),
            kind: source.kind,
            stamp: source.stamp,
            modified_at: source.modified_at,
            content: Content::Source(source),
        }
    }

    /// `remaps` is the version of the rules that placed it.
    pub fn workspace(
        harness: &'static dyn Harness,
        session: &SessionId,
        workspace: &Workspace,
        remaps: u64,
        at: Time,
    ) -> Result<Self> {
        let line = serde_json::to_string(workspace)?;
        Ok(Self { stamp: remaps, ..Self::record(harness, session, SourceKind::Workspace, at, line) })
    }

    pub fn hook(harness: &'static dyn Harness, session: &SessionId, hook: &HookRecord) -> Result<Self> {
        Ok(Self::record(harness, session, SourceKind::Hooks, hook.at, serde_json::to_string(hook)?))
    }

    /// A neutral event, which joins the session's main thread.
    pub fn event(harness: &'static dyn Harness, session: &SessionId, at: Time, record: String) -> Self {
        Self::record(harness, session, SourceKind::Transcript, at, record)
    }

    fn record(harness: &'static dyn Harness, session: &SessionId, kind: SourceKind, at: Time, line: String) -> Self {
        Self {
            harness,
            session_id: session.clone(),
            agent_id: None,
            key: record_key(kind, harness, &session.key()),
            kind,
            stamp: 0,
            modified_at: at,
            content: Content::Record(line),
        }
    }

    /// Names the session too, so that an unchanged source never has to be opened to learn it.
    pub fn stamp_text(&self, complete: bool) -> String {
        let stamp = if complete { format!("{:x}", self.stamp) } else { "part".into() };
        format!("{stamp} {}", self.session_id.key())
    }

    /// The order within a session. A transcript is decoded as it arrives, so what it refers to goes first.
    pub fn rank(&self) -> impl Ord + use<> {
        let stage = match self.kind {
            SourceKind::Workspace => 0,
            SourceKind::Spill => 1,
            SourceKind::Transcript => 2,
            SourceKind::Sidecar => 3,
            SourceKind::Hooks => 4,
        };
        (stage, self.agent_id.clone(), self.modified_at)
    }
}

pub fn record_key(kind: SourceKind, harness: &dyn Harness, session_key: &str) -> String {
    [kind.into(), harness.id(), session_key].join("/")
}
