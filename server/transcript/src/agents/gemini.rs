//! Gemini CLI's chats: a log in which a message is written again, under its id, whenever it changes.

use kcap_api::{Action, EventKind, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    build::between,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Strings, Text},
    tool,
};

/// How the parts begin that Gemini, not a person, files under the user's role.
const CONTEXT: &[&str] = &["<session_context>", "<loaded_context>", "This is the Gemini CLI. We are setting up"];

#[derive(Default, Serialize, Deserialize)]
pub struct Gemini {
    session: Option<Key>,
    is_subagent: bool,
    /// After a summary, the messages that were kept are written again under new ids, until a `$patch`.
    in_compression: bool,
}

#[derive(Default)]
pub enum Clue {
    #[default]
    None,
    Header {
        session: Key,
        is_subagent: bool,
    },
    Message {
        has_unique_id: bool,
    },
    Summary,
    HistoryEdit,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    session_id: Text<'a>,
    start_time: Stamp,
    kind: Text<'a>,
    summary: Text<'a>,
    id: Text<'a>,
    timestamp: Stamp,
    r#type: Text<'a>,
    content: Content<'a, Part<'a>>,
    display_content: Content<'a, Part<'a>>,
    thoughts: Content<'a, Thought<'a>>,
    tool_calls: Content<'a, ToolCall<'a>>,
    model: Text<'a>,
    tokens: Object<Usage>,
    #[serde(rename = "$set")]
    set: Option<Update<'a>>,
    #[serde(rename = "$patch")]
    patch: Raw<'a>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Update<'a> {
    summary: Text<'a>,
    messages: Content<'a, Listed<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Listed<'a> {
    r#type: Text<'a>,
    content: Content<'a, Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    text: Text<'a>,
    thought: Flag,
    inline_data: Object<Inline<'a>>,
    function_response: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Inline<'a> {
    mime_type: Text<'a>,
    data: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct FunctionResponse<'a> {
    response: Strings<'a>,
    parts: Content<'a, Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Thought<'a> {
    subject: Text<'a>,
    description: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    args: Raw<'a>,
    status: Text<'a>,
    timestamp: Stamp,
    result: Content<'a, Part<'a>>,
    agent_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delegation<'a> {
    agent_name: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input: Number,
    cached: Number,
    output: Number,
    thoughts: Number,
    tool: Number,
}

impl Content<'_, Part<'_>> {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let parts = self.blocks.iter().filter(|part| !part.thought.0).map(|part| &part.text);
        [&self.text].into_iter().chain(parts).filter_map(Text::given)
    }

    fn attach_to(&self, body: &mut Body) {
        self.blocks.iter().for_each(|part| body.attach(&part.inline_data.mime_type, &part.inline_data.data));
    }

    fn summary(&self) -> Option<&str> {
        let text = self.texts().next()?.trim_start();
        let opens = text.starts_with("<state_snapshot>") || text.starts_with("<scratchpad>");
        between(text, "<state_snapshot>", "</state_snapshot>").filter(|_| opens).map(str::trim)
    }
}

impl Decoder for Gemini {
    type Clues = Clue;

    fn read(line: &str) -> Result<(Reading, Clue), Unread> {
        let record: Record = json::record(line, "Gemini")?;
        let mut reading = Reading::at(record.timestamp.0.or(record.start_time.0));
        let key = Key::of(record.id.given().unwrap_or(line));
        let mut clue = Clue::Message { has_unique_id: record.id.len() >= 32 };
        let text = || record.content.texts().collect::<String>();
        match &*record.r#type {
            "user" if let Some(summary) = record.content.summary() => {
                reading.say(Key::of(summary), EventKind::Compaction, summary);
                clue = Clue::Summary;
            }
            "user" => user(&mut reading, key, &record),
            "gemini" => reply(&mut reading, key, &record),
            "info" if text().starts_with("Request cancelled") => reading.say(key, EventKind::Interrupt, text()),
            "info" | "warning" => reading.say(key, EventKind::Notice, text()),
            "error" => {
                reading.say(key, EventKind::Error, text());
                reading.facts.push(Fact::TurnEnded);
            }
            "" if let Some(update) = &record.set => {
                reading.facts.extend(update.summary.owned().map(Fact::Title));
                // The list repeats the history, of which only a summary is new.
                let from_user = update.messages.blocks.iter().filter(|message| &*message.r#type == "user");
                for summary in from_user.filter_map(|message| message.content.summary()) {
                    reading.say(Key::of(summary), EventKind::Compaction, summary);
                }
                clue = if update.messages.blocks.is_empty() { Clue::None } else { Clue::HistoryEdit };
            }
            // These take turns out of the model's context, but the turns did happen.
            "" if record.patch.or(record.rewind_to).is_some() => clue = Clue::HistoryEdit,
            "" if !record.session_id.is_empty() => {
                reading.facts.extend(record.summary.owned().map(Fact::Title));
                clue = Clue::Header { session: Key::of(&*record.session_id), is_subagent: &*record.kind == "subagent" };
            }
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, clue))
    }

    fn fold(&mut self, reading: &mut Reading, clue: Clue) {
        match clue {
            Clue::None => {}
            Clue::Header { session, is_subagent } => (self.session, self.is_subagent) = (Some(session), is_subagent),
            Clue::Summary => self.in_compression = true,
            Clue::HistoryEdit => self.in_compression = false,
            Clue::Message { has_unique_id } => {
                for call in reading.calls() {
                    // A copy has no usage.
                    self.in_compression = false;
                    if let Some(session) = self.session.filter(|_| !has_unique_id) {
                        call.identity = session.with(call.key.0);
                    }
                }
                if self.in_compression {
                    *reading = Reading::at(reading.at);
                }
            }
        }
        if self.is_subagent {
            reading.delegate();
        }
    }
}

fn user(reading: &mut Reading, key: Key, record: &Record) {
    // Tool results are read from the calls that they answer.
    if record.content.blocks.iter().any(|part| part.function_response.is_some()) {
        return;
    }
    let (mut body, injected) = without_hook_context(&record.content);
    // `content` also holds the files that the prompt mentions.
    if record.display_content.texts().next().is_some() {
        body = without_hook_context(&record.display_content).0;
    }
    record.content.attach_to(&mut body);
    match body.text.strip_prefix("I ran the following shell command:\n```sh\n").and_then(|run| run.split_once("\n```"))
    {
        Some((command, output)) => {
            reading.say(key, EventKind::UserCommand, format!("!{command}"));
            reading.say(key.and("output"), EventKind::Notice, output.trim());
            reading.facts.push(Fact::TurnEnded);
        }
        None if body.text == "System: Please continue." => reading.say(key, EventKind::Notice, body),
        None => reading.say(key, EventKind::UserMessage, body),
    }
    reading.say(key.and("hooks"), EventKind::Notice, injected);
}

/// What a person typed, and what hooks added to it.
fn without_hook_context(content: &Content<Part>) -> (Body, Body) {
    let (mut typed, mut injected) = (Body::default(), Body::default());
    for mut text in content.texts().filter(|text| !CONTEXT.iter().any(|start| text.trim_start().starts_with(start))) {
        while let Some((before, rest)) = text.split_once("<hook_context>")
            && let Some((context, after)) = rest.split_once("</hook_context>")
        {
            typed.append(before.trim());
            injected.append(context);
            text = after.trim_start();
        }
        typed.append(text);
    }
    (typed, injected)
}

fn reply(reading: &mut Reading, key: Key, record: &Record) {
    for (index, thought) in record.thoughts.blocks.iter().enumerate() {
        let mut body = Body::from(&*thought.subject);
        body.append(&*thought.description);
        reading.say(key.nth(index), EventKind::Thinking, body);
    }
    let text: String = record.content.texts().collect();
    if record.tool_calls.blocks.is_empty() && !text.is_empty() {
        reading.facts.push(Fact::TurnEnded);
    }
    reading.say(key, EventKind::AssistantMessage, text);
    for (index, call) in record.tool_calls.blocks.iter().enumerate() {
        tool_call(reading, call.id.given().map_or(key.and("call").nth(index), |id| key.and(id)), call);
    }
    let usage = &record.tokens;
    let tokens = Tokens {
        input_tokens: (usage.input.count() - usage.cached.count()).max(0) + usage.tool.count(),
        cache_read_tokens: usage.cached.count(),
        cache_write_tokens: 0,
        output_tokens: usage.output.count() + usage.thoughts.count(),
    };
    reading.bill(ModelCall::new(key, &record.model, tokens));
}

fn tool_call(reading: &mut Reading, key: Key, call: &ToolCall) {
    let action = action(&call.name);
    reading.push(key, EventKind::ToolInvocation, tool::call(&call.name, action, call.args));
    if let Some(Ok(agent)) = call.agent_id.given().map(str::parse) {
        let Object(delegation): Object<Delegation> = json::parse(call.args);
        let agent_type = delegation.agent_name.owned().or(call.name.owned());
        let note = SubagentNote { agent: Some(agent), agent_type, description: None, started_by: Some(key) };
        reading.facts.push(Fact::Subagent(note));
    }
    if !matches!(&*call.status, "success" | "error" | "cancelled") {
        return;
    }
    let mut body = Body::default();
    for part in &call.result.blocks {
        let Object(answer): Object<FunctionResponse> = json::parse(part.function_response);
        for text in &answer.response.0 {
            let inner = text.strip_circumfix("<untrusted_context>\n", "</untrusted_context>");
            body.append(inner.map_or(&**text, str::trim_end));
        }
        answer.parts.attach_to(&mut body);
    }
    call.result.texts().for_each(|text| body.append(text));
    call.result.attach_to(&mut body);
    // A command that exits with an error still has the status `success`. Its code is among the closing lines.
    let exit = body.text.lines().rev().take(5).find_map(|line| line.strip_prefix("Exit Code: ")?.parse::<i64>().ok());
    let failed = &*call.status != "success" || action == Action::Shell && Number(exit).is_failure();
    reading.result(key, body, failed).at = call.timestamp.0;
}

fn action(tool: &str) -> Action {
    match tool {
        "run_shell_command" => Action::Shell,
        "read_file" | "read_many_files" => Action::Read,
        "replace" | "write_file" => Action::Edit,
        "glob" | "grep_search" | "search_file_content" | "list_directory" => Action::Search,
        "web_fetch" | "google_web_search" => Action::Web,
        "invoke_agent" | "delegate_to_agent" | "codebase_investigator" | "generalist" => Action::Subagent,
        "write_todos" | "enter_plan_mode" | "exit_plan_mode" => Action::Plan,
        "ask_user" => Action::Ask,
        _ if tool.starts_with("mcp_") => Action::Mcp,
        _ => Action::Other,
    }
}
