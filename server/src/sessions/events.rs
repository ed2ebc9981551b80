//! Reading events: their rows, and their text from the records that the rows cite.

use std::collections::HashMap;

use kcap_api::{
    Action, AgentId, Event, EventKind, Outcome, Time, Transcript, TranscriptQuery, Vendor,
    ingest::{MAX_RECORD_BYTES, Oversize},
};
use kcap_transcript::Body;

use super::SessionRef;
use crate::{
    ApiError, App, Result,
    app::crunch,
    archive::{self, Records},
};

/// How many events to read at a time when going through a whole thread.
pub const PAGE: i32 = 500;

/// Consecutive events of a thread, both ends included.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub thread: i32,
    pub first: i32,
    pub last: i32,
}

impl Span {
    pub fn one(thread: i32, index: i32) -> Self {
        Self { thread, first: index, last: index }
    }

    /// A thread of `length` events, a [`PAGE`] at a time.
    pub fn pages(thread: i32, length: i32) -> impl Iterator<Item = Self> {
        (0..length).step_by(PAGE as usize).map(move |first| Self { thread, first, last: first + PAGE - 1 })
    }
}

/// An event, and the rows of its session and thread.
#[derive(Debug, Clone)]
pub struct Located {
    pub session: i32,
    pub thread: i32,
    /// An invocation's whole command, path or query, of which the event's `target` is the start.
    pub whole_target: Option<String>,
    pub event: Event,
}

#[derive(sqlx::FromRow)]
struct Row {
    session: i32,
    thread: i32,
    agent_id: Option<AgentId>,
    vendor: Vendor,
    seq: i32,
    turn: i32,
    kind: EventKind,
    at: Time,
    is_error: bool,
    tool: Option<String>,
    action: Option<Action>,
    label: Option<String>,
    invocation: Option<i32>,
    source: i32,
    record: i32,
    part: i16,
    more: Option<Vec<i64>>,
    spill: Option<String>,
    outcome: Option<(i32, bool, i64)>,
}

impl Row {
    /// The `(record, part)` of each piece of its text.
    fn citations(&self) -> impl Iterator<Item = (i32, u16)> {
        let more = self.more.iter().flatten().map(|packed| ((packed >> 16) as i32, *packed as u16));
        std::iter::once((self.record, self.part as u16)).chain(more)
    }
}

/// The events in `spans`, in that order; only those of the given kinds, if any are given.
pub async fn read(app: &App, spans: &[Span], kinds: &[EventKind]) -> Result<Vec<Located>> {
    if spans.is_empty() {
        return Ok(Vec::new());
    }
    let mut db = app.db.acquire().await?;
    let rows: Vec<Row> = sqlx::query_as(
        "select e.thread, e.seq, e.turn, e.kind, e.at, e.is_error, e.tool, e.action, e.label, e.invocation, e.source, e.record,
                e.part, e.more, e.spill, t.session, t.agent_id, (select vendor from sources where id = e.source) as vendor,
                case when e.kind = 'tool_invocation' then (
                    select row(seq, is_error, coalesce(duration_ms, 0)) from events where thread = e.thread and key = ~e.key limit 1
                ) end as outcome
         from unnest($1::integer[], $2::integer[], $3::integer[]) w (thread, first, last),
         lateral (select session, agent_id from threads where id = w.thread offset 0) t,
         lateral (
             select * from events
             where thread = w.thread and seq between w.first and w.last and ($4::text[] = '{}' or kind = any($4)) order by seq
         ) e",
    )
    .bind(spans.iter().map(|span| span.thread).collect::<Vec<_>>())
    .bind(spans.iter().map(|span| span.first).collect::<Vec<_>>())
    .bind(spans.iter().map(|span| span.last).collect::<Vec<_>>())
    .bind(kinds.iter().map(<&str>::from).collect::<Vec<_>>())
    .fetch_all(&mut *db)
    .await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let cited = rows.iter().flat_map(|row| row.citations().map(|(record, _)| (row.source, record))).collect();
    let mut reader = BodyReader { records: Records::fetch(&mut *db, cited).await?, parts: HashMap::new(), last: None };
    drop(db);
    let mut bodies =
        crunch(reader.records.bytes(), || rows.iter().map(|row| reader.body(row)).collect::<Result<Vec<_>>>())?;
    for (row, body) in rows.iter().zip(&mut bodies) {
        if let Some(name) = &row.spill
            && let Some(text) = spilled(app, row.session, name).await?
        {
            body.text = text;
        }
    }
    Ok(rows.into_iter().zip(bodies).map(|(row, body)| locate(row, body)).collect())
}

struct BodyReader {
    records: Records,
    /// The `(source, record)` that was decoded last, and those of its bodies that have not been taken.
    last: Option<(i32, i32)>,
    parts: HashMap<u16, Body>,
}

impl BodyReader {
    fn body(&mut self, row: &Row) -> Result<Body> {
        let mut whole: Option<Body> = None;
        for (record, part) in row.citations() {
            if self.last != Some((row.source, record)) || !self.parts.contains_key(&part) {
                let bodies =
                    self.records.get(row.source, record)?.map(|text| bodies(&row.vendor, text)).unwrap_or_default();
                (self.last, self.parts) = (Some((row.source, record)), (0..).zip(bodies).collect());
            }
            let body = self.parts.remove(&part).unwrap_or_default();
            match &mut whole {
                Some(whole) => whole.text.push_str(&body.text),
                None => whole = Some(body),
            }
        }
        Ok(whole.unwrap_or_default())
    }
}

fn bodies(vendor: &Vendor, record: &str) -> Vec<Body> {
    let Some(Oversize { kcap_oversize_bytes: bytes }) = Oversize::read(record) else {
        return kcap_transcript::bodies(vendor, record);
    };
    let text = format!(
        "[A record of {bytes} bytes was left out here: kcap keeps records of up to {} MiB.]",
        MAX_RECORD_BYTES >> 20
    );
    vec![Body { text, ..Body::default() }]
}

/// The text of a tool result that its agent put in a file.
async fn spilled(app: &App, session: i32, name: &str) -> Result<Option<String>> {
    let sql = "select id, records - position from sources
               where session = $1 and kind = 'spill' and position > 0 and right(key, length($2) + 1) = '/' || $2 order by id desc";
    let Some((source, record)) =
        sqlx::query_as::<_, (i32, i32)>(sql).bind(session).bind(name).fetch_optional(&app.db).await?
    else {
        return Ok(None);
    };
    let (mut walk, mut text) = (archive::Walk { source, record }, String::new());
    while let Some(blocks) = walk.next(&app.db).await? {
        for block in &blocks {
            text.extend(block.unpack()?.lines().filter_map(|record| serde_json::from_str::<String>(record).ok()));
        }
    }
    Ok(Some(text))
}

fn locate(row: Row, body: Body) -> Located {
    let (whole_target, arguments, edits) = match body.invocation {
        Some(invocation) => (Some(invocation.target), invocation.arguments, invocation.edits),
        None => Default::default(),
    };
    let event = Event {
        index: row.seq,
        agent_id: row.agent_id,
        turn_index: row.turn,
        kind: row.kind,
        timestamp: row.at,
        text: body.text,
        tool: row.tool,
        is_error: row.is_error,
        action: row.action,
        target: row.label.filter(|_| row.kind == EventKind::ToolInvocation),
        arguments,
        outcome: row.outcome.map(|(result_index, is_error, duration_ms)| Outcome {
            result_index,
            is_error,
            duration_ms,
        }),
        invocation_index: row.invocation,
        edits,
        images: body.images,
        full_length: None,
    };
    Located { session: row.session, thread: row.thread, whole_target, event }
}

/// The events in `spans`, each cut to `max_bytes` if that is given.
pub async fn read_shortened(app: &App, spans: &[Span], max_bytes: Option<usize>) -> Result<Vec<Event>> {
    let shorten = |Located { mut event, .. }| {
        let Some(most) = max_bytes else { return event };
        event.images.clear();
        if event.text.len() > most {
            event.full_length = Some(event.text.len());
            event.text.truncate(event.text.floor_char_boundary(most));
            event.arguments = None;
            event.edits.iter_mut().for_each(|edit| edit.hunks.clear());
        }
        event
    };
    Ok(read(app, spans, &[]).await?.into_iter().map(shorten).collect())
}

/// The row id of a session's thread, and one more than its last index.
pub async fn thread_of(app: &App, session: &SessionRef, agent: Option<&AgentId>) -> Result<(i32, i32)> {
    let Some(agent) = agent else { return Ok((session.main_thread.unwrap_or_default(), session.main_events)) };
    let sql = "select id, next_event from threads where session = $1 and replace(agent_id, '-', '') = $2";
    let thread = sqlx::query_as(sql).bind(session.id).bind(agent.key()).fetch_optional(&app.db).await?;
    thread.ok_or_else(|| ApiError::not_found(format!("the session {} has no subagent {agent}", session.session_id)))
}

/// One page of a thread.
pub async fn transcript(app: &App, session: &SessionRef, query: TranscriptQuery) -> Result<Transcript> {
    const MOST: i32 = 1000;
    let (thread, total) = thread_of(app, session, query.agent_id.as_ref()).await?;
    let (first, end) = match query.around_event.map(|index| index.clamp(0, total)) {
        Some(index) => {
            (index - query.before.unwrap_or(5).clamp(0, MOST), index + query.after.unwrap_or(15).clamp(0, MOST) + 1)
        }
        None => {
            let offset = query.offset.unwrap_or(0).clamp(-total, total);
            let first = if offset < 0 { total + offset } else { offset };
            (first, first + query.limit.unwrap_or(50).clamp(0, MOST))
        }
    };
    let mut events = read_shortened(app, &[Span { thread, first, last: end - 1 }], query.max_bytes).await?;
    if query.include_thinking == Some(false) {
        events.retain(|event| event.kind != EventKind::Thinking);
    }
    let (session_id, agent_id) = (session.session_id.clone(), query.agent_id);
    Ok(Transcript { session_id, agent_id, events, total, next_offset: (end < total).then_some(end) })
}
