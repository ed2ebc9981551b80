//! Mistral Vibe's history entries, which are revised in place, and the chat messages of its older layout.

use kcap_api::{EventKind, Time, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    json::{self, Flag, Number, Object, Raw, Stamp, Strings, Text},
    message::{Blocks, Chat, Failure, cache_included, gain},
    tool,
};

const COMPACTED: &str = "You are continuing a trajectory after a context compaction";

/// Vibe keeps only a running total, so each growth of it is billed when it is seen.
#[derive(Default, Serialize, Deserialize)]
pub struct Vibe {
    billed: Tokens,
    model: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    r#type: Text<'a>,
    #[serde(alias = "message_id")]
    id: Text<'a>,
    created_at: Stamp,
    updated_at: Stamp,
    role: Text<'a>,
    source: Text<'a>,
    injected: Flag,
    content: Blocks<'a>,
    text: Text<'a>,
    message: Text<'a>,
    kind: Text<'a>,
    level: Text<'a>,
    detail: Object<Detail<'a>>,
    state: Object<State<'a>>,
    /// Of the records that the recorder makes from `meta.json` and from the state around the history.
    meta: Object<Meta<'a>>,
    session: Object<Session<'a>>,
    latest_turn: Object<Turn<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Detail<'a> {
    kind: Text<'a>,
    tool_name: Text<'a>,
    input: Raw<'a>,
    agent_name: Text<'a>,
    child_session_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct State<'a> {
    status: Text<'a>,
    reason: Text<'a>,
    output_text: Text<'a>,
    output: Object<Output<'a>>,
    error: Object<Failure<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Output<'a> {
    structured_content: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Structured<'a> {
    returncode: Number,
    stdout: Text<'a>,
    stderr: Text<'a>,
    content: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Session<'a> {
    id: Text<'a>,
    updated_at: Stamp,
    title: Text<'a>,
    title_source: Text<'a>,
    token_usage: Object<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    #[serde(alias = "session_prompt_tokens")]
    input_tokens: Number,
    #[serde(alias = "session_cached_tokens")]
    cached_input_tokens: Number,
    #[serde(alias = "session_completion_tokens")]
    output_tokens: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Turn<'a> {
    id: Text<'a>,
    status: Text<'a>,
    error: Object<Failure<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Meta<'a> {
    session_id: Text<'a>,
    start_time: Stamp,
    end_time: Stamp,
    git_branch: Text<'a>,
    title: Text<'a>,
    title_source: Text<'a>,
    model: Text<'a>,
    stats: Object<Usage>,
}

impl Decoder for Vibe {
    /// The model in use from here on.
    type Clues = Option<String>;

    fn read(line: &str) -> Result<(Reading, Self::Clues), Unread> {
        let entry: Entry = json::record(line, "Vibe")?;
        let mut reading = Reading::at(entry.created_at.0);
        let key = Key::of(entry.id.given().unwrap_or(line));
        match (&*entry.r#type, &*entry.role) {
            ("meta", _) => {
                let meta = &entry.meta;
                reading.at = meta.start_time.0;
                reading.facts.extend(meta.git_branch.owned().map(Fact::Branch));
                name(&mut reading, &meta.title, &meta.title_source);
            }
            ("totals", _) => total(&mut reading, &entry.meta.session_id, &entry.meta.stats, entry.meta.end_time.0),
            ("envelope", _) => envelope(&mut reading, &entry),
            ("message" | "", "system") => {}
            ("message" | "", "user") => {
                let body = entry.content.body();
                let kind = match entry.injected.0 || &*entry.source == "harness" {
                    true if body.text.starts_with(COMPACTED) => EventKind::Compaction,
                    true => EventKind::Notice,
                    false => EventKind::UserMessage,
                };
                reading.say(key, kind, body);
            }
            ("message", "assistant") => reading.say(key, EventKind::AssistantMessage, entry.content.body()),
            ("", "assistant") => json::record::<Chat>(line, "Vibe")?.read_as_reply(&mut reading, key),
            ("", "tool") => {
                let body = entry.content.body();
                let exit = body.text.lines().next_back().and_then(|last| last.strip_prefix("returncode: "));
                let failed = exit.is_some_and(|code| code != "0")
                    || ["<tool_error>", "<user_cancellation>"].iter().any(|tag| body.text.starts_with(tag));
                reading.result(json::record::<Chat>(line, "Vibe")?.answers(), body, failed);
            }
            ("reasoning", _) => reading.say(key, EventKind::Thinking, &*entry.text),
            ("effect", _) => effect(&mut reading, key, &entry),
            ("checkpoint", _) if &*entry.kind == "compaction" => {
                reading.push(key, EventKind::Compaction, &*entry.message);
            }
            ("notice", _) if entry.detail.kind.starts_with("hook_") => {}
            ("notice", _) if &*entry.level == "error" => reading.say(key, EventKind::Error, &*entry.message),
            ("notice", _) => reading.say(key, EventKind::Notice, &*entry.message),
            ("checkpoint" | "callback", _) => {}
            ("", role) => return Err(Unread::unknown(role)),
            (kind, _) => return Err(Unread::unknown(kind)),
        }
        Ok((reading, entry.meta.model.owned()))
    }

    fn fold(&mut self, reading: &mut Reading, model: Self::Clues) {
        reading.name_model(&mut self.model, model);
        reading.facts.retain_mut(|fact| {
            let Fact::Call(call) = fact else { return true };
            let Some(new) = gain(self.billed, call.tokens) else { return false };
            self.billed = std::mem::replace(&mut call.tokens, new);
            new.total() > 0
        });
    }
}

fn name(reading: &mut Reading, title: &Text, source: &str) {
    reading.facts.extend(title.owned().map(if source == "manual" { Fact::Renamed } else { Fact::Title }));
}

fn total(reading: &mut Reading, session: &str, usage: &Usage, at: Option<Time>) {
    let tokens = cache_included(usage.input_tokens, usage.cached_input_tokens, Number(None), usage.output_tokens);
    reading.at = at;
    reading.bill(ModelCall { summed: true, ..ModelCall::new(Key::of(session).with(tokens.total()), "", tokens) });
}

fn envelope(reading: &mut Reading, Entry { session, latest_turn: turn, .. }: &Entry) {
    total(reading, &session.id, &session.token_usage, session.updated_at.0);
    name(reading, &session.title, &session.title_source);
    match &*turn.status {
        "" | "in_progress" => return,
        "failed" => _ = reading.push(Key::of(&*turn.id), EventKind::Error, &*turn.error.message),
        "interrupted" => _ = reading.push(Key::of(&*turn.id), EventKind::Interrupt, ""),
        _ => {}
    }
    reading.facts.push(Fact::TurnEnded);
}

fn effect(reading: &mut Reading, key: Key, Entry { detail, state, updated_at, .. }: &Entry) {
    reading.push(key, EventKind::ToolInvocation, tool::by_name(&detail.tool_name, detail.input));
    if let Ok(agent) = detail.child_session_id.parse() {
        let agent_type = detail.agent_name.owned();
        let note = SubagentNote { agent: Some(agent), agent_type, description: None, started_by: Some(key) };
        reading.facts.push(Fact::Subagent(note));
    }
    if !matches!(&*state.status, "completed" | "failed" | "skipped" | "cancelled") {
        return;
    }
    let Object(output): Object<Structured> = json::parse(state.output.structured_content);
    let mut body = Body::default();
    for text in [&output.stdout, &output.stderr, &output.content, &state.error.message, &state.reason] {
        body.append(&**text);
    }
    if body.text.is_empty() {
        body.append(&*state.output_text);
    }
    if body.text.is_empty() && output.returncode.0.is_none() {
        body.text = json::parse::<Strings>(state.output.structured_content).0.join("\n");
    }
    reading.result(key, body, &*state.status != "completed" || output.returncode.is_failure()).at = updated_at.0;
}
