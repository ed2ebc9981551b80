//! The feed of an agent that kcap hosts over ACP. Its records are marked, and read alike whichever agent it is.

use kcap_api::{
    EventKind, Tokens,
    hosting::{Entry, FeedItem, HostedRecord, ToolCall, ToolStatus, TurnEnd, TurnUsage},
};
use serde::{Deserialize, Serialize};

use crate::{Decoder, Fact, Key, ModelCall, Reading, Unread, json, neutral::Neutral, tool};

const MARK: &str = r#"{"kcap_hosted":"#;

/// An agent that has no transcript of its own.
pub(super) type AnyAgent = Neutral;

/// An agent's decoder, which also reads that agent's hosted feeds.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct OrHosted<D>(D);

impl<D: Decoder> Decoder for OrHosted<D> {
    type Clues = Option<D::Clues>;

    fn read(record: &str) -> Result<(Reading, Self::Clues), Unread> {
        if !record.starts_with(MARK) {
            return D::read(record).map(|(reading, clues)| (reading, Some(clues)));
        }
        Ok((read(json::record::<HostedRecord>(record, "hosted")?.kcap_hosted), None))
    }

    fn fold(&mut self, reading: &mut Reading, clues: Self::Clues) {
        if let Some(clues) = clues {
            self.0.fold(reading, clues);
        }
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        D::read_sidecar(record)
    }
}

fn read(FeedItem { seq, at, entry }: FeedItem) -> Reading {
    let (mut reading, key) = (Reading::at(Some(at)), Key::of("hosted").with(seq.into()));
    match entry {
        Entry::Started { cwd, .. } => reading.facts.push(Fact::Cwd(cwd)),
        Entry::Prompt { text, .. } => reading.say(key, EventKind::UserMessage, text),
        Entry::Reply { text } => reading.say(key, EventKind::AssistantMessage, text),
        Entry::Thought { text } => reading.say(key, EventKind::Thinking, text),
        Entry::Tool { call } => read_call(&mut reading, *call),
        Entry::Plan { steps } => {
            let steps: Vec<_> = steps.iter().map(|step| format!("- {} ({})", step.text, step.status)).collect();
            reading.say(key, EventKind::Notice, steps.join("\n"));
        }
        Entry::Title { text } => reading.facts.push(Fact::Title(text)),
        Entry::Notice { text } => reading.say(key, EventKind::Notice, text),
        Entry::Asked { ask } => {
            if let kcap_api::hosting::About::Question { message, .. } = ask.about {
                reading.say(key, EventKind::Notice, message);
            }
        }
        Entry::Answered { by, text, .. } => reading.say(key, EventKind::Notice, format!("Answered by {by}: {text}")),
        Entry::TurnEnded { end, reason, model, usage, message_id } => {
            match end {
                TurnEnd::Completed => {}
                TurnEnd::Cancelled => reading.say(key, EventKind::Interrupt, "Cancelled"),
                TurnEnd::Interrupted => reading.say(key, EventKind::Interrupt, "The server stopped"),
                TurnEnd::Cut | TurnEnd::Failed => reading.say(key, EventKind::Error, reason.unwrap_or_default()),
            }
            if let Some(usage) = usage {
                let call = ModelCall::new(key, &model.unwrap_or_default(), tokens(usage));
                let identity = key.and(message_id.as_str()).and(at.to_string());
                reading.bill(ModelCall { identity, summed: true, ..call });
            }
            reading.facts.push(Fact::TurnEnded);
        }
        Entry::Closed { .. } => reading.facts.push(Fact::Ended),
    }
    reading
}

fn read_call(reading: &mut Reading, call: ToolCall) {
    let input = call.input.and_then(|input| serde_json::value::to_raw_value(&input).ok());
    let mut body = tool::call(&call.tool, call.action, input.as_deref());
    if body.text.is_empty() {
        body.text.clone_from(&call.title);
    }
    if let Some(invocation) = &mut body.invocation {
        let found = Some(std::mem::take(&mut invocation.target)).filter(|target| !target.is_empty());
        invocation.target = found.or(call.target).unwrap_or(call.title);
        if !call.edits.is_empty() {
            invocation.edits = call.edits;
        }
    }
    let key = Key::of(&call.id);
    reading.push(key, EventKind::ToolInvocation, body);
    if call.status != ToolStatus::Running {
        reading.result(key, call.output, call.status == ToolStatus::Failed);
    }
}

fn tokens(usage: TurnUsage) -> Tokens {
    let count = |tokens: u64| tokens.min(u32::MAX.into()) as i64;
    Tokens {
        input_tokens: count(usage.input),
        cache_read_tokens: count(usage.cache_read),
        cache_write_tokens: count(usage.cache_write),
        output_tokens: count(usage.output),
    }
}
