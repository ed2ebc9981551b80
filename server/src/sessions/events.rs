//! Reading events, alone or as a page of a thread.

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use kcap_api::{Action, AgentId, Event, EventKind, Outcome, Time, Transcript, TranscriptQuery};
use kcap_transcript::Body;
use sqlx::PgConnection;

use super::{
    SessionRef,
    bodies::{self, Citation, Shown},
};
use crate::{ApiError, App, Result, app::crunch};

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
    agent_id: Option<AgentId>,
    seq: i32,
    turn: i32,
    kind: EventKind,
    at: Time,
    is_error: bool,
    tool: Option<String>,
    action: Option<Action>,
    label: Option<String>,
    invocation: Option<i32>,
    #[sqlx(flatten)]
    cited: Citation,
    spill: Option<String>,
    outcome: Option<(i32, bool, i64)>,
}

/// The events in `spans`, in that order; only those of the given kinds, if any are given.
pub async fn read(app: &App, spans: &[Span], kinds: &[EventKind]) -> Result<Vec<Located>> {
    read_through(app, spans, kinds, None).await
}

/// As [`read`], for a caller that keeps a connection of `lookups`.
pub async fn read_on(db: &mut PgConnection, spans: &[Span]) -> Result<Vec<Located>> {
    if spans.is_empty() {
        return Ok(Vec::new());
    }
    Fetched::new(db, spans, &[], None).await?.decode(None)
}

/// Reads each batch of spans as [`read`] does, the next ones on other cores while the caller deals with the last.
pub fn read_ahead(
    app: &App,
    batches: Vec<Vec<Span>>,
    kinds: &'static [EventKind],
) -> BoxStream<'static, Result<Vec<Located>>> {
    let app = app.clone();
    let start = move |spans: Vec<Span>| {
        let app = app.clone();
        tokio::spawn(async move { read(&app, &spans, kinds).await })
    };
    stream::iter(batches).map(start).buffered(3).map(|read| read?).boxed()
}

/// A search's hits, which lie far apart: each has a block of its own to unpack, so they are read on two cores.
pub async fn read_scattered(app: &App, spans: &[Span]) -> Result<Vec<Located>> {
    const FEW: usize = 6;
    if spans.len() <= FEW {
        return read_through(app, spans, &[], Some(&app.shown)).await;
    }
    let start = |half: &[Span]| {
        let (app, half) = (app.clone(), half.to_vec());
        tokio::spawn(async move { read_through(&app, &half, &[], Some(&app.shown)).await })
    };
    let (first, second) = spans.split_at(spans.len() / 2);
    let (first, second) = tokio::try_join!(start(first), start(second))?;
    Ok(first?.into_iter().chain(second?).collect())
}

async fn read_through(app: &App, spans: &[Span], kinds: &[EventKind], shown: Option<&Shown>) -> Result<Vec<Located>> {
    if spans.is_empty() {
        return Ok(Vec::new());
    }
    let fetched = Fetched::new(&mut *app.lookups.acquire().await?, spans, kinds, shown).await?;
    fetched.decode(shown)
}

/// Events' rows, and what their text is read from.
struct Fetched {
    rows: Vec<Row>,
    /// For each row, its body if that was at hand.
    known: Vec<Option<Body>>,
    reader: bodies::Reader,
    /// The whole text of some rows, by their place.
    spilled: Vec<(usize, String)>,
}

impl Fetched {
    async fn new(db: &mut PgConnection, spans: &[Span], kinds: &[EventKind], shown: Option<&Shown>) -> Result<Self> {
        let rows: Vec<Row> = sqlx::query_as(
            "select e.thread, e.seq, e.turn, e.kind, e.at, e.is_error, e.tool, e.action, e.label, e.invocation, e.source, e.record,
                    e.part, e.more, e.spill, t.session, t.agent_id,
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
        let known: Vec<Option<Body>> = rows.iter().map(|row| shown?.get(&row.cited)).collect();
        let unknown = rows.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(row, _)| &row.cited).collect();
        let reader = bodies::Reader::fetch(db, unknown).await?;
        let mut spilled = Vec::new();
        for (place, row) in rows.iter().enumerate() {
            if let Some(name) = &row.spill {
                spilled.extend(bodies::spilled(db, row.session, name).await?.map(|text| (place, text)));
            }
        }
        Ok(Self { rows, known, reader, spilled })
    }

    fn decode(self, shown: Option<&Shown>) -> Result<Vec<Located>> {
        let Self { rows, known, mut reader, spilled } = self;
        let mut bodies = crunch(reader.records.bytes(), || {
            let mut read =
                |cited| reader.body(cited).inspect(|body| shown.iter().for_each(|shown| shown.keep(cited, body)));
            rows.iter()
                .zip(known)
                .map(|(row, known)| known.map_or_else(|| read(&row.cited), Ok))
                .collect::<Result<Vec<_>>>()
        })?;
        spilled.into_iter().for_each(|(place, text)| bodies[place].text = text);
        Ok(rows.into_iter().zip(bodies).map(|(row, body)| locate(row, body)).collect())
    }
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
    Located { session: row.session, thread: row.cited.thread, whole_target, event }
}

/// The events in `spans` for somebody to look at, each cut to `max_bytes` if that is given.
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
    Ok(read_through(app, spans, &[], Some(&app.shown)).await?.into_iter().map(shorten).collect())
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
