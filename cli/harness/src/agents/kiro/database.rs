//! Reads the conversations that Kiro's CLI keeps in SQLite. The same file holds its login, which is never selected.

use std::path::Path;

use anyhow::{Context, Result};
use kcap_api::{Time, ingest::SourceKind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Layout, Row, Rows, Source, Thread,
    read::{database::open, one_line},
};

/// In this order the times come from an index. In a row they lie behind the whole conversation.
const CONVERSATIONS: &str = "SELECT conversation_id, updated_at FROM conversations_v2 ORDER BY updated_at";
/// A conversation has a row for each folder that it went on in.
const FIRST: &str = "SELECT key, created_at FROM conversations_v2 WHERE conversation_id = ? ORDER BY created_at";
const LATEST: &str = "SELECT value FROM conversations_v2 WHERE conversation_id = ? ORDER BY updated_at DESC";

#[derive(Deserialize)]
struct Conversation<'a> {
    /// What a compaction left of the exchanges that it took out of the history.
    #[serde(borrow)]
    latest_summary: Option<&'a RawValue>,
    #[serde(borrow)]
    history: Vec<&'a RawValue>,
}

pub fn sources(path: &Path) -> Result<Vec<Source>> {
    let database = open(path)?;
    if !database.table_exists(None::<&str>, "conversations_v2")? {
        return Ok(Vec::new());
    }
    let mut query = database.prepare(CONVERSATIONS)?;
    let sources = query.query_map([], |row| {
        let (thread, updated): (String, i64) = (row.get(0)?, row.get(1)?);
        Ok(Source {
            key: super::key(&thread, SourceKind::Transcript),
            kind: SourceKind::Transcript,
            layout: Layout::Rows,
            path: path.to_owned(),
            thread,
            stamp: updated.unsigned_abs(),
            extent: updated.unsigned_abs(),
            modified_at: Time::from_millis(updated).unwrap_or_default(),
        })
    })?;
    Ok(sources.collect::<Result<_, _>>()?)
}

pub fn thread(source: &Source) -> Result<Thread> {
    let (cwd, created) = open(&source.path)?.query_row(FIRST, [&source.thread], |row| row.try_into())?;
    Ok(Thread { id: source.thread.clone(), cwd, started_at: Time::from_millis(created), ..Thread::default() })
}

/// A row for each exchange. A compaction moves them, so their content is their key.
pub fn rows(source: &Source) -> Result<Rows> {
    let value: String = open(&source.path)?.query_row(LATEST, [&source.thread], |row| row.get(0))?;
    let Conversation { latest_summary, history } = serde_json::from_str(&value)
        .with_context(|| format!("the conversation {} in {} is damaged", source.thread, source.path.display()))?;
    let summary = latest_summary.map(|summary| format!(r#"{{"latest_summary":{}}}"#, one_line(summary.get())));
    let lines: Vec<_> = summary.into_iter().chain(history.iter().map(|exchange| one_line(exchange.get()))).collect();
    Ok(Box::new(lines.into_iter().map(|line| Ok(Row { key: line.clone(), line }))))
}
