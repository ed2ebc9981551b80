//! Putting an agent's streamed updates together into the feed's items.
//!
//! Text is stored only once it is whole, so a secret that is split over chunks is still found.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate, ToolCallContent};
use kcap_api::hosting::{Draft, Entry, Step, ToolCall, ToolStatus};
use serde_json::json;

use super::{calls, journal::Journal, settings};

const LONGEST_TEXT: usize = 4 << 20;
/// What one turn may add to the archive, and what its unfinished calls may hold.
const TURN_BYTES: usize = 64 << 20;
const TURN_ITEMS: i32 = 20_000;
/// An id this short is a counter, which starts again with each turn or process.
const SHORTEST_UNIQUE_ID: usize = 12;

struct Known {
    call: acp::ToolCall,
    shown: Option<ToolCall>,
    streamed: String,
    bytes: usize,
    /// Where in the feed the turn that made it began.
    turn: i32,
}

#[derive(Default)]
pub(super) struct Updates {
    /// With the agent's id for the message.
    draft: Option<(Draft, Option<acp::MessageId>)>,
    calls: HashMap<acp::ToolCallId, Known>,
    held_bytes: usize,
    /// The feed's length and bytes when the turn began.
    start: (i32, usize),
}

impl Updates {
    pub fn begin_turn(&mut self, journal: &mut Journal) {
        self.seal(journal);
        // A command in the background may end in a later turn.
        self.calls.retain(|_, known| known.shown.as_ref().is_some_and(|call| call.status == ToolStatus::Running));
        (self.start, self.held_bytes) =
            ((journal.next(), journal.written), self.calls.values().map(|known| known.bytes).sum());
    }

    /// The limit that the agent has passed, if any.
    pub fn excess(&self, journal: &Journal) -> Option<String> {
        if self.draft_bytes() > LONGEST_TEXT {
            Some(format!("wrote a reply of over {} MiB", LONGEST_TEXT >> 20))
        } else if (journal.written - self.start.1).max(self.held_bytes) > TURN_BYTES {
            Some(format!("wrote over {} MiB in one turn", TURN_BYTES >> 20))
        } else {
            (journal.next() - self.start.0 > TURN_ITEMS).then(|| format!("took over {TURN_ITEMS} steps in one turn"))
        }
    }

    pub fn take(&mut self, journal: &mut Journal, update: SessionUpdate, bytes: usize) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.write(journal, false, chunk),
            SessionUpdate::AgentThoughtChunk(chunk) => self.write(journal, true, chunk),
            SessionUpdate::ToolCall(call) => {
                if self.calls.get(&call.tool_call_id).is_some_and(|known| known.turn != self.start.0) {
                    self.calls.remove(&call.tool_call_id);
                }
                self.call(journal, call.into(), bytes);
            }
            // It would replace a call that is over with a blank one.
            SessionUpdate::ToolCallUpdate(update)
                if update.fields.title.is_none() && !self.calls.contains_key(&update.tool_call_id) => {}
            SessionUpdate::ToolCallUpdate(update) => drop(self.call(journal, update, bytes)),
            SessionUpdate::Plan(plan) => {
                let step = |step: acp::PlanEntry| Step { text: step.content, status: calls::wire_name(step.status) };
                journal.push(Entry::Plan { steps: plan.entries.into_iter().map(step).collect() });
            }
            SessionUpdate::SessionInfoUpdate(info) => {
                if let Some(text) = json!(info)["title"].as_str() {
                    journal.push(Entry::Title { text: text.into() });
                }
            }
            other => settings::follow(&mut journal.row.settings, &other),
        }
    }

    fn write(&mut self, journal: &mut Journal, thought: bool, chunk: acp::ContentChunk) {
        let text = calls::text_of(&chunk.content);
        // Copilot sends its own notices as whole chunks of the reply.
        let is_notice = ["Info: ", "Warning: ", "Error: "].iter().any(|mark| text.starts_with(mark));
        if is_notice && !thought && self.draft.is_none() && journal.row.agent.as_str() == "copilot" {
            return journal.push(Entry::Notice { text });
        }
        if self.draft.as_ref().is_some_and(|(draft, id)| draft.thought != thought || *id != chunk.message_id) {
            self.seal(journal);
        }
        let (draft, _) = self.draft.get_or_insert_with(|| (Draft { thought, text: String::new() }, chunk.message_id));
        draft.text.push_str(&text);
    }

    /// Turns the draft into an item.
    pub fn seal(&mut self, journal: &mut Journal) {
        if let Some((Draft { thought, text }, _)) = self.draft.take().filter(|(draft, _)| !draft.text.trim().is_empty())
        {
            journal.push(if thought { Entry::Thought { text } } else { Entry::Reply { text } });
        }
    }

    pub fn draft_bytes(&self) -> usize {
        self.draft.as_ref().map_or(0, |(draft, _)| draft.text.len())
    }

    /// The draft, redacted, and without a last word that is long enough to be the start of a secret.
    pub fn draft(&self, journal: &Journal) -> Option<Draft> {
        let (Draft { thought, text }, _) = self.draft.as_ref()?;
        let finished = text.trim_end_matches(|c: char| c.is_ascii_graphic());
        let shown = if text.len() - finished.len() > 12 { finished } else { text };
        let text = journal.app.redactor().text(shown).into_owned();
        (!text.trim().is_empty()).then_some(Draft { thought: *thought, text })
    }

    /// Merges news of a call with what was known, and returns the whole, as the agent and as kcap describe it.
    pub fn call(
        &mut self,
        journal: &mut Journal,
        update: acp::ToolCallUpdate,
        bytes: usize,
    ) -> (acp::ToolCall, ToolCall) {
        let acp::ToolCallUpdate { tool_call_id: id, mut fields, meta, .. } = update;
        if !self.calls.contains_key(&id) {
            self.seal(journal);
        }
        let blank = || Known {
            call: acp::ToolCall::new(id.clone(), ""),
            shown: None,
            streamed: String::new(),
            bytes: 0,
            turn: self.start.0,
        };
        let known = self.calls.entry(id.clone()).or_insert_with(blank);
        // A result replaces the content, and the edit would be lost with it.
        let is_diff = |content: &&ToolCallContent| matches!(content, ToolCallContent::Diff(_));
        if let Some(content) = fields.content.as_mut().filter(|content| !content.iter().any(|part| is_diff(&part))) {
            content.extend(known.call.content.iter().filter(is_diff).cloned());
        }
        known.call.update(fields);
        let mut bytes = bytes;
        // Codex's adapter streams a command's output here, and nowhere else.
        if let Some(more) = meta.as_ref().and_then(|meta| meta.get("terminal_output_delta")?["data"].as_str()) {
            known.streamed.push_str(more);
            bytes = bytes.max(known.streamed.len());
        }
        // Gemini sends no input, and the command as the title.
        if journal.row.agent.as_str() == "gemini"
            && known.call.kind == acp::ToolKind::Execute
            && known.call.raw_input.is_none()
        {
            known.call.raw_input = Some(json!({ "command": known.call.title }));
        }
        for (name, value) in meta.into_iter().flatten() {
            known.call.meta.get_or_insert_default().entry(name).or_insert(value);
        }
        self.held_bytes += bytes.saturating_sub(known.bytes);
        known.bytes = known.bytes.max(bytes);

        let id = if id.0.len() < SHORTEST_UNIQUE_ID { format!("{}@{}", id.0, known.turn) } else { id.0.to_string() };
        let mut shown = calls::shown(&known.call, id);
        if shown.status != ToolStatus::Running && !known.streamed.is_empty() {
            shown.output.clone_from(&known.streamed);
        }
        if known.shown.replace(shown.clone()).as_ref() != Some(&shown) {
            journal.push(Entry::Tool { call: Box::new(shown.clone()) });
        }
        (known.call.clone(), shown)
    }

    /// Seals the draft, and fails the calls that a turn which was cut short leaves unfinished.
    pub fn abandon(&mut self, journal: &mut Journal) {
        self.seal(journal);
        for call in self.calls.drain().filter_map(|(_, known)| known.shown) {
            if call.status == ToolStatus::Running {
                let call = ToolCall { status: ToolStatus::Failed, output: "The turn ended first.".into(), ..call };
                journal.push(Entry::Tool { call: Box::new(call) });
            }
        }
    }
}
