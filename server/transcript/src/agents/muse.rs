//! Muse Code's logs. Most records are bookkeeping, and a subagent's runs are mirrored into its parent's file.

use kcap_api::{EventKind, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Decoder, Fact, Key, ModelCall, Reading, Unread,
    json::{self, Content, Number, Object, Raw, Text},
    message::cache_included,
    tool,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Muse {
    /// The file's own stream, which is that of its first record.
    stream: Option<Key>,
    model: String,
}

/// What one of a line's records added to its reading.
pub struct Share {
    stream: Key,
    events: usize,
    facts: usize,
    model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    id: Text<'a>,
    stream: Object<Stream<'a>>,
    recorded_at: Number,
    payload_type: Text<'a>,
    payload: Object<Payload<'a>>,
    children: Content<'a, Child<'a>>,
    omitted_record: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Stream<'a> {
    kind: Text<'a>,
    id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Child<'a> {
    record_json: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    kind: Text<'a>,
    record: Object<Metadata<'a>>,
    event: Object<RunEvent<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    workspace_root: Text<'a>,
    model_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RunEvent<'a> {
    kind: Text<'a>,
    prompt: Text<'a>,
    text: Text<'a>,
    tool_calls: Content<'a, Call<'a>>,
    results: Content<'a, Outcome<'a>>,
    terminal: Text<'a>,
    reason: Text<'a>,
    model: Text<'a>,
    usage: Object<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    call_id: Text<'a>,
    name: Text<'a>,
    args: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Outcome<'a> {
    tool_call_id: Text<'a>,
    text: Text<'a>,
}

#[derive(Deserialize)]
struct Shell {
    output: String,
    exit_code: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: Number,
    cached_tokens: Number,
    cache_read_tokens: Number,
    cache_write_tokens: Number,
    output_tokens: Number,
}

impl Decoder for Muse {
    type Clues = Vec<Share>;

    fn read(line: &str) -> Result<(Reading, Vec<Share>), Unread> {
        let (mut reading, mut shares) = (Reading::default(), Vec::new());
        let record: Record = json::record(line, "Muse")?;
        for child in &record.children.blocks {
            let line = json::tidy(&child.record_json);
            shares.extend(add(&mut reading, &line, &json::record(&line, "Muse")?));
        }
        if !record.payload_type.is_empty() {
            shares.extend(add(&mut reading, line, &record));
        } else if record.children.blocks.is_empty() && record.omitted_record.is_none() {
            return Err(Unread::unknown(""));
        }
        Ok((reading, shares))
    }

    fn fold(&mut self, reading: &mut Reading, shares: Vec<Share>) {
        let (events, facts) = (std::mem::take(&mut reading.events), std::mem::take(&mut reading.facts));
        let (mut events, mut facts) = (events.into_iter(), facts.into_iter());
        for share in shares {
            let is_own = *self.stream.get_or_insert(share.stream) == share.stream;
            reading.events.extend(events.by_ref().take(share.events).filter(|_| is_own));
            reading.facts.extend(facts.by_ref().take(share.facts).filter(|_| is_own));
            reading.name_model(&mut self.model, share.model.filter(|_| is_own));
        }
    }
}

fn add(reading: &mut Reading, line: &str, record: &Record) -> Option<Share> {
    if !matches!(&*record.stream.kind, "session" | "") || record.stream.id.is_empty() {
        return None;
    }
    let (events, facts) = (reading.events.len(), reading.facts.len());
    let at = record.recorded_at.0.and_then(|micros| Time::from_millis(micros / 1000));
    reading.at = reading.at.or(at);
    let payload = &record.payload;
    match &*payload.kind {
        "metadata" => reading.facts.extend(payload.record.workspace_root.owned().map(Fact::Cwd)),
        "run" => run(reading, Key::of(record.id.given().unwrap_or(line)).at(at), &payload.event),
        _ => {}
    }
    reading.events[events..].iter_mut().for_each(|event| event.at = at);
    Some(Share {
        stream: Key::of(&*record.stream.id),
        events: reading.events.len() - events,
        facts: reading.facts.len() - facts,
        model: named(&payload.record.model_id).map(str::to_owned),
    })
}

fn named(model: &str) -> Option<&str> {
    Some(model).filter(|model| !matches!(*model, "" | "same-as-main"))
}

fn run(reading: &mut Reading, key: Key, event: &RunEvent) {
    match &*event.kind {
        "started" => reading.say(key, EventKind::UserMessage, &*event.prompt),
        "reasoning_committed" => reading.say(key, EventKind::Thinking, &*event.text),
        "assistant_message_committed" => reading.say(key, EventKind::AssistantMessage, &*event.text),
        "assistant_tool_calls_committed" => {
            for call in &event.tool_calls.blocks {
                reading.push(Key::of(&*call.call_id), EventKind::ToolInvocation, tool::by_name(&call.name, call.args));
            }
        }
        "tool_result_batch_committed" => {
            for Outcome { tool_call_id, text } in &event.results.blocks {
                let call = Key::of(&**tool_call_id);
                match json::record::<Shell>(&json::tidy(text), "Muse") {
                    Ok(shell) => reading.result(call, shell.output, shell.exit_code.is_failure()),
                    Err(_) => reading.result(call, &**text, text.starts_with("tool failed:")),
                };
            }
        }
        "model_completed" => {
            let usage = &event.usage;
            let cached = Number(usage.cache_read_tokens.0.max(usage.cached_tokens.0));
            let tokens = cache_included(usage.input_tokens, cached, usage.cache_write_tokens, usage.output_tokens);
            reading.bill(ModelCall::new(key, named(&event.model).unwrap_or_default(), tokens));
        }
        "terminal" => {
            match &*event.terminal {
                "cancelled" => _ = reading.push(key, EventKind::Interrupt, &*event.reason),
                "failed" => _ = reading.push(key, EventKind::Error, &*event.reason),
                _ => {}
            }
            reading.facts.push(Fact::TurnEnded);
        }
        _ => {}
    }
}
