//! What each of Codex's records says by itself.
//!
//! Codex writes a message twice: as the model saw it (`response_item`), and as the user did (an event, or in current
//! releases an item). Only the second tells a prompt from injected text, so messages are read from that.

use kcap_api::{Action, EventKind};

use super::{
    Clues, Mark, Origin, calls,
    record::{Block, Item, Line, Meta, MetaLine, Payload},
};
use crate::{
    Body, Fact, Key, ModelCall, Reading, SubagentNote, Unread,
    json::{self, Content, Object, Raw, Strings},
    tool,
};

#[rustfmt::skip]
const IGNORED_RECORDS: &[&str] = &[
    "dynamic_tools_updated", "id_allocation", "inter_agent_communication_metadata",
    "realtime_item", "retained_context", "security_risk_score", "turn_diff", "world_state",
];

#[rustfmt::skip]
const IGNORED_RESPONSE_ITEMS: &[&str] = &[
    "additional_tools", "compaction", "compaction_summary", "compaction_trigger", "configuration_update",
    "context_compaction", "ghost_snapshot", "other",
];

/// Events that show progress, or repeat a response item.
#[rustfmt::skip]
const IGNORED_EVENTS: &[&str] = &[
    "agent_reasoning_section_break", "apply_patch_approval_request", "auth_recovery_completed", "auth_recovery_started",
    "background_event", "collab_agent_interaction_end", "collab_close_end", "collab_resume_end", "collab_waiting_end",
    "context_compacted", "deprecation_notice", "dynamic_tool_call_request", "dynamic_tool_call_response",
    "elicitation_abandoned", "elicitation_request", "entered_review_mode", "environment_connected",
    "environment_disconnected", "exec_approval_request", "exec_command_begin", "exec_command_end", "exited_review_mode",
    "guardian_assessment", "hook_completed", "hook_started", "image_generation_begin", "image_generation_end",
    "item_started", "mcp_startup_complete", "mcp_startup_update", "mcp_tool_call_begin", "mcp_tool_call_end",
    "model_reroute", "model_verification", "patch_apply_begin", "patch_apply_end", "plan_update",
    "realtime_conversation_closed", "realtime_conversation_started", "request_user_input", "session_configured",
    "sub_agent_activity", "terminal_interaction", "thread_goal_updated", "thread_queue_changed", "turn_diff",
    "turn_moderation_metadata", "undo_completed", "view_image_tool_call", "web_search_begin", "web_search_end",
];

/// Items that another record describes in full.
#[rustfmt::skip]
const IGNORED_ITEMS: &[&str] = &[
    "ContextCompaction", "DynamicToolCall", "EnteredReviewMode", "ExitedReviewMode", "Extension", "FunctionCallOutput",
    "HookPrompt", "ImageGeneration", "ImageView", "Sleep", "WebSearch",
];

/// A record's reading and clues while they are put together.
struct Draft {
    reading: Reading,
    clues: Clues,
}

pub fn record(text: &str) -> Result<(Reading, Clues), Unread> {
    let line: Line = json::record(text, "Codex")?;
    let clues = Clues { ordinal: line.ordinal.0, ..Clues::default() };
    let mut draft = Draft { reading: Reading::at(line.timestamp.0), clues };
    match (&*line.r#type, line.payload) {
        ("session_meta", Some(_)) => draft.meta(json::record::<MetaLine>(text, "session_meta")?.payload),
        ("turn_context", Some(payload)) => draft.settings(&payload),
        ("event_msg", Some(payload)) => draft.event(payload)?,
        ("response_item", Some(payload)) => draft.response_item(payload)?,
        ("token_usage_record", Some(payload)) => {
            let key = Key::of(payload.response_id.given().unwrap_or(text));
            draft.reading.bill(ModelCall::new(key, &payload.model, payload.usage.tokens()));
            draft.clues.mark = Mark::Usage;
        }
        ("inter_agent_communication", Some(payload)) => draft.letter(content(payload.content)),
        ("compacted", Some(payload)) => {
            draft.unnamed(EventKind::Compaction, payload.message.given().unwrap_or("Context compacted"));
        }
        (kind, _) if IGNORED_RECORDS.contains(&kind) => {}
        (kind, Some(_)) => return Err(Unread::unknown(kind)),
        (_, None) => draft.bare(text)?,
    }
    Ok((draft.reading, draft.clues))
}

fn content(raw: Raw) -> Body {
    json::parse::<Content<Block>>(raw).into_body()
}

impl Draft {
    /// Adds an event that has no id.
    fn unnamed(&mut self, kind: EventKind, body: impl Into<Body>) {
        let body = body.into();
        let content = Key::of(<&str>::from(kind)).and(&body.text);
        self.clues.unnamed = Some(content);
        self.reading.say(content.at(self.reading.at), kind, body);
    }

    fn meta(&mut self, meta: Meta) {
        let is_subagent = &*meta.thread_source == "subagent" || meta.source.subagent.is_some();
        let facts = &mut self.reading.facts;
        facts.extend(meta.cwd.owned().map(Fact::Cwd));
        facts.extend(meta.git.branch.owned().map(Fact::Branch));
        facts.extend(meta.git.repository_url.owned().map(Fact::Remote));
        facts.extend(meta.forked_from_id.parse().ok().map(Fact::ForkedFrom));
        if is_subagent {
            facts.push(Fact::Subagent(SubagentNote {
                agent_type: meta.agent_role.owned(),
                description: meta
                    .agent_path
                    .rsplit_once('/')
                    .map(|(_, task)| task.into())
                    .or(meta.agent_nickname.owned()),
                ..SubagentNote::default()
            }));
        }
        self.clues.mark = Mark::Meta(Origin {
            id: Key::of(&*meta.id),
            created: super::uuid_millis(&meta.id),
            opened: self.reading.at,
            is_subagent,
            is_fork: !meta.forked_from_id.is_empty(),
            inherits_totals: meta.history_base.is_some() || meta.subagent_history_start_ordinal.0.is_some(),
            first_ordinal: meta.subagent_history_start_ordinal.0,
        });
    }

    fn settings(&mut self, payload: &Payload) {
        self.reading.facts.extend(payload.cwd.owned().map(Fact::Cwd));
        self.clues.mark = Mark::Settings {
            turn: payload.turn_id.owned(),
            model: payload.model.owned(),
            fast: payload.service_tier.given().map(|tier| matches!(tier, "fast" | "priority")),
        };
    }

    fn event(&mut self, payload: Payload) -> Result<(), Unread> {
        match &*payload.r#type {
            "item_completed" => return self.item(payload),
            "user_message" => {
                let mut body = Body::from(typed(&payload.message));
                payload.images.0.iter().for_each(|url| body.attach_url(url));
                self.unnamed(EventKind::UserMessage, body);
            }
            "agent_message" => self.unnamed(EventKind::AssistantMessage, payload.message),
            "agent_reasoning" | "agent_reasoning_raw_content" => self.unnamed(EventKind::Thinking, payload.text),
            "token_count" => {
                let (total, last) = (&payload.info.total_token_usage, &payload.info.last_token_usage);
                self.clues.mark = Mark::RunningTotal { figures: total.figures(), last: last.tokens() };
            }
            "task_started" | "turn_started" => self.settings(&payload),
            "thread_settings_applied" => {
                let Object(settings): Object<Payload> = json::parse(payload.thread_settings);
                let fast = Some(matches!(&*settings.service_tier, "fast" | "priority"));
                self.clues.mark = Mark::Settings { turn: None, model: settings.model.owned(), fast };
            }
            "task_complete" | "turn_complete" => {
                self.unnamed(EventKind::Error, json::parse::<Strings>(payload.error).0.join("\n"));
                self.reading.facts.push(Fact::TurnEnded);
            }
            "turn_aborted" => {
                if matches!(&*payload.reason, "" | "interrupted") {
                    self.unnamed(EventKind::Interrupt, "Interrupted by the user");
                }
                self.reading.facts.push(Fact::TurnEnded);
            }
            "error" | "stream_error" => self.unnamed(EventKind::Error, payload.message),
            "warning" => self.unnamed(EventKind::Notice, payload.message),
            "thread_rolled_back" => {
                let turns = kcap_api::text::counted(payload.num_turns.count(), "turn");
                self.unnamed(EventKind::Notice, format!("Rolled back {turns}"));
                self.reading.facts.push(Fact::TurnEnded);
            }
            "thread_name_updated" => self.reading.facts.extend(payload.thread_name.owned().map(Fact::Renamed)),
            "collab_agent_spawn_end" => {
                self.spawned(&payload.new_thread_id, &payload.call_id, payload.new_agent_role.owned());
            }
            "shutdown_complete" => self.reading.facts.push(Fact::Ended),
            kind if IGNORED_EVENTS.contains(&kind) => {}
            kind => return Err(Unread::unknown(&format!("event_msg/{kind}"))),
        }
        Ok(())
    }

    fn spawned(&mut self, thread: &str, call: &str, agent_type: Option<String>) {
        if let Ok(agent) = thread.parse() {
            let note =
                SubagentNote { agent: Some(agent), agent_type, description: None, started_by: Some(Key::of(call)) };
            self.reading.facts.push(Fact::Subagent(note));
        }
    }

    fn item(&mut self, payload: Payload) -> Result<(), Unread> {
        let item: Item = json::record(payload.item.map_or("null", |item| item.get()), "item_completed")?;
        // Some providers number their items from 0 in each turn.
        let key = Key::of(&*payload.turn_id).and(&*item.r#type).and(&*item.id);
        match &*item.r#type {
            "UserMessage" => {
                let body = item.content.into_body();
                self.reading.say(key, EventKind::UserMessage, Body { text: typed(&body.text).into(), ..body });
            }
            "AgentMessage" => self.reading.say(key, EventKind::AssistantMessage, item.content.into_body()),
            "Plan" => {
                let arguments = serde_json::value::to_raw_value(&serde_json::json!({"plan": &*item.text})).ok();
                let body = tool::call("plan", kcap_api::Action::Plan, arguments.as_deref());
                self.reading.push(key, EventKind::ToolInvocation, body);
                self.reading.result(key, "", false);
            }
            "Reasoning" => {
                self.reading.say(
                    key,
                    EventKind::Thinking,
                    [item.summary_text.0, item.raw_content.0].concat().join("\n\n"),
                );
            }
            "CommandExecution" if &*item.source == "user_shell" => {
                self.reading.say(key, EventKind::UserCommand, format!("!{}", tool::command_line(&item.command.0)));
                self.reading.say(key.and("output"), EventKind::Notice, item.aggregated_output);
            }
            "CommandExecution" | "FileChange" | "McpToolCall" => {
                self.clues.mark = Mark::Call(calls::ran(&mut self.reading, item, payload.started_at_ms));
            }
            "SubAgentActivity" if &*item.kind == "started" => self.spawned(&item.agent_thread_id, &item.id, None),
            "CollabAgentToolCall" if item.tool.starts_with("spawn") => {
                item.receiver_thread_ids.0.iter().for_each(|thread| self.spawned(thread, &item.id, None));
            }
            "SubAgentActivity" | "CollabAgentToolCall" => {}
            kind if IGNORED_ITEMS.contains(&kind) => {}
            kind => return Err(Unread::unknown(&format!("item_completed/{kind}"))),
        }
        Ok(())
    }

    /// A message from another agent: a task, or a report.
    fn letter(&mut self, body: Body) {
        let is_task = body.text.starts_with("Message Type: NEW_TASK");
        match body.text.split_once("\nPayload:\n").filter(|(_, task)| is_task && !task.trim().is_empty()) {
            Some((_, task)) => self.unnamed(EventKind::Task, task),
            None => self.unnamed(if is_task { EventKind::Task } else { EventKind::Notice }, body),
        }
    }

    fn response_item(&mut self, payload: Payload) -> Result<(), Unread> {
        match &*payload.r#type {
            "message" if payload.passthrough.is_from_hook() => {
                self.unnamed(EventKind::Notice, content(payload.content))
            }
            "message" | "reasoning" => {}
            "agent_message" => self.letter(content(payload.content)),
            "function_call" | "custom_tool_call" | "local_shell_call" | "tool_search_call" => {
                self.clues.mark = Mark::Call(calls::request(&mut self.reading, payload));
            }
            "function_call_output" | "custom_tool_call_output" | "tool_search_output" => {
                self.clues.mark = Mark::Call(calls::output(&mut self.reading, payload));
            }
            // The provider runs these itself, and their results are not recorded.
            kind @ ("web_search_call" | "image_generation_call") => {
                let action = if kind == "web_search_call" { Action::Web } else { Action::Other };
                let body = tool::call(kind.trim_end_matches("_call"), action, payload.action);
                let key = payload.id.given().map_or_else(|| Key::of(&body.text).at(self.reading.at), Key::of);
                self.reading.push(key, EventKind::ToolInvocation, body);
                self.reading.result(key, "", &*payload.status == "failed");
                if action == Action::Web {
                    self.clues.mark = Mark::WebSearch;
                }
            }
            kind if IGNORED_RESPONSE_ITEMS.contains(&kind) => {}
            kind => return Err(Unread::unknown(&format!("response_item/{kind}"))),
        }
        Ok(())
    }

    /// The first releases wrote a header and then response items, with no envelope, times or events.
    fn bare(&mut self, text: &str) -> Result<(), Unread> {
        let payload: Payload = json::record(text, "Codex")?;
        match (&*payload.r#type, &*payload.role) {
            ("", _) if &*payload.record_type == "state" => {}
            ("", _) if !payload.id.is_empty() => self.meta(json::record(text, "Codex")?),
            ("message", "assistant") => self.unnamed(EventKind::AssistantMessage, content(payload.content)),
            ("message", "user") => {
                let body = content(payload.content);
                if body.text.starts_with("<environment_context>") {
                    let cwd = crate::build::between(&body.text, "<cwd>", "</cwd>");
                    self.reading.facts.extend(cwd.map(|cwd| Fact::Cwd(cwd.into())));
                } else if !body.text.starts_with("<user_instructions>") {
                    self.unnamed(EventKind::UserMessage, body);
                }
            }
            ("reasoning", _) => self.unnamed(EventKind::Thinking, content(payload.summary)),
            _ => return self.response_item(payload),
        }
        Ok(())
    }
}

/// A prompt without the open files and selection that the editor extension puts ahead of it.
fn typed(prompt: &str) -> &str {
    let request = prompt.trim_start().strip_prefix("# Context from my IDE setup:");
    request.and_then(|rest| rest.split_once("## My request for Codex:")).map_or(prompt, |(_, request)| request.trim())
}
