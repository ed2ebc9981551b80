//! Pi's sessions: a tree of entries in one file. Every branch is kept, because every branch did happen.

use kcap_api::{EventKind, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Decoder, Fact, Key, ModelCall, Reading, Unread,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Text},
    message::Blocks,
    tool,
};

const IGNORED: &[&str] = &["thinking_level_change", "label", "custom", "context_edit"];

#[derive(Default, Serialize, Deserialize)]
pub struct Pi {
    /// A compaction does not name its model.
    model: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    r#type: Text<'a>,
    id: Text<'a>,
    timestamp: Stamp,
    cwd: Text<'a>,
    #[serde(alias = "branchedFrom")]
    parent_session: Text<'a>,
    model_id: Text<'a>,
    model: Text<'a>,
    name: Text<'a>,
    summary: Text<'a>,
    content: Blocks<'a>,
    usage: Object<Usage>,
    message: Object<Message<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Text<'a>,
    content: Blocks<'a>,
    model: Text<'a>,
    usage: Object<Usage>,
    stop_reason: Text<'a>,
    error_message: Text<'a>,
    tool_call_id: Text<'a>,
    is_error: Flag,
    nested_calls: Object<Script<'a>>,
    command: Text<'a>,
    output: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Script<'a> {
    calls: Content<'a, NestedCall<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct NestedCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    status: Text<'a>,
    arguments: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input: Number,
    output: Number,
    cache_read: Number,
    cache_write: Number,
    #[serde(rename = "cacheWrite1h")]
    cache_write_1h: Number,
}

impl Usage {
    fn call(&self, key: Key, model: &str) -> ModelCall {
        let tokens = Tokens {
            input_tokens: self.input.count(),
            cache_read_tokens: self.cache_read.count(),
            cache_write_tokens: self.cache_write.count(),
            output_tokens: self.output.count(),
        };
        ModelCall { cache_write_1h_tokens: self.cache_write_1h.count(), ..ModelCall::new(key, model, tokens) }
    }
}

impl Decoder for Pi {
    /// The model in use from here on.
    type Clues = Option<String>;

    fn read(line: &str) -> Result<(Reading, Self::Clues), Unread> {
        let entry: Entry = json::record(line, "Pi")?;
        let mut reading = Reading::at(entry.timestamp.0);
        // Ids are short, and repeat across sessions. The time stays the same in a fork's copy.
        let key = Key::of(entry.id.given().unwrap_or(line)).at(reading.at);
        match &*entry.r#type {
            "session" => {
                reading.facts.extend(entry.cwd.owned().map(Fact::Cwd));
                let origin = entry.parent_session.strip_suffix(".jsonl").and_then(|path| path.rsplit('_').next());
                reading.facts.extend(origin.and_then(|id| id.parse().ok()).map(Fact::ForkedFrom));
            }
            "session_info" => reading.facts.extend(entry.name.owned().map(Fact::Renamed)),
            "message" => message(&mut reading, key, &entry.message)?,
            "custom_message" => reading.say(key, EventKind::Notice, entry.content.body()),
            "compaction" => reading.say(key, EventKind::Compaction, &*entry.summary),
            "branch_summary" => reading.say(key, EventKind::Notice, &*entry.summary),
            "model_change" | "usage" => {}
            kind if IGNORED.contains(&kind) => {}
            kind => return Err(Unread::unknown(kind)),
        }
        reading.bill(ModelCall { summed: true, ..entry.usage.call(key, &entry.model) });
        Ok((reading, entry.model_id.owned().or(entry.message.model.owned())))
    }

    fn fold(&mut self, reading: &mut Reading, model: Self::Clues) {
        reading.name_model(&mut self.model, model);
    }
}

fn message(reading: &mut Reading, key: Key, message: &Message) -> Result<(), Unread> {
    match &*message.role {
        "system" => {}
        "user" => reading.say(key, EventKind::UserMessage, message.content.body()),
        "assistant" => reply(reading, key, message),
        "toolResult" => {
            for call in &message.nested_calls.calls.blocks {
                let key = Key::of(&*call.id);
                reading.push(key, EventKind::ToolInvocation, tool::by_name(&call.name, call.arguments));
                // A failure that ends the script is counted there.
                reading.result(key, "", &*call.status != "ok" && !message.is_error.0);
            }
            reading.result(Key::of(&*message.tool_call_id), message.content.body(), message.is_error.0);
        }
        "bashExecution" => {
            reading.say(key, EventKind::UserCommand, format!("!{}", &*message.command));
            reading.say(key.and("output"), EventKind::Notice, &*message.output);
        }
        "custom" | "hookMessage" => reading.say(key, EventKind::Notice, message.content.body()),
        role => return Err(Unread::unknown(&format!("message/{role}"))),
    }
    reading.bill(message.usage.call(key, &message.model));
    Ok(())
}

fn reply(reading: &mut Reading, key: Key, message: &Message) {
    for (index, block) in message.content.blocks.iter().enumerate() {
        match &*block.r#type {
            "thinking" => reading.say(key.nth(index), EventKind::Thinking, &*block.thinking),
            "toolCall" => {
                reading.push(
                    Key::of(&*block.id),
                    EventKind::ToolInvocation,
                    tool::by_name(&block.name, block.arguments),
                );
            }
            _ => reading.say(key.nth(index), EventKind::AssistantMessage, &*block.text),
        }
    }
    match &*message.stop_reason {
        "toolUse" => return,
        "aborted" => _ = reading.push(key, EventKind::Interrupt, &*message.error_message),
        "error" => _ = reading.push(key, EventKind::Error, &*message.error_message),
        _ => {}
    }
    reading.facts.push(Fact::TurnEnded);
}
