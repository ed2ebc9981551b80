//! OpenCode's sessions, messages and parts: rows that are sent again whenever they change.
//!
//! A fork copies rows under new ids but keeps their times, so keys are made from times and content.

use kcap_api::{Action, EventKind, Time, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Text},
    tool,
};

/// Parts that mark progress, or repeat what other rows say.
const IGNORED_PARTS: &[&str] = &["step-start", "snapshot", "patch", "compaction", "agent"];

#[derive(Default, Serialize, Deserialize)]
pub struct OpenCode {
    session: Option<Session>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Session {
    created: Option<Time>,
    is_subagent: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Row<'a> {
    table: Text<'a>,
    id: Text<'a>,
    role: Text<'a>,
    summary: Flag,
    created: Stamp,
    data: Object<Data<'a>>,
}

/// The data of a row of any of the three tables.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Data<'a> {
    title: Text<'a>,
    directory: Text<'a>,
    parent_id: Text<'a>,
    time_created: Stamp,
    role: Text<'a>,
    time: Object<Times>,
    #[serde(rename = "modelID")]
    model_id: Text<'a>,
    tokens: Object<Usage>,
    finish: Text<'a>,
    error: Object<Failure<'a>>,
    r#type: Text<'a>,
    text: Text<'a>,
    synthetic: Flag,
    reason: Text<'a>,
    url: Text<'a>,
    filename: Text<'a>,
    prompt: Text<'a>,
    tool: Text<'a>,
    #[serde(rename = "callID")]
    call_id: Text<'a>,
    state: Object<ToolState<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    created: Stamp,
    completed: Stamp,
    start: Stamp,
    end: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    total: Number,
    input: Number,
    output: Number,
    reasoning: Number,
    cache: Object<Cache>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: Number,
    write: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Failure<'a> {
    name: Text<'a>,
    data: Object<Detail<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolState<'a> {
    status: Text<'a>,
    input: Raw<'a>,
    output: Text<'a>,
    error: Text<'a>,
    metadata: Object<Detail<'a>>,
    attachments: Content<'a, Detail<'a>>,
    time: Object<Times>,
}

/// The few fields that matter in an error's data, an attachment, and a tool's input and metadata.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Detail<'a> {
    message: Text<'a>,
    url: Text<'a>,
    exit: Number,
    #[serde(rename = "sessionId")]
    session_id: Text<'a>,
    subagent_type: Text<'a>,
    description: Text<'a>,
}

impl Decoder for OpenCode {
    type Clues = Option<Session>;

    fn read(line: &str) -> Result<(Reading, Option<Session>), Unread> {
        let row: Row = json::record(line, "OpenCode")?;
        let data = &row.data;
        match &*row.table {
            "session" => {
                let mut reading = Reading::at(data.time_created.0.or(data.time.created.0));
                reading.facts.extend(data.directory.owned().map(Fact::Cwd));
                reading
                    .facts
                    .extend(data.title.owned().filter(|title| !title.starts_with("New session - ")).map(Fact::Title));
                let session = Session { created: reading.at, is_subagent: !data.parent_id.is_empty() };
                Ok((reading, Some(session)))
            }
            "message" if data.role.is_empty() => Err(Unread::Malformed("message".into())),
            "message" => Ok((message(&row), None)),
            "part" => Ok((part(row)?, None)),
            table => Err(Unread::unknown(table)),
        }
    }

    fn fold(&mut self, reading: &mut Reading, session: Option<Session>) {
        self.session = session.or(self.session);
        let Some(session) = self.session else { return };
        let copied = reading.at.zip(session.created).is_some_and(|(at, created)| at < created);
        reading.calls().for_each(|call| call.copied = copied);
        if session.is_subagent {
            reading.delegate();
        }
    }
}

/// A key that a row shares with its copies.
fn scope(created: Stamp, row: &Row) -> Key {
    if created.0.is_some() { Key(0).at(created.0) } else { Key::of(&*row.id) }
}

fn ends_turn(finish: &str) -> bool {
    !matches!(finish, "" | "tool-calls" | "unknown")
}

fn message(row: &Row) -> Reading {
    let data = &row.data;
    let mut reading = Reading::at(data.time.created.0);
    let scope = scope(data.time.created, row);
    let usage = &data.tokens;
    let mut tokens = Tokens {
        input_tokens: usage.input.count(),
        cache_read_tokens: usage.cache.read.count(),
        cache_write_tokens: usage.cache.write.count(),
        output_tokens: usage.output.count(),
    };
    // Releases and providers differ on whether the output includes reasoning. The total tells which.
    tokens.output_tokens += (usage.total.count() - tokens.total()).clamp(0, usage.reasoning.count());
    let identity = scope.and(&*data.model_id).with(tokens.context()).with(tokens.output_tokens);
    reading.bill(ModelCall { identity, ..ModelCall::new(Key::of(&*row.id), &data.model_id, tokens) });
    if let Some(name) = data.error.name.given() {
        let kind = if name == "MessageAbortedError" { EventKind::Interrupt } else { EventKind::Error };
        reading.push(scope.and("error"), kind, data.error.data.message.given().unwrap_or(name)).at =
            data.time.completed.0;
    }
    if ends_turn(&data.finish) || !data.error.name.is_empty() {
        reading.facts.push(Fact::TurnEnded);
    }
    reading
}

fn part(row: Row) -> Result<Reading, Unread> {
    let data = &row.data;
    let mut reading = Reading::at(data.time.start.0.or(data.state.time.start.0).or(row.created.0));
    let scope = scope(row.created, &row).and(&*row.role).and(&*data.r#type);
    match &*data.r#type {
        "text" | "reasoning" => {
            let kind = match (&*data.r#type, &*row.role) {
                ("reasoning", _) => EventKind::Thinking,
                _ if data.synthetic.0 => EventKind::Notice,
                (_, "user") => EventKind::UserMessage,
                _ if row.summary.0 => EventKind::Compaction,
                _ => EventKind::AssistantMessage,
            };
            // Text that still streams cannot be keyed by its content, so it is a draft under the row's id.
            let draft = Key::of(&*row.id);
            let streams = &*row.role != "user" && data.time.start.0.is_some();
            if streams && data.time.end.0.is_none() {
                reading.say(draft, kind, &*data.text);
            } else {
                reading.facts.extend(streams.then_some(Fact::Retract(draft)));
                reading.say(scope.and(&*data.text).at(data.time.start.0), kind, &*data.text);
            }
        }
        "tool" => tool_call(&mut reading, scope.and(data.call_id.given().unwrap_or(&row.id)), data),
        "file" => {
            let mut body = Body::from(format!("Attached {}", data.filename.given().unwrap_or("a file")));
            body.attach_url(&data.url);
            reading.say(scope.and(&*data.url), EventKind::Notice, body);
        }
        "subtask" => reading.say(scope.and(&*data.prompt), EventKind::UserCommand, &*data.prompt),
        "retry" => reading.say(scope.at(data.time.created.0), EventKind::Error, &*data.error.data.message),
        "step-finish" => reading.facts.extend(ends_turn(&data.reason).then_some(Fact::TurnEnded)),
        kind if IGNORED_PARTS.contains(&kind) => {}
        kind => return Err(Unread::unknown(&format!("part/{kind}"))),
    }
    Ok(reading)
}

fn tool_call(reading: &mut Reading, key: Key, data: &Data) {
    let state = &data.state;
    let action = action(&data.tool);
    reading.push(key, EventKind::ToolInvocation, tool::call(&data.tool, action, state.input));
    if let (Action::Subagent, Ok(agent)) = (action, state.metadata.session_id.parse()) {
        let Object(input): Object<Detail> = json::parse(state.input);
        reading.facts.push(Fact::Subagent(SubagentNote {
            agent: Some(agent),
            agent_type: input.subagent_type.owned(),
            description: input.description.owned(),
            started_by: Some(key),
        }));
    }
    if matches!(&*state.status, "completed" | "error") {
        let mut body = Body::from(&*state.output);
        body.append(&*state.error);
        state.attachments.blocks.iter().for_each(|file| body.attach_url(&file.url));
        reading.result(key, body, &*state.status == "error" || state.metadata.exit.is_failure()).at = state.time.end.0;
    }
}

fn action(tool: &str) -> Action {
    match tool {
        "bash" | "shell" => Action::Shell,
        "read" => Action::Read,
        "edit" | "multiedit" | "write" | "patch" | "apply_patch" => Action::Edit,
        "grep" | "glob" | "list" | "lsp" => Action::Search,
        "webfetch" | "websearch" | "codesearch" => Action::Web,
        "task" => Action::Subagent,
        "todowrite" | "todoread" | "plan_enter" | "plan_exit" => Action::Plan,
        "question" => Action::Ask,
        // An MCP tool is named `<server>_<tool>`.
        _ if tool.contains('_') => Action::Mcp,
        _ => Action::Other,
    }
}
