//! OpenCode: sessions, messages and parts, as rows of one database or, in older versions, a JSON file each.

mod database;
mod storage;

use std::{
    fs::Metadata,
    iter,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::Time;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::relocated;
use crate::{Harness, Row, Rows, Source, Thread, read::one_line};

const DATABASE: &str = "opencode.db";

pub struct OpenCode;

/// The id and JSON of a message or a part.
type Entry = (String, String);

impl Harness for OpenCode {
    fn id(&self) -> &'static str {
        "opencode"
    }

    fn name(&self) -> &'static str {
        "OpenCode"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share")).join("opencode")
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join(DATABASE), folder.join("storage/session")]
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        match parts {
            [DATABASE] => database::sources(path),
            [_, _, _, file] if file.ends_with(".json") => storage::source(path, metadata).map(|source| vec![source]),
            _ => Ok(Vec::new()),
        }
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let session = session(transcript)?;
        let text = |field: &str| session[field].as_str().map(str::to_owned);
        Ok(Some(Thread {
            id: transcript.thread.clone(),
            parent: text("parent_id"),
            cwd: text("directory"),
            remote: None,
            started_at: session["time_created"].as_i64().and_then(Time::from_millis),
        }))
    }

    fn rows(&self, source: &Source) -> Result<Rows> {
        let line = json!({"table": "session", "id": source.thread, "data": session(source)?}).to_string();
        let messages = if in_database(source) { database::messages(source)? } else { storage::messages(source)? };
        Ok(Box::new(iter::once(Ok(Row { key: String::new(), line })).chain(messages)))
    }
}

fn in_database(source: &Source) -> bool {
    source.path.ends_with(DATABASE)
}

fn session(source: &Source) -> Result<Value> {
    if in_database(source) { database::session(source) } else { storage::session(&source.path) }
}

/// A message's row, then those of its parts. Each part repeats what its decoder needs to know of the message.
fn message_rows(read: Result<(Entry, Vec<Entry>)>) -> Vec<Result<Row>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Message<'a> {
        role: Value,
        time: Value,
        #[serde(borrow)]
        summary: Option<&'a RawValue>,
    }
    let ((message_id, data), parts) = match read {
        Ok(read) => read,
        Err(error) => return vec![Err(error)],
    };
    let message: Message = serde_json::from_str(&data).unwrap_or_default();
    let summary = message.summary.is_some_and(|summary| summary.get() == "true");
    let part = |(id, data): Entry| {
        let (role, created) = (&message.role, &message.time["created"]);
        let head = json!({
            "table": "part", "id": id, "message_id": message_id, "role": role, "summary": summary, "created": created,
        });
        row(format!("{message_id}/{id}"), &head, &data)
    };
    let first = row(message_id.clone(), &json!({"table": "message", "id": message_id}), &data);
    iter::once(first).chain(parts.into_iter().map(part)).map(Ok).collect()
}

/// `head` with `data` as its last field, as OpenCode wrote it. Data that is not JSON is kept as a string.
fn row(key: String, head: &Value, data: &str) -> Row {
    let data = if serde_json::from_str::<IgnoredAny>(data).is_ok() { one_line(data) } else { json!(data).to_string() };
    let mut line = head.to_string();
    line.pop();
    Row { key, line: format!(r#"{line},"data":{data}}}"#) }
}
