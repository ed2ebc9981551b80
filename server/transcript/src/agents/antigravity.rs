//! Google Antigravity's steps. Tool calls have no ids, and are answered in order. Usage comes from a sidecar.

use std::collections::BTreeMap;

use kcap_api::{EventKind, Tokens};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    build::{between, remember},
    json::{self, Content, Number, Object, Raw, Stamp, Text},
    tool,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Antigravity {
    /// The calls of the latest reply that have no result yet.
    unanswered: Vec<Key>,
    /// Steps can be written out of order: the latest result that came before its call, with its index.
    early: Option<(i64, Key)>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Step<'a> {
    step_index: Number,
    source: Text<'a>,
    r#type: Text<'a>,
    status: Text<'a>,
    created_at: Stamp,
    content: Text<'a>,
    thinking: Text<'a>,
    tool_calls: Content<'a, Call<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    name: Text<'a>,
    args: Raw<'a>,
}

/// A row of `gen_metadata`, as the recorder decodes it.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Generation<'a> {
    id: Text<'a>,
    at: Stamp,
    model: Text<'a>,
    input: Number,
    cache_read: Number,
    output: Number,
}

impl Decoder for Antigravity {
    /// The step's index.
    type Clues = i64;

    fn read(line: &str) -> Result<(Reading, i64), Unread> {
        let step: Step = json::record(line, "Antigravity")?;
        let (mut reading, index) = (Reading::at(step.created_at.0), step.step_index.count());
        // After a rewind, indexes are used again.
        let key = Key::of(&*step.r#type).with(index).at(reading.at);
        let content = &*step.content;
        match (&*step.source, &*step.r#type) {
            (_, "USER_INPUT") => {
                let request =
                    content.split_once("<USER_REQUEST>").and_then(|(_, on)| on.rsplit_once("</USER_REQUEST>"));
                reading.say(key, EventKind::UserMessage, request.map_or(content, |(request, _)| request.trim()));
            }
            (_, "PLANNER_RESPONSE") => {
                reading.say(key.and("thinking"), EventKind::Thinking, step.thinking.trim_end());
                reading.say(key, EventKind::AssistantMessage, content);
                for (place, call) in step.tool_calls.blocks.iter().enumerate() {
                    let body = tool::by_name(&call.name, decoded_once_more(call.args).as_deref().or(call.args));
                    reading.push(key.nth(place), EventKind::ToolInvocation, body);
                }
                reading.facts.extend(step.tool_calls.blocks.is_empty().then_some(Fact::TurnEnded));
            }
            (_, "ERROR_MESSAGE") => reading.say(key, EventKind::Error, content),
            // A checkpoint is written whether or not the context was cut.
            (_, "CHECKPOINT" | "CONVERSATION_HISTORY" | "EPHEMERAL_MESSAGE") => {}
            ("MODEL", kind) => {
                let exit = between(content, "The command failed with exit code", "\n");
                reading.result(key, content, &*step.status == "ERROR" || kind == "RUN_COMMAND" && exit.is_some());
                let spawned = content.split(r#""conversationId":"#).skip(1).filter(|_| kind == "INVOKE_SUBAGENT");
                for agent in spawned.filter_map(|rest| between(rest, "\"", "\"")?.parse().ok()) {
                    reading.facts.push(Fact::Subagent(SubagentNote { agent: Some(agent), ..SubagentNote::default() }));
                }
            }
            ("SYSTEM" | "USER_EXPLICIT" | "USER_IMPLICIT", _) => reading.say(key, EventKind::Notice, content),
            (_, kind) => return Err(Unread::unknown(kind)),
        }
        Ok((reading, index))
    }

    fn fold(&mut self, reading: &mut Reading, index: i64) {
        if reading.events.iter().any(|event| matches!(event.kind, EventKind::UserMessage | EventKind::ToolInvocation)) {
            self.unanswered.clear();
        }
        for event in &mut reading.events {
            match event.kind {
                EventKind::ToolInvocation => match self.early.take().filter(|&(result, _)| result > index) {
                    Some((_, result)) => event.key = result.partner(),
                    None => remember(&mut self.unanswered, event.key),
                },
                EventKind::ToolResult if self.unanswered.is_empty() => self.early = Some((index, event.key)),
                EventKind::ToolResult => event.key = self.unanswered.remove(0).partner(),
                _ => {}
            }
        }
        for fact in &mut reading.facts {
            if let Fact::Subagent(note) = fact {
                note.started_by = reading.events.first().map(|result| result.key.partner());
            }
        }
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let row: Generation = json::record(record, "Antigravity")?;
        if row.input.0.or(row.output.0).is_none() {
            return Err(Unread::Malformed("Antigravity usage".into()));
        }
        let tokens = Tokens {
            input_tokens: row.input.count(),
            cache_read_tokens: row.cache_read.count(),
            cache_write_tokens: 0,
            output_tokens: row.output.count(),
        };
        let mut reading = Reading::at(row.at.0);
        reading.bill(ModelCall::new(Key::of(&*row.id), &row.model, tokens));
        Ok(reading)
    }
}

/// In the short transcript every argument is a string that holds JSON.
fn decoded_once_more(arguments: Raw<'_>) -> Option<Box<RawValue>> {
    let Object(encoded): Object<BTreeMap<String, Text>> = json::parse(arguments);
    let decoded = encoded.into_iter().map(|(name, text)| Some((name, RawValue::from_string(text.into()).ok()?)));
    to_raw_value(&decoded.collect::<Option<BTreeMap<_, _>>>()?).ok()
}
