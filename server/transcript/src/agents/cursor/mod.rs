//! Cursor's transcripts, which hold no ids, tool results or usage. Usage arrives from a hook, as neutral events.

mod plain;

use jiff::fmt::strtime;
use kcap_api::{EventKind, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Decoder, Fact, Key, Reading, Unread,
    build::between,
    json::{self, Number, Object, Text},
    message::Blocks,
    tool,
};

/// Cursor's own mark for reasoning that it withholds.
const WITHHELD: &str = "[REDACTED]";

#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    records: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    role: Text<'a>,
    r#type: Text<'a>,
    status: Text<'a>,
    error: Text<'a>,
    message: Object<Message<'a>>,
    /// A message of a transcript in plain text, and its number there.
    plain: Text<'a>,
    place: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    content: Blocks<'a>,
}

/// What the editor's store says of a conversation.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Composer<'a> {
    name: Text<'a>,
}

impl Decoder for Cursor {
    /// Whether the record has a place of its own. Such a record is sent again when it grows.
    type Clues = bool;

    fn read(line: &str) -> Result<(Reading, bool), Unread> {
        let record: Record = json::record(line, "Cursor")?;
        let (mut reading, key) =
            (Reading::default(), record.place.0.map_or_else(|| Key::of(line), |place| Key(0).with(place)));
        match record.role.given().unwrap_or(&record.r#type) {
            "user" => {
                let mut body = record.message.content.body();
                body.append(&*record.plain);
                reading.at = between(&body.text, "<timestamp>", "</timestamp>").and_then(time);
                let query =
                    body.text.split_once("<user_query>").and_then(|(_, rest)| rest.rsplit_once("</user_query>"));
                if let Some((query, _)) = query {
                    body.text = query.trim().to_owned();
                }
                reading.say(key, EventKind::UserMessage, body);
            }
            "assistant" if !record.plain.is_empty() => plain::read_reply(&mut reading, key, &record.plain),
            "assistant" => {
                for (block, key) in record.message.content.blocks.iter().zip((0..).map(|index| key.nth(index))) {
                    match &*block.r#type {
                        "tool_use" => {
                            reading.push(key, EventKind::ToolInvocation, tool::by_name(&block.name, block.arguments));
                        }
                        "thinking" => reading.say(key, EventKind::Thinking, &*block.thinking),
                        _ => {
                            let text = block.text.strip_suffix(WITHHELD).map_or(&*block.text, str::trim_end);
                            reading.say(key, EventKind::AssistantMessage, text);
                        }
                    }
                }
            }
            "turn_ended" => {
                match &*record.status {
                    "aborted" => _ = reading.push(key, EventKind::Interrupt, &*record.error),
                    "error" => _ = reading.push(key, EventKind::Error, &*record.error),
                    _ => {}
                }
                reading.facts.push(Fact::TurnEnded);
            }
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, record.place.0.is_some()))
    }

    fn fold(&mut self, reading: &mut Reading, is_placed: bool) {
        if !is_placed {
            self.records += 1;
            reading.events.iter_mut().for_each(|event| event.key = event.key.with(self.records));
        }
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let Composer { name } = json::record(record, "Cursor")?;
        Ok(Reading { facts: name.owned().map(Fact::Title).into_iter().collect(), ..Reading::default() })
    }
}

/// Reads `Tuesday, Sep 1, 2026, 9:05 AM (UTC+2)`.
fn time(stated: &str) -> Option<Time> {
    let (local, zone) = stated.split_once(", ")?.1.strip_suffix(')')?.split_once(" (UTC")?;
    let (sign, offset) = zone.split_at_checked(1).unwrap_or(("+", "0"));
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "00"));
    let parsed = strtime::parse("%b %d, %Y, %I:%M %p %z", format!("{local} {sign}{hours:0>2}{minutes}"));
    parsed.ok()?.to_timestamp().ok().map(Time)
}
