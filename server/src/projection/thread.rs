//! A thread while entries are applied to it: numbering, turns, pairing, and never taking anything twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kcap_api::{AgentId, EventKind, Time};
use kcap_transcript::{Key, SubagentNote};
use serde::Serialize;

use super::{call::CallRow, event::EventRow, label, session::SessionRow};
use crate::{Result, changes::Write};

#[derive(Debug, Clone, Default, PartialEq, Serialize, sqlx::FromRow)]
pub(crate) struct ThreadRow {
    id: i32,
    session: i32,
    agent_id: Option<AgentId>,
    agent_type: Option<String>,
    description: Option<String>,
    parent_agent_id: Option<AgentId>,
    started_by: Option<i64>,
    started_at: Option<Time>,
    model: Option<String>,
    pub branch: Option<String>,
    next_event: i32,
    prompts: i32,
    #[serde(skip)]
    unsettled: bool,
}

#[derive(Default)]
pub(crate) struct Thread {
    row: ThreadRow,
    stored: Option<ThreadRow>,
    /// The events that this transaction has seen, by key.
    events: HashMap<i64, EventRow>,
    /// The keys of those to write, by index.
    changed_events: BTreeMap<i32, i64>,
    retracted: BTreeMap<i32, EventRow>,
    calls: HashMap<i64, CallRow>,
    stored_calls: HashSet<i64>,
    changed_calls: BTreeSet<i64>,
}

impl Thread {
    pub fn new(id: i32, session: i32, agent_id: Option<AgentId>) -> Self {
        Self { row: ThreadRow { id, session, agent_id, ..ThreadRow::default() }, ..Self::default() }
    }

    pub async fn load(write: &mut Write, sessions: Vec<i32>) -> Result<Vec<Self>> {
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<ThreadRow> = sqlx::query_as("select * from threads where session = any($1)")
            .bind(sessions)
            .fetch_all(write.db())
            .await?;
        Ok(rows.into_iter().map(|row| Self { stored: Some(row.clone()), row, ..Self::default() }).collect())
    }

    pub fn row(&self) -> &ThreadRow {
        &self.row
    }

    pub fn id(&self) -> i32 {
        self.row.id
    }

    pub fn session(&self) -> i32 {
        self.row.session
    }

    pub fn name(&self) -> (i32, Option<String>) {
        (self.row.session, self.row.agent_id.as_ref().map(AgentId::key))
    }

    /// What comes before the first prompt belongs to the first turn.
    pub fn turn(&self) -> i32 {
        (self.row.prompts - 1).max(0)
    }

    fn is_main(&self) -> bool {
        self.row.agent_id.is_none()
    }

    pub fn recall_event(&mut self, event: EventRow) {
        self.events.insert(event.key, event);
    }

    pub fn recall_call(&mut self, call: CallRow) {
        self.stored_calls.insert(call.key);
        self.calls.insert(call.key, call);
    }

    pub fn take_event(&mut self, session: &mut SessionRow, event: EventRow) {
        let mut event = match self.events.remove(&event.key) {
            Some(old) => {
                session.count(&old, -1);
                revised(old, event)
            }
            None => self.appended(session, event),
        };
        if let Some(partner) = event.partner_key().and_then(|key| self.events.get_mut(&key)) {
            if event.kind == EventKind::ToolResult {
                event.answer(partner);
            } else if partner.invocation != Some(event.seq) || partner.tool != event.tool {
                partner.answer(&event);
                self.changed_events.insert(partner.seq, partner.key);
            }
        }
        session.count(&event, 1);
        self.changed_events.insert(event.seq, event.key);
        self.events.insert(event.key, event);
    }

    fn appended(&mut self, session: &mut SessionRow, mut event: EventRow) -> EventRow {
        // Nobody types to a subagent, whatever role its records give the text.
        if event.kind == EventKind::UserMessage && !self.is_main() {
            event.kind = EventKind::Task;
        }
        if event.kind == if self.is_main() { EventKind::UserMessage } else { EventKind::Task } {
            self.row.prompts += 1;
        }
        if self.row.started_at.is_none() {
            self.row.started_at = Some(event.at);
            session.subagent_count += i32::from(!self.is_main());
        }
        (event.thread, event.seq, event.turn) = (self.row.id, self.row.next_event, self.turn());
        self.row.next_event += 1;
        session.event(&event, self.is_main());
        event
    }

    pub fn retract(&mut self, session: &mut SessionRow, key: Key) {
        let Some(event) = self.events.remove(&key.0) else { return };
        session.count(&event, -1);
        self.changed_events.remove(&event.seq);
        if event.seq < self.stored_events() {
            self.retracted.insert(event.seq, event);
        }
    }

    pub fn take_call(&mut self, session: &mut SessionRow, mut call: CallRow) {
        if let Some(old) = self.calls.get(&call.key) {
            // A streamed reply's count only grows, so a smaller one is an earlier line seen again.
            if old.metered.tokens.total() > call.metered.tokens.total() {
                return;
            }
            (call.turn, call.copied) = (old.turn, old.copied);
        } else if call.metered.tokens.total() > 0 {
            self.row.model = Some(call.metered.model.clone());
            if self.is_main() {
                session.model.clone_from(&self.row.model);
            }
        }
        self.changed_calls.insert(call.key);
        self.calls.insert(call.key, call);
    }

    pub fn set_branch(&mut self, session: &mut SessionRow, branch: &str) {
        if !branch.is_empty() && self.row.branch.as_deref() != Some(branch) {
            self.row.branch = Some(label(branch));
            if self.is_main() {
                session.branch.clone_from(&self.row.branch);
            }
        }
    }

    /// Adds what a note says about this subagent.
    pub fn describe(&mut self, parent: Option<&AgentId>, note: &SubagentNote) {
        let row = &mut self.row;
        row.agent_type = note.agent_type.as_deref().map(label).or(row.agent_type.take());
        row.description = note.description.as_deref().map(label).or(row.description.take());
        row.parent_agent_id = parent.cloned().or(row.parent_agent_id.take());
        row.started_by = row.started_by.or(note.started_by.map(|key| key.0));
    }

    pub fn is_touched(&self) -> bool {
        let has_changes =
            !(self.changed_events.is_empty() && self.retracted.is_empty() && self.changed_calls.is_empty());
        has_changes || self.stored.as_ref() != Some(&self.row)
    }

    pub fn may_change_lineage(&self) -> bool {
        self.row.unsettled && !self.changed_calls.is_empty()
    }

    /// Events with a lower index than this were stored before this transaction.
    pub fn stored_events(&self) -> i32 {
        self.stored.as_ref().map_or(0, |stored| stored.next_event)
    }

    pub fn seen_events_mut(&mut self) -> impl Iterator<Item = &mut EventRow> {
        self.events.values_mut()
    }

    pub fn changed_events(&self) -> impl Iterator<Item = &EventRow> {
        self.changed_events.values().map(|key| &self.events[key])
    }

    pub fn retracted(&self) -> impl Iterator<Item = &EventRow> {
        self.retracted.values()
    }

    /// Each with whether it replaces a stored row.
    pub fn changed_calls(&self) -> impl Iterator<Item = (&CallRow, bool)> {
        self.changed_calls.iter().map(|key| (&self.calls[key], self.stored_calls.contains(key)))
    }
}

/// An event that was seen again keeps its place, its kind and its time.
fn revised(mut old: EventRow, new: EventRow) -> EventRow {
    if !new.continues {
        let EventRow { thread, seq, turn, kind, at, .. } = old;
        return EventRow { thread, seq, turn, kind, at, ..new };
    }
    if old.source == new.source {
        old.text = None;
        old.more.get_or_insert_default().push(i64::from(new.record) << 16 | i64::from(new.part as u16));
    }
    old
}
