//! kcap's own event format, which any program may write. A marked record is read alike in any agent's source.

use kcap_api::{Action, AgentId, EventKind, SessionId, Time, Tokens, Vendor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread, json, tool};

const MARK: &str = r#"{"kcap":1,"#;

/// One line of the format. `docs/events.md` describes each field.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeutralEvent {
    /// The format's version. It comes first, where it marks the record.
    #[serde(default = "version")]
    kcap: u8,
    pub agent: Vendor,
    pub session_id: SessionId,
    pub r#type: NeutralType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default = "Time::now")]
    pub timestamp: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent_id: Option<AgentId>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Adds the text to the event with this id, as when a reply streams.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub append: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<NeutralTokens>,
    /// The tokens are a sum over several requests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub summed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// As `owner/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
}

fn version() -> u8 {
    1
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NeutralType {
    Session,
    UserMessage,
    AssistantMessage,
    Thinking,
    ToolInvocation,
    ToolResult,
    Compaction,
    Interrupt,
    Error,
    Notice,
    Usage,
    TurnEnd,
    SessionEnd,
}

/// The four buckets, of which any may be left out.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NeutralTokens {
    pub input: u32,
    pub cache_read: u32,
    pub cache_write: u32,
    pub output: u32,
}

impl NeutralEvent {
    /// An event of this moment, with nothing else set.
    pub fn new(agent: Vendor, session_id: SessionId, r#type: NeutralType) -> Self {
        Self {
            kcap: version(),
            agent,
            session_id,
            r#type,
            id: None,
            timestamp: Time::now(),
            subagent_id: None,
            text: String::new(),
            append: false,
            tool: None,
            action: None,
            input: None,
            is_error: false,
            model: None,
            tokens: None,
            summed: false,
            title: None,
            cwd: None,
            branch: None,
            repo: None,
        }
    }

    /// Reads a line that someone wrote, or says what is wrong with it.
    pub fn parse(line: &str) -> Result<Self, String> {
        let line = json::tidy(line);
        if !line.starts_with('{') {
            return Err("it is not a JSON object".into());
        }
        let event: Self = serde_json::from_str(&line).map_err(|cause| cause.to_string().replace(" line 1 ", " "))?;
        let needs_id = !matches!(event.r#type, NeutralType::Session | NeutralType::TurnEnd | NeutralType::SessionEnd);
        let missing = match event.r#type {
            _ if event.kcap != version() => return Err(format!("`kcap` is {}, and only 1 is known", event.kcap)),
            _ if needs_id && event.id.as_deref().unwrap_or_default().is_empty() => "id",
            NeutralType::ToolInvocation if event.tool.is_none() => "tool",
            NeutralType::Usage if event.tokens.is_none() => "tokens",
            NeutralType::Session if event.repo.as_ref().is_some_and(|repo| !repo.contains('/')) => {
                return Err("`repo` is not of the form owner/name".into());
            }
            _ => return Ok(event),
        };
        Err(format!("missing field `{missing}`"))
    }

    /// The marked record, on one line.
    pub fn to_record(&self) -> String {
        // Only `input` can hold a line end, between its values.
        serde_json::to_string(self).unwrap_or_default().replace(['\n', '\r'], " ")
    }
}

pub(crate) fn is_marked(record: &str) -> bool {
    record.starts_with(MARK)
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Neutral {}

impl Decoder for Neutral {
    type Clues = ();

    fn read(record: &str) -> Result<(Reading, ()), Unread> {
        let event: NeutralEvent = json::record(record, "kcap event")?;
        let mut reading = Reading { agent: event.subagent_id, ..Reading::at(Some(event.timestamp)) };
        let key = Key::of(event.id.as_deref().unwrap_or_default());
        let kind = match event.r#type {
            NeutralType::UserMessage => EventKind::UserMessage,
            NeutralType::AssistantMessage => EventKind::AssistantMessage,
            NeutralType::Thinking => EventKind::Thinking,
            NeutralType::Compaction => EventKind::Compaction,
            NeutralType::Interrupt => EventKind::Interrupt,
            NeutralType::Error => EventKind::Error,
            NeutralType::Notice => EventKind::Notice,
            NeutralType::ToolInvocation => {
                let name = event.tool.unwrap_or_default();
                let body =
                    tool::call(&name, event.action.unwrap_or_else(|| tool::action(&name)), event.input.as_deref());
                reading.push(key, EventKind::ToolInvocation, body);
                return Ok((reading, ()));
            }
            NeutralType::ToolResult => {
                reading.result(key, event.text, event.is_error).continues = event.append;
                return Ok((reading, ()));
            }
            NeutralType::Usage => {
                let NeutralTokens { input, cache_read, cache_write, output } = event.tokens.unwrap_or_default();
                let tokens = Tokens {
                    input_tokens: input.into(),
                    cache_read_tokens: cache_read.into(),
                    cache_write_tokens: cache_write.into(),
                    output_tokens: output.into(),
                };
                let thread = reading.agent.as_ref().map(AgentId::key).unwrap_or_default();
                let call = ModelCall::new(key, &event.model.unwrap_or_default(), tokens);
                let identity = key.and(event.session_id.key()).and(thread);
                reading.bill(ModelCall { identity, summed: event.summed, ..call });
                return Ok((reading, ()));
            }
            NeutralType::Session if reading.agent.is_some() => {
                let note = SubagentNote { description: event.title, ..SubagentNote::default() };
                return Ok((Reading { facts: vec![Fact::Subagent(note)], ..reading }, ()));
            }
            NeutralType::Session => {
                let facts = [event.cwd.map(Fact::Cwd), event.branch.map(Fact::Branch), event.title.map(Fact::Title)];
                return Ok((Reading { facts: facts.into_iter().flatten().collect(), ..reading }, ()));
            }
            NeutralType::TurnEnd => return Ok((Reading { facts: vec![Fact::TurnEnded], ..reading }, ())),
            NeutralType::SessionEnd => return Ok((Reading { facts: vec![Fact::Ended], ..reading }, ())),
        };
        reading.push(key.and(kind.to_string()), kind, event.text).continues = event.append;
        Ok((reading, ()))
    }
}
