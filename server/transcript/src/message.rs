//! The shapes of content that many agents take over from the models' APIs.

use kcap_api::{EventKind, Tokens};
use serde::Deserialize;

use crate::{
    Body, Fact, Key, Reading,
    json::{Content, Number, Object, Raw, Text},
    tool,
};

/// A block of a message or of a tool's result.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub r#type: Text<'a>,
    pub text: Text<'a>,
    pub thinking: Text<'a>,
    pub id: Text<'a>,
    pub name: Text<'a>,
    #[serde(alias = "input")]
    pub arguments: Raw<'a>,
    data: Text<'a>,
    #[serde(rename = "mimeType")]
    mime_type: Text<'a>,
}

pub type Blocks<'a> = Content<'a, Block<'a>>;

impl Blocks<'_> {
    /// Their text and images.
    pub fn body(&self) -> Body {
        let mut body = Body::from(&*self.text);
        for block in &self.blocks {
            body.append(&*block.text);
            body.attach(&block.mime_type, &block.data);
        }
        body
    }
}

/// An error, of a call to a model or to a tool.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Failure<'a> {
    pub message: Text<'a>,
}

/// A message of the Chat Completions API.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Chat<'a> {
    pub content: Blocks<'a>,
    reasoning_content: Text<'a>,
    tool_calls: Content<'a, ChatCall<'a>>,
    tool_call_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ChatCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    arguments: Raw<'a>,
    function: Object<Block<'a>>,
}

impl Chat<'_> {
    pub fn read_as_reply(&self, reading: &mut Reading, key: Key) {
        reading.say(key.and("thinking"), EventKind::Thinking, &*self.reasoning_content);
        reading.say(key, EventKind::AssistantMessage, self.content.body());
        for call in &self.tool_calls.blocks {
            let name = call.name.given().unwrap_or(&call.function.name);
            let body = tool::by_name(name, call.arguments.or(call.function.arguments));
            reading.push(Key::of(&*call.id), EventKind::ToolInvocation, body);
        }
        if self.tool_calls.blocks.is_empty() {
            reading.facts.push(Fact::TurnEnded);
        }
    }

    /// The key of the invocation that this message answers.
    pub fn answers(&self) -> Key {
        Key::of(&*self.tool_call_id)
    }
}

/// The four buckets, from an input figure that includes both cache figures.
pub fn cache_included(input: Number, cache_read: Number, cache_write: Number, output: Number) -> Tokens {
    Tokens {
        input_tokens: (input.count() - cache_read.count() - cache_write.count()).max(0),
        cache_read_tokens: cache_read.count(),
        cache_write_tokens: cache_write.count(),
        output_tokens: output.count(),
    }
}

/// What a running total has gained, or `None` if it has gone back and so is a new count.
pub fn gain(before: Tokens, now: Tokens) -> Option<Tokens> {
    let more = |before: i64, now: i64| (now >= before).then(|| now - before);
    Some(Tokens {
        input_tokens: more(before.input_tokens, now.input_tokens)?,
        cache_read_tokens: more(before.cache_read_tokens, now.cache_read_tokens)?,
        cache_write_tokens: more(before.cache_write_tokens, now.cache_write_tokens)?,
        output_tokens: more(before.output_tokens, now.output_tokens)?,
    })
}
