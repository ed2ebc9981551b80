//! A log's entries. They are added and settled, never edited.

use kcap_api::memories::{Entry, EntryPage, EntryQuery, EntryState, Form, NewEntry, Settlement};

use super::{
    MemoryRef,
    limits::{self, LONGEST_LINE},
    write::require_live,
};
use crate::{ApiError, App, Result};

fn require_log(memory: &MemoryRef) -> Result<()> {
    if memory.form != Form::Log {
        return Err(ApiError::bad_request(format!("{} is not a log; save a memory with `form: log`", memory.slug)));
    }
    Ok(())
}

pub async fn entries(app: &App, log: &MemoryRef, query: EntryQuery) -> Result<EntryPage> {
    require_log(log)?;
    let sql = "select entry_id, title, body, created_at, settled_at, resolution from memory_entries
               where memory = $1 and (settled_at is not null) = $2 and entry_id < $3 order by entry_id desc limit $4";
    let limit = query.limit.unwrap_or(20).clamp(1, 200);
    let rows = sqlx::query_as(sql).bind(log.id).bind(query.state == Some(EntryState::Settled));
    let mut entries: Vec<Entry> =
        rows.bind(query.before.unwrap_or(i32::MAX)).bind(limit + 1).fetch_all(&app.db).await?;
    let has_more = entries.len() > limit as usize;
    entries.truncate(limit as usize);
    Ok(EntryPage { next_before: entries.last().filter(|_| has_more).map(|last| last.entry_id), entries })
}

pub async fn append(app: &App, log: &MemoryRef, new: NewEntry) -> Result<Entry> {
    require_log(log).and(require_live(log))?;
    let sql = "with touched as (update memories set updated_at = now() where id = $1)
               insert into memory_entries as e (memory, title, body, idempotency_key) values ($1, $2, $3, md5($4))
               on conflict (memory, idempotency_key) do update set title = e.title
               returning entry_id, title, body, created_at, settled_at, resolution";
    let (title, body) = (limits::line(app, "title", &new.title, 200)?, limits::block(app, "body", &new.body, 16)?);
    Ok(sqlx::query_as(sql).bind(log.id).bind(title).bind(body).bind(new.idempotency_key).fetch_one(&app.db).await?)
}

/// Settles an entry, or without a settlement reopens it.
pub async fn settle(app: &App, log: &MemoryRef, entry: i32, settlement: Option<Settlement>) -> Result<Entry> {
    require_log(log).and(require_live(log))?;
    let resolution = settlement.as_ref().and_then(|settlement| settlement.resolution.as_deref());
    let resolution = resolution.map(|text| limits::line(app, "resolution", text, LONGEST_LINE)).transpose()?;
    let sql = "update memory_entries set settled_at = case when $3 then coalesce(settled_at, now()) end,
                   resolution = case when $3 then coalesce(resolution, $4) end
               where memory = $1 and entry_id = $2 returning entry_id, title, body, created_at, settled_at, resolution";
    let query = sqlx::query_as(sql).bind(log.id).bind(entry).bind(settlement.is_some()).bind(resolution);
    query
        .fetch_optional(&app.db)
        .await?
        .ok_or_else(|| ApiError::not_found(format!("{} has no entry {entry}", log.slug)))
}
