//! A stretch of a thread's events, with the notes on them, which are taken once and stored.

use std::collections::HashMap;

use kcap_api::{Action, EventKind, Time};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{VERSION, note::Note};
use crate::{
    App, Result,
    sessions::events::{self, PAGE, Span},
};

/// In events. Each stretch begins at a multiple of it.
pub const LENGTH: i32 = 2000;
const KINDS: &[EventKind] = &[
    EventKind::UserMessage,
    EventKind::UserCommand,
    EventKind::Task,
    EventKind::AssistantMessage,
    EventKind::ToolInvocation,
    EventKind::ToolResult,
];
/// Reading fewer events again costs less than storing a stretch's notes for each.
const WORTH_STORING: usize = 20;

#[derive(sqlx::FromRow)]
pub struct Row {
    pub key: i64,
    pub at: Time,
    pub seq: i32,
    pub turn: i32,
    source: i32,
    /// The latest that it cites.
    record: i32,
    pub kind: EventKind,
    pub is_error: bool,
    pub invocation: Option<i32>,
    pub action: Option<Action>,
    pub tool: Option<String>,
    pub label: Option<String>,
}

/// An event is only ever added or revised by a later record, so one number for each source says what has been read.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    read_through: HashMap<i32, i32>,
    by_key: HashMap<i64, Note>,
}

pub fn kinds() -> Vec<&'static str> {
    KINDS.iter().map(<&str>::from).collect()
}

pub async fn read(app: &App, thread: i32, first: i32) -> Result<impl Iterator<Item = (Row, Note)> + use<>> {
    let sql = "select key, at, seq, turn, source, kind, is_error, invocation, action,
                      coalesce((more[cardinality(more)] >> 16)::integer, record) as record,
                      case when kind = 'tool_invocation' then tool end as tool,
                      case when kind = 'tool_invocation' then label end as label
               from events where thread = $1 and seq >= $2 and seq < $2 + $3 and kind = any($4) order by seq";
    let rows: Vec<Row> =
        sqlx::query_as(sql).bind(thread).bind(first).bind(LENGTH).bind(kinds()).fetch_all(&app.lookups).await?;
    let sql = "select notes from check_notes where thread = $1 and first_event = $2 and version = $3";
    let stored = sqlx::query_scalar::<_, String>(sql)
        .bind(thread)
        .bind(first)
        .bind(VERSION)
        .fetch_optional(&app.lookups)
        .await?;
    let mut notes: Notes = stored.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let unread: Vec<&Row> = rows.iter().filter(|row| notes.read_through.get(&row.source) < Some(&row.record)).collect();
    for page in unread.chunks(PAGE as usize) {
        notes.take(app, thread, page).await?;
    }
    if unread.len() >= WORTH_STORING {
        let sql =
            "insert into check_notes select id, $2, $3, $4 from threads where id = $1 and unhurried() for key share
                   on conflict (thread, first_event) do update set version = $3, notes = $4";
        sqlx::query(sql)
            .bind(thread)
            .bind(first)
            .bind(VERSION)
            .bind(serde_json::to_string(&notes)?)
            .execute(&app.db)
            .await?;
    }
    Ok(rows.into_iter().map(move |row| {
        let note = notes.by_key.remove(&row.key).unwrap_or_default();
        (row, note)
    }))
}

impl Notes {
    async fn take(&mut self, app: &App, thread: i32, rows: &[&Row]) -> Result<()> {
        let runs = rows.chunk_by(|a, b| b.seq - a.seq <= 4);
        let spans: Vec<_> = runs.map(|run| Span { thread, first: run[0].seq, last: run[run.len() - 1].seq }).collect();
        let events = events::read(app, &spans, KINDS).await?;
        block_in_place(|| {
            for located in &events {
                let Ok(place) = rows.binary_search_by_key(&located.event.index, |row| row.seq) else { continue };
                let (row, note) = (rows[place], Note::of(located));
                self.read_through
                    .entry(row.source)
                    .and_modify(|last| *last = row.record.max(*last))
                    .or_insert(row.record);
                if note == Note::default() {
                    self.by_key.remove(&row.key);
                } else {
                    self.by_key.insert(row.key, note);
                }
            }
        });
        Ok(())
    }
}
