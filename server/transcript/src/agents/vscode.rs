//! VS Code's chats, as the recorder replays them: a header, and each request with its whole response.

use kcap_api::{Action, EventKind, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, Unread,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Strings, Text},
    tool,
};

/// The answers to a confirmation that stop a tool: denied and skipped.
const REFUSALS: [i64; 2] = [0, 5];

#[derive(Default, Serialize, Deserialize)]
pub struct VsCode {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    session_id: Text<'a>,
    creation_date: Stamp,
    custom_title: Text<'a>,
    request_id: Text<'a>,
    timestamp: Stamp,
    model_id: Text<'a>,
    message: Content<'a, Part<'a>>,
    response: Content<'a, Part<'a>>,
    result: Option<Object<Outcome<'a>>>,
    is_canceled: Flag,
    prompt_tokens: Number,
    completion_tokens: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    kind: Text<'a>,
    text: Text<'a>,
    value: Strings<'a>,
    name: Text<'a>,
    inline_reference: Object<Resource<'a>>,
    tool_id: Text<'a>,
    tool_call_id: Text<'a>,
    invocation_message: Content<'a, Part<'a>>,
    past_tense_message: Content<'a, Part<'a>>,
    is_complete: Flag,
    is_confirmed: Raw<'a>,
    tool_specific_data: Object<Terminal<'a>>,
    result_details: Object<Details<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Resource<'a> {
    name: Text<'a>,
    path: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Terminal<'a> {
    command_line: Object<Details<'a>>,
    terminal_command_state: Object<Details<'a>>,
    terminal_command_output: Object<Details<'a>>,
}

/// The fields of several small objects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    r#type: Number,
    original: Text<'a>,
    text: Text<'a>,
    message: Text<'a>,
    exit_code: Number,
    is_error: Flag,
    output: Content<'a, Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Outcome<'a> {
    error_details: Object<Details<'a>>,
    metadata: Object<Metadata<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    prompt_tokens: Number,
    output_tokens: Number,
    resolved_model: Text<'a>,
}

impl Content<'_, Part<'_>> {
    /// A string, or the text of Markdown objects.
    fn words(&self) -> String {
        let parts = self.blocks.iter().map(|part| part.text.to_string() + &part.value.0.concat());
        parts.fold(self.text.to_string(), |all, part| all + &part)
    }
}

impl Decoder for VsCode {
    type Clues = ();

    fn read(line: &str) -> Result<(Reading, ()), Unread> {
        let record: Record = json::record(line, "VS Code")?;
        let mut reading = Reading::at(record.timestamp.0.or(record.creation_date.0));
        match (record.request_id.given(), record.session_id.given()) {
            (Some(id), _) => request(&mut reading, Key::of(id), &record),
            (None, Some(_)) => reading.facts.extend(record.custom_title.owned().map(Fact::Title)),
            (None, None) => return Err(Unread::unknown("")),
        }
        Ok((reading, ()))
    }
}

fn request(reading: &mut Reading, key: Key, record: &Record) {
    reading.say(key, EventKind::UserMessage, record.message.words());
    // Parts are merged as a response streams, so what is said is keyed by the number of tool calls before it.
    for (round, parts) in record.response.blocks.split_inclusive(|part| !part.tool_call_id.is_empty()).enumerate() {
        let (mut thought, mut said) = (Body::default(), String::new());
        for part in parts {
            match &*part.kind {
                "" | "markdownContent" => said += &part.value.0.concat(),
                "thinking" => thought.append(part.value.0.concat()),
                "inlineReference" => {
                    let Resource { name, path } = &*part.inline_reference;
                    said += part.name.given().or(name.given()).or(path.rsplit('/').next()).unwrap_or_default();
                }
                _ => {}
            }
        }
        reading.say(key.and("thinking").nth(round), EventKind::Thinking, thought);
        reading.say(key.nth(round), EventKind::AssistantMessage, said);
        if let Some(part) = parts.last().filter(|part| !part.tool_id.is_empty()) {
            tool_call(reading, key.and(&*part.tool_call_id), part);
        }
    }
    let Some(result) = &record.result else { return };
    match &*result.error_details.message {
        message if record.is_canceled.0 || message == "Canceled" => {
            reading.push(key.and("canceled"), EventKind::Interrupt, message);
        }
        message => reading.say(key.and("error"), EventKind::Error, message),
    }
    reading.facts.push(Fact::TurnEnded);
    let metadata = &result.metadata;
    let tokens = Tokens {
        input_tokens: Number(record.prompt_tokens.0.or(metadata.prompt_tokens.0)).count(),
        output_tokens: Number(record.completion_tokens.0.or(metadata.output_tokens.0)).count(),
        ..Tokens::default()
    };
    let model = metadata.resolved_model.given().unwrap_or(record.model_id.trim_start_matches("copilot/"));
    reading.bill(ModelCall::new(key, model, tokens));
}

fn tool_call(reading: &mut Reading, key: Key, part: &Part) {
    let (terminal, details) = (&part.tool_specific_data, &part.result_details);
    let (action, input) = match terminal.command_line.original.owned() {
        Some(command) => (Action::Shell, command),
        None => (tool::action(part.tool_id.trim_start_matches("copilot_")), part.invocation_message.words()),
    };
    reading.push(
        key,
        EventKind::ToolInvocation,
        tool::freeform(&part.tool_id, action, &input.clone(), input, Vec::new()),
    );
    if part.is_complete.0 {
        let Object(answer): Object<Details> = json::parse(part.is_confirmed);
        let refused = answer.r#type.0.is_some_and(|answer| REFUSALS.contains(&answer))
            || part.is_confirmed.is_some_and(|answer| answer.get() == "false");
        let texts = [
            terminal.terminal_command_output.text.to_string(),
            details.output.words(),
            part.past_tense_message.words(),
        ];
        let output = texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        reading.result(
            key,
            output,
            refused || details.is_error.0 || terminal.terminal_command_state.exit_code.is_failure(),
        );
    }
}
