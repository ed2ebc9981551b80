//! The WebSocket at `/api/stream`.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, Event, Session, SessionId};

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// The last cursor received. Without one, the stream starts now.
    pub cursor: Option<String>,
    /// Only this session's changes.
    pub session_id: Option<SessionId>,
    /// False leaves out `events` messages.
    pub events: Option<bool>,
    /// Cuts each event's text to this many bytes.
    pub max_bytes: Option<usize>,
}

/// One text frame. Reconnecting with its `cursor` continues with the frame after it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Frame {
    pub cursor: String,
    #[serde(rename = "type")]
    pub kind: FrameKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// On `session`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
    /// On `events` and `retracted` in a subagent's thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<AgentId>,
    /// On `events`. An index that was sent before means that the agent revised that event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// On `retracted`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<i32>,
}

crate::names! {
    pub enum FrameKind {
        /// The first frame.
        Ready,
        /// The first frame when the cursor is too old or from another archive: read everything again.
        Reset,
        /// A session appeared or changed.
        Session,
        Events,
        /// The agent took events back.
        Retracted,
        /// A session is being derived again: forget its events, which follow anew.
        Cleared,
        /// A session was deleted.
        Deleted,
    }
}
