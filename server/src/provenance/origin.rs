//! The story of an edit: what was asked, what the agent thought, and what it tried first.

use std::collections::HashMap;

use kcap_api::{
    AgentId, EventKind, Time, Vendor,
    provenance::{Confidence, FailedAttempt, Origin, Place},
    text::both_ends,
};

use super::writes::read_events;
use crate::{
    ApiError, App, Result,
    sessions::{SessionRef, events::thread_of},
};

const MOST_EXPLAINED: usize = 100;
/// How many thoughts, and how many failures, before the edit are told.
const MOST_TOLD: i64 = 3;
/// Of a longer text, this many bytes are kept from each end.
const PROSE_ENDS: usize = 800;
const ERROR_ENDS: usize = 200;

/// An origin with the start of its prompt and no lines, and where the rest of its story is.
#[derive(Clone)]
pub struct Outline {
    pub origin: Origin,
    thread: i32,
    turn: i32,
    main_thread: Option<i32>,
}

#[derive(sqlx::FromRow)]
struct Row {
    #[sqlx(flatten)]
    place: Place,
    thread: i32,
    turn: i32,
    main_thread: Option<i32>,
    vendor: Vendor,
    title: String,
    at: Time,
    tool: Option<String>,
    prompt: Option<String>,
}

impl Outline {
    pub fn is_same_turn(&self, other: &Self) -> bool {
        let (a, b) = (&self.origin.place, &other.origin.place);
        a.session_id == b.session_id && a.turn_index == b.turn_index
    }
}

/// Outlines edits, each given as its thread and index.
pub async fn outline(app: &App, edits: &[(i32, i32)]) -> Result<HashMap<(i32, i32), Outline>> {
    let sql = "
        select s.session_id, s.vendor, s.title, t.agent_id, e.thread, e.seq as event_index, e.turn, e.at, e.tool, m.id as main_thread, n.turn_index,
               (select label from events where thread = m.id and kind = 'user_message' and turn = n.turn_index limit 1) as prompt
        from unnest($1::integer[], $2::integer[]) w (thread, seq)
        cross join lateral (select * from events where thread = w.thread and seq = w.seq offset 0) e
        cross join lateral (select * from threads where id = w.thread offset 0) t
        cross join lateral (select session_id, vendor, title from session_view where id = t.session offset 0) s
        cross join lateral (select coalesce((select turn_index from subagents where thread = t.id), e.turn) as turn_index offset 0) n
        left join lateral (select id from threads where session = t.session and agent_id is null offset 0) m on true";
    let (threads, indexes): (Vec<i32>, Vec<i32>) = edits.iter().copied().unzip();
    let rows: Vec<Row> = sqlx::query_as(sql).bind(threads).bind(indexes).fetch_all(&app.db).await?;
    let outline = |Row { place, thread, turn, main_thread, vendor, title, at, tool, prompt }| {
        let origin = Origin {
            url: place.path(),
            place,
            vendor,
            title,
            timestamp: at,
            tool,
            confidence: Confidence::High,
            evidence: "the recorded edit names this file".into(),
            line_count: 0,
            lines: Vec::new(),
            prompt,
            task: None,
            reasoning: Vec::new(),
            failed_attempts: Vec::new(),
            reply: None,
        };
        ((thread, origin.place.event_index), Outline { origin, thread, turn, main_thread })
    };
    Ok(rows.into_iter().map(outline).collect())
}

/// The story of one edit, which is the event at `index`.
pub async fn story(app: &App, session: &SessionRef, agent: Option<&AgentId>, index: i32) -> Result<Origin> {
    let (thread, _) = thread_of(app, session, agent).await?;
    let outlines = outline(app, &[(thread, index)]).await?.into_values().collect();
    let missing = || ApiError::not_found(format!("the session {} has no event {index}", session.session_id));
    explain(app, outlines, 1).await?.pop().ok_or_else(missing)
}

/// Tells the stories of the first `count`.
pub async fn explain(app: &App, mut outlines: Vec<Outline>, count: usize) -> Result<Vec<Origin>> {
    let sql = "
        select w.index::integer - 1, e.thread, e.seq, e.is_after, (select label from events where thread = e.thread and seq = e.invocation)
        from unnest($1::integer[], $2::integer[], $3::integer[], $4::integer[], $5::integer[]) with ordinality w (thread, seq, turn, main, main_turn, index),
        lateral (
            with turn as materialized (select thread, seq, kind, is_error, invocation, seq > w.seq as is_after from events_of_turn(w.thread, w.turn))
            (select * from turn where not is_after and kind in ('thinking', 'assistant_message') order by seq desc limit $6)
            union all (select * from turn where not is_after and kind = 'tool_result' and is_error order by seq desc limit $6)
            union all (select * from turn where is_after and kind = 'assistant_message' order by seq desc limit 1)
            union all (select * from turn where kind = 'task' limit 1)
            union all (select thread, seq, kind, false, null, false from events where thread = w.main and kind = 'user_message' and turn = w.main_turn limit 1)
        ) e order by 1, 3";
    let told = &outlines[..outlines.len().min(count).min(MOST_EXPLAINED)];
    let column = |of: fn(&Outline) -> i32| told.iter().map(of).collect::<Vec<_>>();
    let rows: Vec<(i32, i32, i32, bool, Option<String>)> = sqlx::query_as(sql)
        .bind(column(|outline| outline.thread))
        .bind(column(|outline| outline.origin.place.event_index))
        .bind(column(|outline| outline.turn))
        .bind(column(|outline| outline.main_thread.unwrap_or_default()))
        .bind(column(|outline| outline.origin.place.turn_index))
        .bind(MOST_TOLD)
        .fetch_all(&app.db)
        .await?;
    let events = read_events(app, rows.iter().map(|&(_, thread, index, ..)| (thread, index))).await?;
    for (index, thread, event_index, is_after, target) in rows {
        let origin = &mut outlines[index as usize].origin;
        let Some(event) = events.get(&(thread, event_index)).map(|found| &found.event) else { continue };
        let cut = |ends| both_ends(event.text.trim(), ends).into_owned();
        let prose = Some(cut(PROSE_ENDS)).filter(|text| !text.is_empty());
        match event.kind {
            EventKind::UserMessage => origin.prompt = prose,
            EventKind::Task => origin.task = prose,
            EventKind::ToolResult => {
                origin.failed_attempts.push(FailedAttempt {
                    event_index,
                    tool: event.tool.clone(),
                    target,
                    error: cut(ERROR_ENDS),
                });
            }
            _ if is_after => origin.reply = prose,
            _ => origin.reasoning.extend(prose),
        }
    }
    Ok(outlines.into_iter().map(|outline| outline.origin).collect())
}
