//! What an agent's hook says, and which agent said it.

use std::{env, fmt, path::PathBuf};

use kcap_api::{SessionId, ingest::Signal};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use crate::{ALL, Harness};

/// The small fields that are kept, by their [`plain`] names.
#[rustfmt::skip]
const KEPT: &[&str] = &[
    "sessionid", "conversationid", "hookeventname", "transcriptpath", "cwd", "workspaceroot", "workspaceroots",
    "workspacepaths", "source", "toolname", "tooluseid", "permissionmode", "notificationtype", "parentagentid",
    "parentsessionid", "cursorversion", "timestamp", "generationid", "model", "inputtokens", "outputtokens",
    "cachereadtokens", "cachewritetokens",
];

/// The fields of a hook's input that kcap reads, however the agent spells them. Prompts and tool output are passed over.
#[derive(Debug)]
pub struct Payload {
    pub session_id: SessionId,
    /// Claude Code's name for the event, which most agents follow.
    pub hook_event_name: String,
    pub transcript_path: Option<PathBuf>,
    pub cwd: Option<String>,
    pub source: Option<String>,
    pub tool_name: Option<String>,
    /// Only of a call that is yet to be allowed. It is never spooled.
    pub tool_input: Option<Box<RawValue>>,
    pub tool_use_id: Option<String>,
    pub permission_mode: Option<String>,
    fields: Value,
    is_snake_case: bool,
}

/// How much a payload looks like one agent's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// It has something that only this agent sends.
    Certain,
    Possible,
    Unlike,
    /// Whatever comes through this agent's hooks is its own, and nothing else is.
    Unshared,
}

impl Likeness {
    pub(crate) fn of(certain: bool, possible: bool) -> Self {
        match (certain, possible) {
            (true, _) => Self::Certain,
            (false, true) => Self::Possible,
            (false, false) => Self::Unlike,
        }
    }
}

/// A name without its case or underscores.
fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

fn asks_permission(event: &str) -> bool {
    matches!(event, "PreToolUse" | "PermissionRequest")
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Payload;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a hook's event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Payload, A::Error> {
        let (mut fields, mut tool_input, mut is_snake_case) = (Map::new(), None, false);
        while let Some(name) = input.next_key::<String>()? {
            is_snake_case |= name == "session_id";
            let name = plain(&name);
            let event = fields.get("hookeventname").and_then(Value::as_str);
            if name == "toolinput" && event.is_none_or(asks_permission) {
                tool_input = input.next_value()?;
            } else if KEPT.contains(&name.as_str()) {
                fields.insert(name, input.next_value()?);
            } else {
                input.next_value::<IgnoredAny>()?;
            }
        }
        let fields = Value::from(fields);
        let text = |names: &[&str]| {
            let mut values = names.iter().map(|&name| fields[name].get(0).unwrap_or(&fields[name]));
            values.find_map(|value| value.as_str().filter(|text| !text.is_empty())).map(str::to_owned)
        };
        let from_environment = || ALL.iter().find_map(|harness| env::var(harness.wire().session_variable()?).ok());
        let session = text(&["conversationid", "sessionid"]).or_else(from_environment);
        let hook_event_name = text(&["hookeventname"]).unwrap_or_default();
        Ok(Payload {
            session_id: session.ok_or(A::Error::missing_field("session_id"))?.try_into().map_err(A::Error::custom)?,
            tool_input: tool_input.filter(|_| asks_permission(&hook_event_name)),
            hook_event_name,
            transcript_path: text(&["transcriptpath"]).map(PathBuf::from),
            cwd: text(&["workspaceroots", "workspacepaths", "cwd", "workspaceroot"]),
            source: text(&["source"]),
            tool_name: text(&["toolname"]),
            tool_use_id: text(&["tooluseid"]),
            permission_mode: text(&["permissionmode"]),
            fields,
            is_snake_case,
        })
    }
}

impl Payload {
    /// The agent that is running, which need not be the one whose settings `named` the hook.
    pub fn sender(&self, named: Option<&'static dyn Harness>) -> Option<&'static dyn Harness> {
        let is = |likeness, harness: &dyn Harness| harness.wire().likeness(self) == likeness;
        let certain = named.into_iter().chain(ALL.iter().copied()).find(|&harness| is(Likeness::Certain, harness));
        let unshared = named.filter(|&harness| is(Likeness::Unshared, harness));
        unshared.or(certain).or(named.filter(|&harness| is(Likeness::Possible, harness)))
    }

    /// Whether it comes from a subagent that gives its own id as the session's.
    pub fn is_subagents(&self) -> bool {
        let mut parents = ["parentagentid", "parentsessionid"].into_iter().filter_map(|name| self.field(name).as_str());
        parents.any(|parent| !parent.is_empty() && parent != self.session_id.as_str())
    }

    pub fn signal(&self) -> Signal {
        let asks = matches!(self.tool_name.as_deref(), Some("AskUserQuestion" | "ExitPlanMode" | "request_user_input"));
        match plain(&self.hook_event_name).as_str() {
            // A compaction can come in the middle of a turn.
            "sessionstart" if self.source.as_deref() == Some("compact") => Signal::Other,
            "sessionstart" => Signal::Start,
            "permissionrequest" => Signal::Waiting,
            "pretooluse" if asks => Signal::Waiting,
            "userpromptsubmit" | "pretooluse" | "posttooluse" | "posttoolusefailure" => Signal::Working,
            "notification" => match self.field("notificationtype").as_str() {
                Some("permission_prompt" | "elicitation_dialog" | "ToolPermission") => Signal::Waiting,
                Some("idle_prompt") => Signal::Idle,
                _ => Signal::Other,
            },
            "stop" | "stopfailure" | "interrupt" => Signal::Idle,
            "sessionend" => Signal::End,
            _ => Signal::Other,
        }
    }

    /// One of [`KEPT`], or null.
    pub(crate) fn field(&self, name: &str) -> &Value {
        &self.fields[name]
    }

    /// Whether it has only what Claude Code's payloads have. The agents that also run Claude's hooks each add a field.
    pub(crate) fn is_plain(&self) -> bool {
        self.is_snake_case && self.field("cursorversion").is_null() && self.field("timestamp").is_null()
    }

    /// Whether the name of its transcript, or of a folder above that, starts so.
    pub(crate) fn transcript_has(&self, start: &str) -> bool {
        self.transcript_path.iter().flatten().any(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
    }
}
