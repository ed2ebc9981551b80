//! One exchange from the database of Kiro's CLI: what was sent to the model, and its reply.

use kcap_api::EventKind;
use serde::Deserialize;

use crate::{
    Fact, Key, Reading,
    json::{Content, Object, Raw, Stamp, Text},
    tool,
};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Exchange<'a> {
    user: Object<User<'a>>,
    assistant: Object<Assistant<'a>>,
    request_metadata: Object<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct User<'a> {
    timestamp: Stamp,
    content: Object<Sent<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Sent<'a> {
    #[serde(rename = "Prompt", alias = "ToolUseResults", alias = "CancelledToolUses")]
    input: Object<Input<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Input<'a> {
    prompt: Text<'a>,
    tool_use_results: Content<'a, ToolResult<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolResult<'a> {
    tool_use_id: Text<'a>,
    status: Text<'a>,
    content: Content<'a, Output<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Output<'a> {
    #[serde(rename = "Text", alias = "Json")]
    data: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Assistant<'a> {
    #[serde(rename = "Response", alias = "ToolUse")]
    reply: Object<Reply<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reply<'a> {
    message_id: Text<'a>,
    content: Text<'a>,
    thinking: Object<Thinking<'a>>,
    tool_uses: Content<'a, ToolUse<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Thinking<'a> {
    text: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolUse<'a> {
    id: Text<'a>,
    name: Text<'a>,
    args: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    request_start_timestamp_ms: Stamp,
    stream_end_timestamp_ms: Stamp,
}

impl Exchange<'_> {
    /// `unnamed` is the key of an exchange whose reply has no id.
    pub fn read(&self, unnamed: Key) -> Reading {
        let (input, reply, request) = (&self.user.content.input, &self.assistant.reply, &self.request_metadata);
        let key = reply.message_id.given().map_or(unnamed, Key::of);
        let mut reading = Reading::at(self.user.timestamp.0.or(request.request_start_timestamp_ms.0));
        for ToolResult { tool_use_id, status, content } in &input.tool_use_results.blocks {
            let outputs = content.blocks.iter().map(|output| output.data);
            super::result(&mut reading, Key::of(&**tool_use_id), status, outputs);
        }
        reading.say(key.and("prompt"), EventKind::UserMessage, &*input.prompt);

        let sent = reading.events.len();
        reading.say(key.nth(0), EventKind::Thinking, &*reply.thinking.text);
        reading.say(key, EventKind::AssistantMessage, &*reply.content);
        for ToolUse { id, name, args } in &reply.tool_uses.blocks {
            reading.push(Key::of(&**id), EventKind::ToolInvocation, tool::by_name(name, *args));
        }
        reading.events[sent..].iter_mut().for_each(|event| event.at = request.stream_end_timestamp_ms.0);
        reading.facts.extend(reply.tool_uses.blocks.is_empty().then_some(Fact::TurnEnded));
        reading
    }
}
