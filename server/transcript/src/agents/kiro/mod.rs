//! Kiro's sessions, from its CLI and from its editor. Kiro counts credits, and no tokens.

mod exchange;

use kcap_api::{EventKind, Time};
use serde::{Deserialize, Serialize};

use self::exchange::Exchange;
use crate::{
    Body, Decoder, Fact, Key, Reading, Unread,
    json::{self, Content, Number, Object, Raw, Stamp, Strings, Text},
    tool,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Kiro {}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    kind: Text<'a>,
    data: Object<Message<'a>>,
    /// The editor's fields.
    id: Text<'a>,
    timestamp: Stamp,
    payload: Object<Payload<'a>>,
    /// Those of the CLI's database.
    user: Raw<'a>,
    latest_summary: Strings<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    message_id: Text<'a>,
    content: Content<'a, Item<'a>>,
    summary: Text<'a>,
    meta: Object<Meta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    timestamp: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    kind: Text<'a>,
    data: Raw<'a>,
}

/// The data of any item that is not plain text.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Data<'a> {
    text: Text<'a>,
    tool_use_id: Text<'a>,
    name: Text<'a>,
    input: Raw<'a>,
    status: Text<'a>,
    content: Content<'a, Item<'a>>,
    #[serde(rename = "exit_status")]
    exit_status: Text<'a>,
    stdout: Text<'a>,
    stderr: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    r#type: Text<'a>,
    content: Strings<'a>,
    tool_call_id: Text<'a>,
    tool_name: Text<'a>,
    args: Raw<'a>,
    success: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Sidecar<'a> {
    title: Text<'a>,
}

impl Decoder for Kiro {
    type Clues = ();

    fn read(line: &str) -> Result<(Reading, ()), Unread> {
        let Record { kind, data: message, id, timestamp, payload, user, latest_summary } = json::record(line, "Kiro")?;
        let stated = message.meta.timestamp.0.and_then(|seconds| Time::from_millis(seconds.checked_mul(1000)?));
        let mut reading = Reading::at(stated.or(timestamp.0));
        let key = Key::of(message.message_id.given().or(id.given()).unwrap_or(line));
        let (call, said) = (Key::of(&*payload.tool_call_id), payload.content.0.join("\n"));
        match kind.given().unwrap_or(&payload.r#type) {
            "" if user.is_some() => reading = json::record::<Exchange>(line, "Kiro")?.read(key),
            "" if let Some(summary) = latest_summary.0.first() => reading.say(key, EventKind::Compaction, &**summary),
            "Prompt" => items(&mut reading, key, EventKind::UserMessage, &message),
            "AssistantMessage" => {
                items(&mut reading, key, EventKind::AssistantMessage, &message);
                let calls_tools = message.content.blocks.iter().any(|item| &*item.kind == "toolUse");
                reading.facts.extend((!calls_tools).then_some(Fact::TurnEnded));
            }
            "ToolResults" => items(&mut reading, key, EventKind::Notice, &message),
            "Compaction" => _ = reading.push(key, EventKind::Compaction, &*message.summary),
            "user" => reading.say(key, EventKind::UserMessage, said),
            "assistant" => reading.say(key, EventKind::AssistantMessage, said),
            "tool_call" => {
                reading.push(call, EventKind::ToolInvocation, tool::by_name(&payload.tool_name, payload.args));
            }
            "tool_result" => _ = reading.result(call, said, payload.success.is_some_and(|flag| flag.get() == "false")),
            "turn_end" => reading.facts.push(Fact::TurnEnded),
            "turn_start" | "usage_summary" | "session_metadata" | "Clear" => {}
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, ()))
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let Sidecar { title } = json::record(record, "Kiro")?;
        Ok(Reading { facts: title.owned().map(Fact::Title).into_iter().collect(), ..Reading::default() })
    }
}

/// Reads a message, whose text is of the kind `speech`.
fn items(reading: &mut Reading, key: Key, speech: EventKind, message: &Message) {
    let mut text = Body::default();
    for item in message.content.blocks.iter().filter(|item| &*item.kind == "text") {
        text.append(json::parse::<Text>(item.data).0);
    }
    let details = || message.content.blocks.iter().map(|item| (&*item.kind, json::parse::<Object<Data>>(item.data)));
    for (index, (_, thought)) in details().filter(|(kind, _)| *kind == "thinking").enumerate() {
        reading.say(key.nth(index), EventKind::Thinking, &*thought.text);
    }
    reading.say(key, speech, text);
    for (kind, data) in details() {
        let call = Key::of(&*data.tool_use_id);
        match kind {
            "toolUse" => _ = reading.push(call, EventKind::ToolInvocation, tool::by_name(&data.name, data.input)),
            "toolResult" => result(reading, call, &data.status, data.content.blocks.iter().map(|item| item.data)),
            _ => {}
        }
    }
}

fn result<'a>(reading: &mut Reading, call: Key, status: &str, outputs: impl Iterator<Item = Raw<'a>>) {
    let (mut body, mut failed) = (Body::default(), !status.eq_ignore_ascii_case("success"));
    for data in outputs {
        let Object(output): Object<Data> = json::parse(data);
        if let Some(status) = output.exit_status.given() {
            failed |= status.rsplit(' ').next() != Some("0");
            body.append(output.stdout.0);
            body.append(output.stderr.0);
        } else {
            json::parse::<Strings>(data).0.into_iter().for_each(|text| body.append(text));
        }
    }
    reading.result(call, body, failed);
}
