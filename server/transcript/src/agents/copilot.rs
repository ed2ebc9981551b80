//! GitHub Copilot CLI's events. Subagents write into their session's file.

use std::collections::BTreeMap;

use kcap_api::{Action, EventKind, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    json::{self, Content, Flag, Number, Object, Raw, Stamp, Text},
    message::{Failure, cache_included, gain},
    tool,
};

/// How the types of bookkeeping events begin.
const IGNORED: &[&str] = &[
    "session.",
    "hook.",
    "permission.",
    "model.",
    "subagent.",
    "skill.",
    "system.message",
    "assistant.turn_",
    "assistant.intent",
    "tool.user_requested",
    "external_tool.",
];

#[derive(Default, Serialize, Deserialize)]
pub struct Copilot {
    /// Calls are recorded one by one, so the summaries only repeat them.
    is_itemised: bool,
    /// How many replies this run of the program has written.
    replies: i64,
    /// The summary that the run before left.
    summary: Summary,
    model: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    requests: i64,
    tokens: BTreeMap<String, Tokens>,
}

#[derive(Default)]
pub enum Clue {
    #[default]
    None,
    Resumed,
    Reply(Option<String>),
    Itemised,
    Shutdown(Key, Summary),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    r#type: Text<'a>,
    id: Text<'a>,
    timestamp: Stamp,
    agent_id: Text<'a>,
    data: Object<Data<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Data<'a> {
    context: Object<Context<'a>>,
    branch: Text<'a>,
    content: Text<'a>,
    source: Text<'a>,
    model: Text<'a>,
    reasoning_text: Text<'a>,
    tool_requests: Content<'a, Request<'a>>,
    tool_call_id: Text<'a>,
    parent_tool_call_id: Text<'a>,
    tool_name: Text<'a>,
    arguments: Raw<'a>,
    success: Flag,
    result: Object<Outcome<'a>>,
    error: Content<'a, Failure<'a>>,
    shell_execution: Object<Shell>,
    message: Text<'a>,
    reason: Text<'a>,
    title: Text<'a>,
    agent_name: Text<'a>,
    agent_description: Text<'a>,
    summary_content: Text<'a>,
    usage: Object<Usage<'a>>,
    compaction_tokens_used: Object<Usage<'a>>,
    model_metrics: Object<BTreeMap<String, Object<Metrics<'a>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Context<'a> {
    cwd: Text<'a>,
    branch: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Request<'a> {
    tool_call_id: Text<'a>,
    name: Text<'a>,
    arguments: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Outcome<'a> {
    content: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Shell {
    exit_code: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Usage<'a> {
    model: Text<'a>,
    input_tokens: Number,
    output_tokens: Number,
    cache_read_tokens: Number,
    cache_write_tokens: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Metrics<'a> {
    requests: Object<Requests>,
    usage: Object<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    count: Number,
}

/// `workspace.yaml`, as JSON.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Workspace<'a> {
    name: Text<'a>,
    summary: Text<'a>,
    user_named: Flag,
}

impl Usage<'_> {
    fn tokens(&self) -> Tokens {
        cache_included(self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens)
    }
}

impl Data<'_> {
    fn failure(&self) -> &str {
        self.error.blocks.first().map_or(&self.error.text, |failure| &failure.message)
    }
}

impl Decoder for Copilot {
    type Clues = Clue;

    fn read(line: &str) -> Result<(Reading, Clue), Unread> {
        let Record { r#type, id, timestamp, agent_id, data } = json::record(line, "Copilot")?;
        let (mut reading, mut clue) = (Reading::at(timestamp.0), Clue::None);
        reading.agent = agent_id.given().or(data.parent_tool_call_id.given()).and_then(|id| id.parse().ok());
        let key = Key::of(id.given().unwrap_or(line));
        match &*r#type {
            "session.start" | "session.resume" => {
                reading.facts.extend(data.context.cwd.owned().map(Fact::Cwd));
                reading.facts.extend(data.context.branch.owned().map(Fact::Branch));
                clue = Clue::Resumed;
            }
            "session.context_changed" => reading.facts.extend(data.branch.owned().map(Fact::Branch)),
            "session.title_changed" => reading.facts.extend(data.title.owned().map(Fact::Title)),
            "user.message" => {
                let is_typed = reading.agent.is_some() || matches!(&*data.source, "" | "user");
                reading.say(key, if is_typed { EventKind::UserMessage } else { EventKind::Notice }, &*data.content);
            }
            "assistant.message" => {
                reading.say(key.and("thinking"), EventKind::Thinking, &*data.reasoning_text);
                reading.say(key, EventKind::AssistantMessage, &*data.content);
                for request in &data.tool_requests.blocks {
                    invoke(&mut reading, &request.tool_call_id, &request.name, request.arguments);
                }
                reading.facts.extend(data.tool_requests.blocks.is_empty().then_some(Fact::TurnEnded));
                clue = Clue::Reply(data.model.owned());
            }
            "assistant.reasoning" => reading.say(key, EventKind::Thinking, &*data.content),
            "tool.execution_start" => invoke(&mut reading, &data.tool_call_id, &data.tool_name, data.arguments),
            "tool.execution_complete" => {
                let mut body = Body::from(&*data.result.content);
                body.append(data.failure());
                let exit = data.shell_execution.exit_code.0.or_else(|| stated_exit(&data.result.content));
                reading.result(Key::of(&*data.tool_call_id), body, !data.success.0 || Number(exit).is_failure());
            }
            "subagent.started" => reading.facts.push(Fact::Subagent(SubagentNote {
                agent: reading.agent.clone().or_else(|| data.tool_call_id.parse().ok()),
                agent_type: data.agent_name.owned(),
                description: data.agent_description.owned(),
                started_by: Some(Key::of(&*data.tool_call_id)),
            })),
            "subagent.failed" => reading.say(key, EventKind::Error, data.failure()),
            "session.error" => reading.say(key, EventKind::Error, &*data.message),
            "abort" => _ = reading.push(key, EventKind::Interrupt, &*data.reason),
            "system.notification" => reading.say(key, EventKind::Notice, &*data.content),
            "session.compaction_complete" => {
                reading.say(key, EventKind::Compaction, &*data.summary_content);
                let usage = &data.compaction_tokens_used;
                reading.bill(ModelCall::new(key, &usage.model, usage.tokens()));
            }
            "session.usage_record" => {
                reading.bill(ModelCall::new(key, &data.usage.model, data.usage.tokens()));
                clue = Clue::Itemised;
            }
            "session.shutdown" => {
                reading.facts.push(Fact::Ended);
                let requests = data.model_metrics.values().map(|metrics| metrics.requests.count.count()).sum();
                let tokens = data.model_metrics.iter().map(|(model, metrics)| (model.clone(), metrics.usage.tokens()));
                clue = Clue::Shutdown(key, Summary { requests, tokens: tokens.collect() });
            }
            kind if IGNORED.iter().any(|start| kind.starts_with(start)) => {}
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, clue))
    }

    fn fold(&mut self, reading: &mut Reading, clue: Clue) {
        match clue {
            Clue::None => reading.name_model(&mut self.model, None),
            Clue::Resumed => self.replies = 0,
            Clue::Reply(model) => {
                self.replies += 1;
                reading.name_model(&mut self.model, model);
            }
            Clue::Itemised => self.is_itemised = true,
            Clue::Shutdown(..) if self.is_itemised => {}
            Clue::Shutdown(key, summary) => {
                for (model, tokens) in self.new_in(&summary) {
                    reading.bill(ModelCall { summed: true, ..ModelCall::new(key.and(&model), &model, tokens) });
                }
                (self.summary, self.replies) = (summary, 0);
            }
        }
    }

    fn read_sidecar(record: &str) -> Result<Reading, Unread> {
        let Workspace { name, summary, user_named } = json::record(record, "Copilot")?;
        let title = name.owned().or(summary.owned()).map(if user_named.0 { Fact::Renamed } else { Fact::Title });
        Ok(Reading { facts: title.into_iter().collect(), ..Reading::default() })
    }
}

impl Copilot {
    /// Some versions sum up one run and others the whole session, with no mark. A summary of the whole has room for the
    /// last one's requests beside this run's, and none of its figures is lower.
    fn new_in(&self, summary: &Summary) -> BTreeMap<String, Tokens> {
        let gains = || {
            let mut gains = summary.tokens.clone();
            for (model, &before) in &self.summary.tokens {
                let now = gains.get_mut(model)?;
                *now = gain(before, *now)?;
            }
            Some(gains)
        };
        let has_room = summary.requests >= self.summary.requests + self.replies;
        has_room.then(gains).flatten().unwrap_or_else(|| summary.tokens.clone())
    }
}

fn invoke(reading: &mut Reading, id: &str, name: &str, arguments: Raw<'_>) {
    // Only an MCP tool has a dash in its name.
    let body =
        if name.contains('-') { tool::call(name, Action::Mcp, arguments) } else { tool::by_name(name, arguments) };
    reading.push(Key::of(id), EventKind::ToolInvocation, body);
}

/// Older versions give a command's exit code only in a tag on the last line of its output.
fn stated_exit(output: &str) -> Option<i64> {
    let tag = output.lines().next_back()?.strip_circumfix('<', '>')?;
    tag.rsplit_once(" with exit code ")?.1.parse().ok()
}
