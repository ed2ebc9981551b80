//! Codex's rollouts: what a record means in the light of those before it.

mod calls;
mod read;
mod record;

use kcap_api::{EventKind, Time, Tokens};
use serde::{Deserialize, Serialize};

use self::calls::{OpenCalls, Step};
use crate::{Decoder, Fact, Key, ModelCall, Reading, Unread, json};

/// A fork's copy of its parent is written at once, so it is stamped within this time of the fork's first record.
const REPLAY_MILLIS: i64 = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Codex {
    /// From the first `session_meta`. Any later one is an ancestor's.
    origin: Option<Origin>,
    /// The oldest ancestor that the file names, which a fork shares with its parent.
    lineage: Option<Key>,
    turn: Option<Turn>,
    /// How many events without an id the turn has had.
    unnamed: usize,
    model: String,
    fast: bool,
    running_total: [i64; 3],
    /// Each call has a usage record of its own, so the running totals add nothing.
    itemised: bool,
    model_has_spoken: bool,
    unbilled_searches: i32,
    calls: OpenCalls,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Origin {
    id: Key,
    created: Option<i64>,
    opened: Option<Time>,
    is_subagent: bool,
    is_fork: bool,
    /// The running total starts at the parent's.
    inherits_totals: bool,
    /// Records before this one are the parent's.
    first_ordinal: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Turn {
    id: Key,
    created: Option<i64>,
}

#[derive(Default)]
pub struct Clues {
    ordinal: Option<i64>,
    /// The key of the content of the record's event, if that has no id.
    unnamed: Option<Key>,
    mark: Mark,
}

#[derive(Default)]
enum Mark {
    #[default]
    None,
    Meta(Origin),
    Settings {
        turn: Option<String>,
        model: Option<String>,
        fast: Option<bool>,
    },
    Usage,
    RunningTotal {
        figures: [i64; 3],
        last: Tokens,
    },
    Call(Step),
    WebSearch,
}

impl Decoder for Codex {
    type Clues = Clues;

    fn read(record: &str) -> Result<(Reading, Clues), Unread> {
        read::record(record)
    }

    fn fold(&mut self, reading: &mut Reading, clues: Clues) {
        let first_ordinal = self.origin.and_then(|origin| origin.first_ordinal);
        if clues.ordinal.zip(first_ordinal).is_some_and(|(ordinal, first)| ordinal < first) {
            *reading = Reading::at(reading.at);
            return;
        }
        self.apply(reading, clues.mark);
        if let (Some(content), [event]) = (clues.unnamed, &mut *reading.events) {
            // A fork gives its copies new times, but keeps the ids of their turns.
            if let Some(scope) = self.turn.map(|turn| turn.id).or(self.lineage.filter(|_| reading.at.is_none())) {
                event.key = scope.nth(self.unnamed).with(content.0);
                self.unnamed = self.unnamed.wrapping_add(1);
            }
        }
        self.model_has_spoken |= reading.events.iter().any(|event| {
            matches!(event.kind, EventKind::AssistantMessage | EventKind::Thinking | EventKind::ToolInvocation)
        });
        for call in reading.calls() {
            if call.model.is_empty() {
                call.model.clone_from(&self.model);
            }
            call.fast = self.fast;
            call.web_searches = std::mem::take(&mut self.unbilled_searches);
        }
        if let Some(origin) = self.origin.filter(|origin| origin.is_subagent) {
            reading.delegate();
            if origin.first_ordinal.is_none() && self.is_inherited_turn() {
                *reading = Reading::at(reading.at);
            }
        }
    }

    /// Reads a line of `session_index.jsonl`.
    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let entry: record::Payload = json::record(record, "session index")?;
        Ok(Reading { facts: entry.thread_name.owned().map(Fact::Title).into_iter().collect(), ..Reading::default() })
    }
}

impl Codex {
    fn apply(&mut self, reading: &mut Reading, mark: Mark) {
        match mark {
            Mark::None => {}
            Mark::Meta(meta) => {
                let own = *self.origin.get_or_insert(meta);
                if own.id != meta.id {
                    reading.facts.clear();
                }
                if own.id != meta.id || self.lineage.is_none() {
                    self.lineage = Some(meta.id);
                }
            }
            Mark::Settings { turn, model, fast } => {
                let turn = turn.map(|id| Turn { id: Key::of(&id), created: uuid_millis(&id) });
                if turn.is_some() && turn != self.turn {
                    (self.turn, self.unnamed) = (turn, 0);
                }
                if let Some(model) = model {
                    self.model = model;
                }
                self.fast = fast.unwrap_or(self.fast);
            }
            Mark::Usage => self.itemised = true,
            Mark::RunningTotal { figures, last } => self.count(reading, figures, last),
            Mark::Call(step) => self.calls.settle(reading, step),
            Mark::WebSearch => self.unbilled_searches = self.unbilled_searches.saturating_add(1),
        }
    }

    /// Older releases report usage only as a running total, and repeat it. A total that changed means a call.
    fn count(&mut self, reading: &mut Reading, figures: [i64; 3], last: Tokens) {
        if figures == [0; 3] || std::mem::replace(&mut self.running_total, figures) == figures {
            return;
        }
        let is_inherited = self.origin.is_some_and(|origin| origin.inherits_totals) && !self.model_has_spoken;
        if self.itemised || is_inherited {
            return;
        }
        let scope = self.turn.map(|turn| turn.id).or(self.lineage).unwrap_or(Key(0).at(reading.at));
        let opened = self.origin.filter(|origin| origin.is_fork).and_then(|origin| origin.opened);
        let in_replay =
            opened.zip(reading.at).is_some_and(|(opened, at)| at.millis() < opened.millis() + REPLAY_MILLIS);
        let call = ModelCall::new(figures.into_iter().fold(scope, Key::with), "", last);
        reading.bill(ModelCall { copied: in_replay || self.is_inherited_turn(), ..call });
    }

    /// Whether the turn began before this thread existed.
    fn is_inherited_turn(&self) -> bool {
        let thread = self.origin.filter(|origin| origin.is_fork).and_then(|origin| origin.created);
        self.turn.and_then(|turn| turn.created).zip(thread).is_some_and(|(turn, thread)| turn < thread)
    }
}

/// When a version 7 UUID was made.
fn uuid_millis(id: &str) -> Option<i64> {
    let time = id.get(..13).filter(|_| id.get(13..15) == Some("-7"))?;
    i64::from_str_radix(&time.replace('-', ""), 16).ok()
}
