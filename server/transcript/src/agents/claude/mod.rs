//! Claude Code's transcripts.

mod prompt;
mod record;

use kcap_api::{Action, AgentId, EventKind, Tokens};
use serde::{Deserialize, Serialize};

use self::record::{Attachment, Record, SubagentMeta};
use crate::{
    Decoder, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    build::{between, remember},
    json::{self, Content, Strings},
    tool,
};

/// Records that hold settings or bookkeeping, or repeat what other records say.
#[rustfmt::skip]
const IGNORED: &[&str] = &[
    "agent-color", "agent-name", "agent-setting", "api-request", "api-request-blob", "api-request-resumed",
    "api-request-route", "api-request-shape", "artifact-autoreact-ledger", "artifact-comment-monitor", "atis-latch",
    "attribution-snapshot", "bridge-session", "call-started", "content-replacement", "continued-in", "cost-state",
    "data-flow-incomplete", "data-flow-records", "derived-from", "dev-mods", "ended-by-model", "file-history-delta",
    "file-history-snapshot", "fork-context-ref", "fork-request", "frame-link", "history-suppression", "host-row",
    "hybrid-organization", "isolation-latch", "last-prompt", "marble-origami-commit", "marble-origami-snapshot",
    "memory-mode", "mode", "observer-ref", "permission-mode", "pr-link", "progress", "queue-operation", "relocated",
    "repl-mode", "resume-head-vouch", "session-model", "session-owner", "speculation-accept", "tag", "task-summary",
    "tombstone", "tools-used", "worktree-state",
];

#[derive(Default, Serialize, Deserialize)]
pub struct Claude {
    /// Whether the source is a subagent's own file, which its first message shows.
    is_subagent: Option<bool>,
    cwd: String,
    branch: String,
    model: String,
    /// The last record of each sidechain that is written into the main file without an agent id.
    sidechains: Vec<(Key, AgentId)>,
    /// Open calls whose ids may be used again, and the keys that they were given.
    aliases: Vec<(Key, Key)>,
}

#[derive(Default)]
pub struct Clues {
    /// Set for a record of the conversation.
    link: Option<Link>,
    /// Tool calls with ids like `call_0`, which some gateways hand out again in every reply.
    reused_ids: Vec<Key>,
    is_summary: bool,
}

struct Link {
    record: Key,
    parent: Key,
    is_sidechain: bool,
}

impl Decoder for Claude {
    type Clues = Clues;

    fn read(line: &str) -> Result<(Reading, Clues), Unread> {
        let mut record: Record = json::record(line, "Claude Code")?;
        let (mut reading, mut clues) = (Reading::at(record.timestamp.0), Clues::default());
        let key = Key::of(record.uuid.given().unwrap_or(line));
        let kind = std::mem::take(&mut record.r#type);
        match &*kind {
            "user" | "assistant" | "system" | "attachment" | "progress" if !record.uuid.is_empty() => {
                let parent = Key::of(&*record.parent_uuid);
                clues.link = Some(Link { record: key, parent, is_sidechain: record.is_sidechain.0 });
                reading.agent =
                    record.agent_id.given().filter(|_| record.is_sidechain.0).and_then(|id| id.parse().ok());
            }
            _ => {}
        }
        if !IGNORED.contains(&&*kind) {
            reading.facts.extend(record.cwd.owned().map(Fact::Cwd));
            reading.facts.extend(record.git_branch.owned().filter(|name| name != "HEAD").map(Fact::Branch));
        }
        match &*kind {
            "user" | "assistant" if record.message.is_blank() => {
                return Err(Unread::Malformed(kind.into()));
            }
            "user" => user(&mut reading, key, record),
            "assistant" => assistant(&mut reading, key, record, &mut clues),
            "system" => system(&mut reading, key, record),
            "attachment" => attachment(&mut reading, key, &record.attachment),
            "ai-title" => reading.facts.extend(record.ai_title.owned().map(Fact::Title)),
            "custom-title" => reading.facts.extend(record.custom_title.owned().map(Fact::Renamed)),
            "summary" => {
                clues.is_summary = true;
                reading.facts.extend(record.summary.owned().map(Fact::Title));
            }
            kind if IGNORED.contains(&kind) => {}
            kind => return Err(Unread::unknown(kind)),
        }
        Ok((reading, clues))
    }

    fn fold(&mut self, reading: &mut Reading, clues: Clues) {
        // The summaries at the head of an old file describe other sessions.
        if clues.is_summary && self.is_subagent.is_none() {
            reading.facts.clear();
        }
        if let Some(link) = clues.link {
            self.assign_thread(reading, &link);
            self.separate_calls(reading, link.record, &clues.reused_ids);
        }
        reading.facts.retain_mut(|fact| match fact {
            Fact::Cwd(cwd) => changes(&mut self.cwd, cwd),
            Fact::Branch(branch) => changes(&mut self.branch, branch),
            Fact::Call(call) if call.model.is_empty() && call.web_searches > 0 => {
                call.model.clone_from(&self.model);
                true
            }
            Fact::Call(call) => {
                self.model.clone_from(&call.model);
                true
            }
            _ => true,
        });
    }

    fn read_sidecar(line: &str) -> Result<Reading, Unread> {
        let meta: SubagentMeta = json::record(line, "subagent metadata")?;
        let note = SubagentNote {
            agent: None,
            agent_type: meta.agent_type.owned(),
            description: meta.description.owned(),
            started_by: meta.tool_use_id.given().map(Key::of),
        };
        Ok(Reading { facts: vec![Fact::Subagent(note)], ..Reading::default() })
    }
}

impl Claude {
    fn assign_thread(&mut self, reading: &mut Reading, link: &Link) {
        let is_subagent = *self.is_subagent.get_or_insert(link.is_sidechain);
        if link.is_sidechain {
            reading.delegate();
        }
        if is_subagent {
            reading.agent = None;
        } else if link.is_sidechain && reading.agent.is_none() {
            let continued = self.sidechains.iter().position(|(last, _)| *last == link.parent);
            reading.agent = match continued {
                Some(index) => Some(self.sidechains.remove(index).1),
                // Parallel tool results branch off a record that is no longer the last.
                None if link.parent != Key::of("") && !self.sidechains.is_empty() => {
                    self.sidechains.last().map(|(_, agent)| agent.clone())
                }
                None => format!("sidechain-{:08x}", link.record.0 as u32).parse().ok(),
            };
            if let Some(agent) = &reading.agent {
                remember(&mut self.sidechains, (link.record, agent.clone()));
            }
        }
    }

    fn separate_calls(&mut self, reading: &mut Reading, record: Key, reused_ids: &[Key]) {
        for event in &mut reading.events {
            if reused_ids.contains(&event.key) {
                let alias = record.with(event.key.0);
                remember(&mut self.aliases, (event.key, alias));
                event.key = alias;
            } else if let Some(index) = self.aliases.iter().rposition(|(id, _)| id.partner() == event.key) {
                event.key = self.aliases.remove(index).1.partner();
            }
        }
    }
}

fn changes(known: &mut String, seen: &String) -> bool {
    let differs = known != seen;
    if differs {
        known.clone_from(seen);
    }
    differs
}

fn user(reading: &mut Reading, key: Key, mut record: Record) {
    let outcome = &record.tool_use_result;
    let content = &mut record.message.0.content;
    for block in content.blocks.iter_mut().filter(|block| &*block.r#type == "tool_result") {
        let call = Key::of(&*block.tool_use_id);
        let mut body = std::mem::take(&mut block.content).into_body();
        body.spill = spill_name(&body.text);
        reading.result(call, body, block.is_error.0 || outcome.interrupted.0);
        if let Some(Ok(agent)) = outcome.agent_id.given().map(str::parse) {
            reading.facts.push(Fact::Subagent(SubagentNote {
                agent: Some(agent),
                agent_type: outcome.agent_type.owned(),
                description: outcome.description.owned(),
                started_by: Some(call),
            }));
        }
    }
    // The search tool makes a request of its own, of which only this count is recorded.
    if let web_searches @ 1.. = outcome.search_count.count() as i32 {
        reading.bill(ModelCall { web_searches, summed: true, ..ModelCall::new(key, "", Tokens::default()) });
    }
    let plain = if record.is_compact_summary.0 {
        EventKind::Compaction
    } else if record.is_meta.0 || record.origin.is_machine() || &*record.prompt_source == "system" {
        EventKind::Notice
    } else {
        EventKind::UserMessage
    };
    prompt::read(reading, key, plain, content);
}

fn spill_name(result: &str) -> Option<String> {
    let path = between(result.strip_prefix("<persisted-output>")?, "saved to: ", "\n")?;
    path.trim().rsplit(['/', '\\']).next().map(str::to_owned)
}

fn assistant(reading: &mut Reading, key: Key, record: Record, clues: &mut Clues) {
    let message = record.message.0;
    let failed = record.is_api_error_message.0;
    let reply = |text: &str| match text {
        _ if failed => EventKind::Error,
        "No response requested." if &*message.model == "<synthetic>" => EventKind::Notice,
        _ => EventKind::AssistantMessage,
    };
    reading.say(key, reply(&message.content.text), message.content.text);
    for (index, block) in message.content.blocks.into_iter().enumerate() {
        match &*block.r#type {
            "thinking" => reading.say(key.nth(index), EventKind::Thinking, block.thinking),
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                let call = Key::of(&*block.id);
                if !block.id.starts_with("toolu_") && (block.id.len() < 20 || block.id.contains(':')) {
                    remember(&mut clues.reused_ids, call);
                }
                reading.push(
                    call,
                    EventKind::ToolInvocation,
                    tool::call(&block.name, action(&block.name), block.input),
                );
            }
            kind if kind.ends_with("_tool_result") => {
                let failed = block.is_error.0 || block.content.blocks.iter().any(|part| !part.error_code.is_empty());
                reading.result(Key::of(&*block.tool_use_id), block.content.into_body(), failed);
            }
            _ => reading.say(key.nth(index), reply(&block.text), block.text),
        }
    }

    // Claude repeats a reply's usage on each of its content blocks, with the output so far.
    let usage = &message.usage;
    let tokens = Tokens {
        input_tokens: usage.input_tokens.count(),
        cache_read_tokens: usage.cache_read_input_tokens.count(),
        cache_write_tokens: usage.cache_creation_input_tokens.count(),
        output_tokens: usage.output_tokens.count(),
    };
    let origin = record.forked_from.session_id.given();
    if &*message.model != "<synthetic>" {
        reading.bill(ModelCall {
            copied: origin.is_some(),
            cache_write_1h_tokens: usage
                .cache_creation
                .ephemeral_1h_input_tokens
                .count()
                .min(tokens.cache_write_tokens),
            web_searches: usage.server_tool_use.web_search_requests.count() as i32,
            fast: &*usage.speed == "fast",
            ..ModelCall::new(
                message.id.given().or(record.request_id.given()).map_or(key, Key::of),
                &message.model,
                tokens,
            )
        });
    }
    reading.facts.extend(origin.and_then(|id| id.parse().ok()).map(Fact::ForkedFrom));
    let spoke = reading.events.last().is_some_and(|event| event.kind != EventKind::Thinking);
    if failed || spoke && matches!(&*message.stop_reason, "end_turn" | "stop_sequence" | "refusal") {
        reading.facts.push(Fact::TurnEnded);
    }
}

fn system(reading: &mut Reading, key: Key, record: Record) {
    match &*record.subtype {
        "turn_duration" | "stop_hook_summary" => reading.facts.push(Fact::TurnEnded),
        // The summary that follows is the compaction's event.
        "compact_boundary" | "microcompact_boundary" => {}
        "api_error" => {
            let detail = json::parse::<ApiError>(record.error);
            let status = detail.status.0.map(|status| format!(" {status}")).unwrap_or_default();
            let said = json::parse::<Strings>(detail.error.or(record.error)).0.join(" ");
            reading.say(key, EventKind::Error, format!("API error{status}: {said}"));
        }
        subtype => {
            prompt::read(reading, key, EventKind::Notice, &Content { text: record.content, blocks: Vec::new() });
            if matches!(subtype, "local_command" | "away_summary") {
                reading.facts.push(Fact::TurnEnded);
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ApiError<'a> {
    status: json::Number,
    error: json::Raw<'a>,
}

fn attachment(reading: &mut Reading, key: Key, attachment: &Attachment) {
    let said = match &*attachment.r#type {
        "queued_command" => {
            let typed = matches!(&*attachment.command_mode, "" | "prompt")
                && !attachment.origin.is_machine()
                && !attachment.is_meta.0;
            let plain = if typed { EventKind::UserMessage } else { EventKind::Notice };
            return prompt::read(reading, key, plain, &attachment.prompt);
        }
        "hook_additional_context" | "hook_success" | "hook_system_message" => attachment.content,
        "hook_blocking_error" => attachment.blocking_error,
        "hook_non_blocking_error" => attachment.stderr,
        "hook_stopped_continuation" => attachment.message,
        // The other kinds are context that Claude Code assembles: reminders, listings, files and the environment.
        _ => return,
    };
    reading.say(key, EventKind::Notice, json::parse::<Strings>(said).0.join("\n"));
}

fn action(tool: &str) -> Action {
    match tool {
        "Bash" | "PowerShell" => Action::Shell,
        "Read" | "NotebookRead" => Action::Read,
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => Action::Edit,
        "Grep" | "Glob" | "LS" | "LSP" => Action::Search,
        "WebFetch" | "WebSearch" | "web_search" | "web_fetch" => Action::Web,
        "Task" | "Agent" => Action::Subagent,
        "TodoWrite" | "TodoRead" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet" => Action::Plan,
        "EnterPlanMode" | "ExitPlanMode" => Action::Plan,
        "AskUserQuestion" => Action::Ask,
        _ if tool.starts_with("mcp__") => Action::Mcp,
        _ => Action::Other,
    }
}
