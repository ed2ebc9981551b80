//! Folds records into a thread by the rules that the server follows.

use kcap_api::{AgentId, EventKind, Vendor, ingest::SourceKind};
use kcap_transcript::{Event, Fact, Fold, Invocation, Key, ModelCall};
use serde_json::Value;

#[derive(Default)]
pub struct Thread {
    pub events: Vec<Event>,
    pub agents: Vec<AgentId>,
    pub calls: Vec<ModelCall>,
    pub facts: Vec<Fact>,
}

pub fn vendor(id: &str) -> Vendor {
    id.parse().unwrap()
}

pub fn fold(id: &str) -> Fold {
    Fold::resume(&vendor(id), SourceKind::Transcript, &[]).unwrap()
}

impl Thread {
    pub fn of(id: &str, records: &[Value]) -> Self {
        let (mut thread, mut fold) = (Self::default(), fold(id));
        for record in records {
            let reading = fold.next(&record.to_string()).unwrap();
            thread.agents.extend(reading.agent);
            for event in reading.events {
                match thread.events.iter_mut().find(|known| known.key == event.key) {
                    Some(known) if event.continues => known.body.text += &event.body.text,
                    Some(known) => *known = event,
                    None => thread.events.push(event),
                }
            }
            for fact in reading.facts {
                match fact {
                    Fact::Call(call) => match thread.calls.iter_mut().find(|known| known.key == call.key) {
                        Some(known) if call.tokens.total() >= known.tokens.total() => *known = call,
                        Some(_) => {}
                        None => thread.calls.push(call),
                    },
                    Fact::Retract(key) => thread.events.retain(|event| event.key != key),
                    fact => thread.facts.push(fact),
                }
            }
        }
        thread
    }

    /// Each event as `kind: text`, with `!` after the kind of a failure.
    pub fn lines(&self) -> Vec<String> {
        let line =
            |event: &Event| format!("{}{}: {}", event.kind, if event.is_error { "!" } else { "" }, event.body.text);
        self.events.iter().map(line).collect()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.events.iter().map(|event| event.key).collect()
    }

    pub fn invocations(&self) -> Vec<&Invocation> {
        self.events.iter().filter_map(|event| event.body.invocation.as_ref()).collect()
    }

    /// Each call's input, cache reads, cache writes and output.
    pub fn tokens(&self) -> Vec<[i64; 4]> {
        let tokens = self.calls.iter().map(|call| call.tokens);
        tokens.map(|t| [t.input_tokens, t.cache_read_tokens, t.cache_write_tokens, t.output_tokens]).collect()
    }

    pub fn results_are_paired(&self) -> bool {
        let mut results = self.events.iter().filter(|event| event.kind == EventKind::ToolResult);
        results.all(|result| self.keys().contains(&result.key.partner()))
    }
}
