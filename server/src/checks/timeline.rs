//! A session's messages and tool calls in the order they happened, each with its note.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet, VecDeque},
    sync::Arc,
};

use kcap_api::{Action, AgentId, EventKind, Time, checks::CitedEvent};
use kcap_policy::shell::Act;

use super::{
    note::Note,
    stretch::{self, Row},
    wording,
};
use crate::{App, Result, sessions::SessionRef};

/// A call waits for its result through this many later steps.
const LOOK_AHEAD: usize = 500;

/// A message, or a tool call with its result.
pub struct Step {
    pub event: CitedEvent,
    pub kind: EventKind,
    pub action: Option<Action>,
    pub tool: String,
    /// The start of a call's target.
    pub label: String,
    pub note: Note,
    pub answer: Option<Answer>,
    /// False for what a fork copied from its origin.
    pub own: bool,
    at: Time,
}

pub struct Answer {
    pub event: CitedEvent,
    pub is_error: bool,
    pub note: Note,
}

impl Step {
    pub fn was_refused(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.note.refused)
    }

    pub fn is_error(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.is_error)
    }

    /// The call and its result.
    pub fn cited(&self) -> impl Iterator<Item = CitedEvent> {
        std::iter::once(self.event.clone()).chain(self.answer.as_ref().map(|answer| answer.event.clone()))
    }
}

/// A thread, and those of its steps that have been read and not yet passed on.
#[derive(sqlx::FromRow)]
struct Lane {
    thread: i32,
    agent_id: Option<AgentId>,
    project: Option<String>,
    length: i32,
    /// That of the latest step read, or before any of its first event.
    at: Time,
    #[sqlx(skip)]
    read: i32,
    #[sqlx(skip)]
    steps: VecDeque<Step>,
}

/// Shows `see` every step. Only a stretch of each running thread is in memory at a time.
pub async fn walk(app: &App, session: &SessionRef, mut see: impl FnMut(Arc<Step>)) -> Result<()> {
    let sql = "select t.id as thread, t.agent_id, coalesce(s.root, s.cwd) as project, t.next_event as length, first.at
               from threads t join sessions s on s.id = t.session,
               lateral (select at from events where thread = t.id and kind = any($2) order by seq limit 1) first
               where t.session = $1 order by t.agent_id nulls first";
    let mut lanes: Vec<Lane> =
        sqlx::query_as(sql).bind(session.id).bind(stretch::kinds()).fetch_all(&app.lookups).await?;
    let inherited = origins_events(app, session).await?;
    let mut next: BinaryHeap<_> = lanes.iter().enumerate().map(|(place, lane)| Reverse((lane.at, place))).collect();
    while let Some(Reverse((_, place))) = next.pop() {
        let lane = &mut lanes[place];
        while lane.steps.len() <= LOOK_AHEAD && lane.read < lane.length {
            for (row, note) in stretch::read(app, lane.thread, lane.read).await? {
                lane.add(!inherited.contains(&row.key), row, note);
            }
            lane.read += stretch::LENGTH;
        }
        lane.steps.pop_front().map(Arc::new).into_iter().for_each(&mut see);
        match lane.steps.front() {
            Some(step) => next.push(Reverse((step.at, place))),
            None => lane.steps.shrink_to_fit(),
        }
    }
    Ok(())
}

/// The keys of the events in the session that this one was forked from.
async fn origins_events(app: &App, session: &SessionRef) -> Result<HashSet<i64>> {
    let sql = "select e.key from fork_parents f join threads t on t.session = f.parent,
               lateral (select key from events where thread = t.id offset 0) e where f.session = $1";
    Ok(sqlx::query_scalar(sql).bind(session.id).fetch_all(&app.lookups).await?.into_iter().collect())
}

impl Lane {
    fn add(&mut self, own: bool, row: Row, mut note: Note) {
        let event = CitedEvent { agent_id: self.agent_id.clone(), event_index: row.seq, turn_index: row.turn };
        let place =
            row.invocation.and_then(|seq| self.steps.binary_search_by_key(&seq, |step| step.event.event_index).ok());
        if let Some(answer @ None) = place.map(|place| &mut self.steps[place].answer) {
            *answer = Some(Answer { event, is_error: row.is_error, note });
            return;
        }
        note.acts.retain(|act| !matches!(act, Act::Writes(path) if !wording::is_code(path, self.project.as_deref())));
        // Within a thread the order of the records outranks their clocks.
        self.at = self.at.max(row.at);
        let (tool, label, at) = (row.tool.unwrap_or_default(), row.label.unwrap_or_default(), self.at);
        self.steps.push_back(Step {
            event,
            kind: row.kind,
            action: row.action,
            tool,
            label,
            note,
            answer: None,
            own,
            at,
        });
    }
}
