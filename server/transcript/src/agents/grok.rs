//! Grok Build's log of updates, and the chat history that stands in where a session has none.

use std::collections::BTreeMap;

use kcap_api::{Action, EventKind, Time, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Text},
    message::{Blocks, Chat, cache_included},
    tool,
};

/// How the names of bookkeeping updates begin. Grok's own method carries many more.
const IGNORED: &[&str] = &["available_commands", "current_mode", "config_option", "session_info", "usage_", "plan"];

#[derive(Default, Serialize, Deserialize)]
pub struct Grok {
    records: i64,
    /// The message that the last record was a chunk of: what it has in common with its next chunk, and its key.
    open: Option<(Key, Key)>,
    model: String,
}

#[derive(Default)]
pub struct Clues {
    /// Equal for the chunks of one kind and prompt.
    chunk: Option<Key>,
    model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    timestamp: Number,
    method: Text<'a>,
    params: Object<Params<'a>>,
    /// The fields of the chat history.
    r#type: Text<'a>,
    role: Text<'a>,
    synthetic_reason: Text<'a>,
    summary: Blocks<'a>,
    kind: Object<BackendCall<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct BackendCall<'a> {
    id: Text<'a>,
    tool_type: Text<'a>,
    action: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Params<'a> {
    update: Object<Update<'a>>,
    _meta: Object<Meta<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Meta<'a> {
    agent_timestamp_ms: Stamp,
    model_id: Text<'a>,
    prompt_id: Text<'a>,
    prompt_index: Number,
    hide_from_scrollback: Flag,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Update<'a> {
    #[serde(rename = "sessionUpdate")]
    kind: Text<'a>,
    content: Raw<'a>,
    #[serde(rename = "toolCallId")]
    tool_call_id: Text<'a>,
    title: Text<'a>,
    status: Text<'a>,
    #[serde(rename = "rawInput")]
    input: Raw<'a>,
    #[serde(rename = "rawOutput")]
    output: Object<Output>,
    prompt_id: Text<'a>,
    stop_reason: Text<'a>,
    usage: Object<Usage>,
    child_session_id: Text<'a>,
    subagent_type: Text<'a>,
    description: Text<'a>,
    _meta: Object<Meta<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    exit_code: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Wrapped<'a> {
    content: Blocks<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: Number,
    output_tokens: Number,
    cached_read_tokens: Number,
    cache_creation_tokens: Number,
    model_usage: Object<BTreeMap<String, Object<Usage>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Summary<'a> {
    generated_title: Text<'a>,
    session_summary: Text<'a>,
    head_branch: Text<'a>,
    parent_session_id: Text<'a>,
}

impl Usage {
    fn tokens(&self) -> Tokens {
        cache_included(self.input_tokens, self.cached_read_tokens, self.cache_creation_tokens, self.output_tokens)
    }
}

impl Decoder for Grok {
    type Clues = Clues;

    fn read(line: &str) -> Result<(Reading, Clues), Unread> {
        let record: Record = json::record(line, "Grok")?;
        if record.method.is_empty() {
            return Ok((history(line, &record)?, Clues::default()));
        }
        let (update, meta, key) = (&record.params.update, &record.params._meta, Key::of(line));
        let seconds = record.timestamp.0.and_then(|seconds| Time::from_millis(seconds.checked_mul(1000)?));
        let mut reading = Reading::at(meta.agent_timestamp_ms.0.or(seconds));
        let mut clues = Clues { chunk: None, model: update._meta.model_id.owned() };
        let call = Key::of(&*update.tool_call_id);
        match &*update.kind {
            name @ ("user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk") => {
                let kind = match name {
                    _ if update._meta.hide_from_scrollback.0 || meta.hide_from_scrollback.0 => EventKind::Notice,
                    "user_message_chunk" => EventKind::UserMessage,
                    "agent_message_chunk" => EventKind::AssistantMessage,
                    _ => EventKind::Thinking,
                };
                reading.push(key, kind, json::parse::<Blocks>(update.content).body());
                let prompt = Key::of(&*meta.prompt_id).with(update._meta.prompt_index.count());
                clues.chunk = Some(prompt.and(kind.to_string()));
            }
            "tool_call" => {
                reading.push(call, EventKind::ToolInvocation, tool::by_name(&update.title, update.input));
                answer(&mut reading, call, update);
            }
            "tool_call_update" => answer(&mut reading, call, update),
            "turn_completed" => turn_completed(&mut reading, key, update),
            "subagent_spawned" => reading.facts.extend(update.child_session_id.parse().ok().map(|agent| {
                let (agent_type, description) = (update.subagent_type.owned(), update.description.owned());
                Fact::Subagent(SubagentNote { agent: Some(agent), agent_type, description, started_by: None })
            })),
            "auto_compact_completed" => _ = reading.push(key, EventKind::Compaction, ""),
            kind if record.method.starts_with("_x.ai/") || IGNORED.iter().any(|start| kind.starts_with(start)) => {}
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, clues))
    }

    fn fold(&mut self, reading: &mut Reading, Clues { chunk, model }: Clues) {
        reading.name_model(&mut self.model, model);
        self.records += 1;
        let is_turn_over = reading.facts.iter().any(|fact| matches!(fact, Fact::TurnEnded));
        if is_turn_over || !reading.events.is_empty() {
            self.open = self.open.filter(|&(open, _)| Some(open) == chunk);
        }
        for event in &mut reading.events {
            match (self.open, event.kind) {
                (Some((_, key)), _) => (event.key, event.continues) = (key, true),
                (_, EventKind::ToolInvocation | EventKind::ToolResult) => {}
                // Event ids repeat, and the chat history has none.
                _ => {
                    event.key = event.key.with(self.records);
                    self.open = chunk.map(|chunk| (chunk, event.key));
                }
            }
        }
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let summary: Summary = json::record(record, "Grok")?;
        let facts = [
            summary.generated_title.owned().or(summary.session_summary.owned()).map(Fact::Title),
            summary.head_branch.owned().map(Fact::Branch),
            summary.parent_session_id.parse().ok().map(Fact::ForkedFrom),
        ];
        Ok(Reading { facts: facts.into_iter().flatten().collect(), ..Reading::default() })
    }
}

fn answer(reading: &mut Reading, call: Key, update: &Update) {
    if matches!(&*update.status, "completed" | "failed") {
        let mut body = Body::default();
        for wrapped in json::parse::<Content<Wrapped>>(update.content).blocks {
            let Body { text, images, .. } = wrapped.content.body();
            body.append(text);
            body.images.extend(images);
        }
        reading.result(call, body, &*update.status == "failed" || update.output.exit_code.is_failure());
    }
}

fn turn_completed(reading: &mut Reading, key: Key, update: &Update) {
    match &*update.stop_reason {
        "cancelled" => _ = reading.push(key, EventKind::Interrupt, ""),
        "error" => _ = reading.push(key, EventKind::Error, "The turn failed"),
        _ => {}
    }
    reading.facts.push(Fact::TurnEnded);
    let by_model = update.usage.model_usage.iter().map(|(model, usage)| (model.as_str(), usage.tokens()));
    let unsplit = update.usage.model_usage.is_empty().then(|| ("", update.usage.tokens()));
    for (model, tokens) in by_model.chain(unsplit) {
        let key = Key::of(&*update.prompt_id).and(model);
        // Early logs number their prompts, so the id alone does not tell sessions apart.
        let identity = key.with(tokens.context()).with(tokens.output_tokens);
        let call = ModelCall::new(key, model, tokens);
        reading.bill(ModelCall { identity, summed: true, covers_subagents: true, ..call });
    }
}

fn history(line: &str, record: &Record) -> Result<Reading, Unread> {
    let chat: Chat = json::record(line, "Grok")?;
    let (mut reading, key) = (Reading::default(), Key::of(line));
    match record.r#type.given().unwrap_or(&record.role) {
        "system" => {}
        "user" => {
            let is_typed = matches!(&*record.synthetic_reason, "" | "interjection");
            reading.say(key, if is_typed { EventKind::UserMessage } else { EventKind::Notice }, chat.content.body());
        }
        "assistant" => chat.read_as_reply(&mut reading, key),
        "reasoning" => reading.say(key, EventKind::Thinking, record.summary.body()),
        "tool" | "tool_result" => _ = reading.result(chat.answers(), chat.content.body(), false),
        "backend_tool_call" => {
            let body = tool::call(&record.kind.tool_type, Action::Web, record.kind.action);
            reading.push(Key::of(&*record.kind.id), EventKind::ToolInvocation, body);
        }
        kind => return Err(Unread::unknown(kind)),
    }
    Ok(reading)
}
