//! What an agent's hook says, and which agent said it.

use std::path::PathBuf;

use kcap_api::{SessionId, ingest::Signal};
use serde::{Deserialize, de::IgnoredAny};

use crate::{ALL, Harness};

/// The fields of a hook's input that kcap reads. Prompts and tool text are not among them.
#[derive(Debug, Deserialize)]
pub struct Payload {
    pub session_id: SessionId,
    pub hook_event_name: String,
    pub transcript_path: Option<PathBuf>,
    pub cwd: Option<String>,
    pub source: Option<String>,
    pub tool_name: Option<String>,
    notification_type: Option<String>,
    /// Cursor and VS Code also run the hooks in Claude's settings, and each adds one of these.
    cursor_version: Option<IgnoredAny>,
    timestamp: Option<IgnoredAny>,
}

impl Payload {
    /// The agent that is running, which need not be the one whose settings `named` the hook.
    pub fn sender(&self, named: Option<&'static dyn Harness>) -> Option<&'static dyn Harness> {
        let writes_transcript = |harness: &&dyn Harness| {
            harness.wire().zip(self.transcript_path.as_ref()).is_some_and(|(wire, path)| wire.writes(path))
        };
        let foreign = self.cursor_version.is_some() || self.timestamp.is_some();
        ALL.iter().copied().find(writes_transcript).or(named.filter(|_| !foreign))
    }

    pub fn signal(&self) -> Signal {
        let asks = matches!(self.tool_name.as_deref(), Some("AskUserQuestion" | "ExitPlanMode" | "request_user_input"));
        match self.hook_event_name.as_str() {
            // A compaction can come in the middle of a turn.
            "SessionStart" if self.source.as_deref() == Some("compact") => Signal::Other,
            "SessionStart" => Signal::Start,
            "PermissionRequest" => Signal::Waiting,
            "PreToolUse" if asks => Signal::Waiting,
            "UserPromptSubmit" | "PreToolUse" | "PostToolUse" | "PostToolUseFailure" => Signal::Working,
            "Notification" => match self.notification_type.as_deref() {
                Some("permission_prompt" | "elicitation_dialog") => Signal::Waiting,
                Some("idle_prompt") => Signal::Idle,
                _ => Signal::Other,
            },
            "Stop" | "StopFailure" | "Interrupt" => Signal::Idle,
            "SessionEnd" => Signal::End,
            _ => Signal::Other,
        }
    }
}
