//! A session's messages and tool calls in the order they happened, each with its note.

use std::collections::{HashMap, HashSet};

use kcap_api::{Action, AgentId, EventKind, Time, checks::CitedEvent};
use kcap_policy::shell::Act;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{VERSION, note::Note, wording};
use crate::{
    App, Result,
    sessions::{
        SessionRef,
        events::{self, PAGE, Span},
    },
};

const KINDS: &[EventKind] = &[
    EventKind::UserMessage,
    EventKind::UserCommand,
    EventKind::Task,
    EventKind::AssistantMessage,
    EventKind::ToolInvocation,
    EventKind::ToolResult,
];
/// Reading fewer events again costs less than storing a long thread's notes for each.
const WORTH_STORING: usize = 20;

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

#[derive(sqlx::FromRow)]
struct Thread {
    id: i32,
    agent_id: Option<AgentId>,
    notes: Option<String>,
    project: Option<String>,
}

#[derive(sqlx::FromRow)]
struct Row {
    key: i64,
    at: Time,
    seq: i32,
    turn: i32,
    source: i32,
    /// The latest that it cites.
    record: i32,
    kind: EventKind,
    is_error: bool,
    invocation: Option<i32>,
    action: Option<Action>,
    tool: Option<String>,
    label: Option<String>,
}

/// An event is only ever added or revised by a later record, so one number for each source says what has been read.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    read_through: HashMap<i32, i32>,
    by_key: HashMap<i64, Note>,
}

pub async fn of(app: &App, session: &SessionRef) -> Result<Vec<Step>> {
    let sql = "select t.id, t.agent_id, n.notes, coalesce(s.root, s.cwd) as project
               from threads t join sessions s on s.id = t.session left join check_notes n on n.thread = t.id and n.version = $2
               where t.session = $1 order by t.agent_id nulls first";
    let threads: Vec<Thread> = sqlx::query_as(sql).bind(session.id).bind(VERSION).fetch_all(&app.db).await?;
    let inherited = origins_events(app, session).await?;
    let mut steps = Vec::new();
    for thread in &threads {
        let sql = "select key, at, seq, turn, source, kind, is_error, invocation, action,
                          coalesce((more[cardinality(more)] >> 16)::integer, record) as record,
                          case when kind = 'tool_invocation' then tool end as tool,
                          case when kind = 'tool_invocation' then label end as label
                   from events where thread = $1 and kind = any($2) order by seq";
        let kinds: Vec<_> = KINDS.iter().map(<&str>::from).collect();
        let rows: Vec<Row> = sqlx::query_as(sql).bind(thread.id).bind(kinds).fetch_all(&app.db).await?;
        let notes = current_notes(app, thread, &rows).await?;
        add_steps(&mut steps, thread, rows, notes, &inherited);
    }
    steps.sort_by_key(|step| step.at);
    Ok(steps)
}

/// The keys of the events in the session that this one was forked from.
async fn origins_events(app: &App, session: &SessionRef) -> Result<HashSet<i64>> {
    let sql = "select e.key from sessions s
               join threads t on t.session = coalesce((select id from sessions where key = replace(s.forked_from, '-', '') collate \"C\"), s.origin),
               lateral (select key from events where thread = t.id offset 0) e
               where s.id = $1";
    Ok(sqlx::query_scalar(sql).bind(session.id).fetch_all(&app.db).await?.into_iter().collect())
}

/// The stored notes, and those of the events that came or changed since.
async fn current_notes(app: &App, thread: &Thread, rows: &[Row]) -> Result<Notes> {
    let mut notes: Notes = thread.notes.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let unread: Vec<&Row> = rows.iter().filter(|row| notes.read_through.get(&row.source) < Some(&row.record)).collect();
    for page in unread.chunks(PAGE as usize) {
        let runs = page.chunk_by(|a, b| b.seq - a.seq <= 4);
        let spans: Vec<_> =
            runs.map(|run| Span { thread: thread.id, first: run[0].seq, last: run[run.len() - 1].seq }).collect();
        let events = events::read(app, &spans, KINDS).await?;
        block_in_place(|| {
            for located in &events {
                let Ok(place) = page.binary_search_by_key(&located.event.index, |row| row.seq) else { continue };
                let (row, note) = (page[place], Note::of(located));
                notes
                    .read_through
                    .entry(row.source)
                    .and_modify(|last| *last = row.record.max(*last))
                    .or_insert(row.record);
                if note == Note::default() {
                    notes.by_key.remove(&row.key);
                } else {
                    notes.by_key.insert(row.key, note);
                }
            }
        });
    }
    if unread.len() >= WORTH_STORING {
        let sql = "insert into check_notes select id, $2, $3 from threads where id = $1 for key share
                   on conflict (thread) do update set version = excluded.version, notes = excluded.notes";
        sqlx::query(sql).bind(thread.id).bind(VERSION).bind(serde_json::to_string(&notes)?).execute(&app.db).await?;
    }
    Ok(notes)
}

fn add_steps(steps: &mut Vec<Step>, thread: &Thread, rows: Vec<Row>, mut notes: Notes, inherited: &HashSet<i64>) {
    let (mut places, mut at) = (HashMap::<i32, usize>::new(), Time::default());
    for row in rows {
        let event = CitedEvent { agent_id: thread.agent_id.clone(), event_index: row.seq, turn_index: row.turn };
        let mut note = notes.by_key.remove(&row.key).unwrap_or_default();
        if let Some(place) = row.invocation.and_then(|invocation| places.remove(&invocation)) {
            steps[place].answer = Some(Answer { event, is_error: row.is_error, note });
            continue;
        }
        note.acts.retain(|act| !matches!(act, Act::Writes(path) if !wording::is_code(path, thread.project.as_deref())));
        // Within a thread the order of the records outranks their clocks.
        at = at.max(row.at);
        places.insert(row.seq, steps.len());
        let (tool, label, own) =
            (row.tool.unwrap_or_default(), row.label.unwrap_or_default(), !inherited.contains(&row.key));
        steps.push(Step { event, kind: row.kind, action: row.action, tool, label, note, answer: None, own, at });
    }
}
