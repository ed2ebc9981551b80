//! Reads OpenCode's session tables. The same file holds its credentials, which are never selected.

use std::path::Path;

use anyhow::Result;
use kcap_api::{Time, ingest::SourceKind};
use rusqlite::{Connection, types::ValueRef};
use serde_json::{Map, Value};

use super::{Entry, message_rows};
use crate::{Layout, Rows, Source, read::database::open, source::stamp_of};

/// The columns of `session` that are kept, where a version has them. `share_url` grants access, and stays out.
const SESSION_COLUMNS: [&str; 9] =
    ["title", "directory", "parent_id", "time_created", "time_updated", "version", "agent", "model", "revert"];

/// A revised row does not always touch its session. `octet_length` answers from a row's header, without its text.
const STAMPS: &str = "
    SELECT id, time_updated, octet_length(title),
        (SELECT coalesce(sum(time_updated + octet_length(data)), 0) FROM message WHERE session_id = session.id),
        (SELECT coalesce(sum(time_updated + octet_length(data)), 0) FROM part WHERE session_id = session.id)
    FROM (SELECT id, time_updated, title FROM session ORDER BY time_updated DESC LIMIT ?) AS session";

/// The `most` sessions that were updated last; all of them for -1.
pub fn sources(path: &Path, most: i64) -> Result<Vec<Source>> {
    let database = open(path)?;
    let mut query = database.prepare(STAMPS)?;
    let sources = query.query_map([most], |row| {
        let (thread, updated): (String, i64) = (row.get(0)?, row.get(1)?);
        let stamp = stamp_of(&[updated, row.get(2)?, row.get(3)?, row.get(4)?]);
        Ok(Source {
            key: format!("opencode/{thread}"),
            kind: SourceKind::Transcript,
            layout: Layout::Rows,
            path: path.to_owned(),
            thread,
            stamp,
            // Above that of any copy which the move to a database left in `storage`, so that this one is read.
            extent: stamp | 1 << 63,
            modified_at: Time::from_millis(updated).unwrap_or_default(),
        })
    })?;
    Ok(sources.collect::<Result<_, _>>()?)
}

pub fn session(source: &Source) -> Result<Value> {
    let fields = open(&source.path)?.query_row("SELECT * FROM session WHERE id = ?", [&source.thread], |row| {
        let field = |name: &str| match row.get_ref(name).ok()? {
            ValueRef::Integer(number) => Some(number.into()),
            ValueRef::Text(text) => Some(String::from_utf8_lossy(text).into()),
            _ => Some(Value::Null),
        };
        Ok(SESSION_COLUMNS.iter().filter_map(|&name| Some((name.to_owned(), field(name)?))).collect::<Map<_, _>>())
    })?;
    Ok(fields.into())
}

pub fn messages(source: &Source) -> Result<Rows> {
    let database = open(&source.path)?;
    let sql = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id";
    let messages = entries(&database, sql, &source.thread)?;
    Ok(Box::new(messages.into_iter().flat_map(move |message| {
        let parts = entries(&database, "SELECT id, data FROM part WHERE message_id = ? ORDER BY id", &message.0);
        message_rows(parts.map(|parts| (message, parts)))
    })))
}

fn entries(database: &Connection, sql: &str, owner: &str) -> Result<Vec<Entry>> {
    let mut query = database.prepare_cached(sql)?;
    let entries = query.query_map([owner], |row| {
        Ok((row.get(0)?, String::from_utf8_lossy(row.get_ref(1)?.as_bytes().unwrap_or_default()).into_owned()))
    })?;
    Ok(entries.collect::<Result<_, _>>()?)
}
