//! Reading what is new in a source since a cursor.

pub(crate) mod database;
mod lines;
mod rows;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use kcap_api::ingest::{MAX_RECORD_BYTES, Oversize};
use serde_json::Value;

pub use lines::Bookmark;
pub use rows::{Row, Rows};

use crate::{Harness, Layout, Source, catalog::is_gone};
use lines::LineReader;
use rows::RowReader;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Seeds the hashes in cursors. They cover text before redaction, so the server must not be able to test guesses.
#[derive(Debug, Clone, Copy)]
pub struct HashKey(pub u64);

pub struct Reader(Kind);

enum Kind {
    Lines(Box<LineReader>),
    Rows(RowReader),
}

impl Reader {
    /// Opens a source after `cursor`, which is empty for a source that was never read. `None` means that it is gone.
    ///
    /// Everything before the cursor is checked against its hash, unless `bookmark` is what the last reader left and
    /// the file has only grown since.
    pub fn open(
        harness: &dyn Harness,
        source: &Source,
        key: HashKey,
        cursor: &str,
        bookmark: Option<Bookmark>,
    ) -> Result<Option<Self>> {
        let kind = match &source.layout {
            Layout::Rows => harness.rows(source).map(|rows| Kind::Rows(RowReader::new(rows, key, cursor))),
            Layout::Record(line) => Ok(Kind::Rows(RowReader::new(Row::only(line.clone()), key, cursor))),
            layout => {
                LineReader::open(&source.path, layout.clone(), key, cursor, bookmark).map(Box::new).map(Kind::Lines)
            }
        };
        match kind {
            Err(error) if is_gone(&error) => Ok(None),
            kind => Ok(Some(Self(kind?))),
        }
    }

    /// Whether the source no longer matches the cursor, and is being read from its start.
    pub fn restarted(&self) -> bool {
        matches!(&self.0, Kind::Lines(lines) if lines.restarted)
    }

    /// Appends the next record to `out`, without a line end. Returns false when there is none.
    pub fn next_into(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        match &mut self.0 {
            Kind::Lines(lines) => Ok(lines.next_into(out)?),
            Kind::Rows(rows) => rows.next_into(out),
        }
    }

    /// Where to read on after the records so far.
    pub fn cursor(&self) -> String {
        match &self.0 {
            Kind::Lines(lines) => lines.cursor(),
            Kind::Rows(rows) => rows.cursor(),
        }
    }

    pub fn into_bookmark(self) -> Option<Bookmark> {
        match self.0 {
            Kind::Lines(lines) => lines.into_bookmark(),
            Kind::Rows(_) => None,
        }
    }

    /// Replaces the record that starts at `start` with a marker, if it is too long to send.
    pub fn mark_if_oversize(out: &mut Vec<u8>, start: usize) {
        let length = out.len() - start;
        if length > MAX_RECORD_BYTES {
            out.truncate(start);
            out.extend(oversize(length as u64));
        }
    }
}

fn oversize(kcap_oversize_bytes: u64) -> Vec<u8> {
    Oversize { kcap_oversize_bytes }.to_record().into_bytes()
}

/// Shows a file's records to `look`, from the first, until it finds something.
pub(crate) fn find_in_lines<T>(path: &Path, mut look: impl FnMut(&str) -> Option<T>) -> Result<Option<T>> {
    let mut lines = LineReader::peek(path)?;
    let mut line = Vec::new();
    while lines.next_into(&mut line)? {
        if let Some(found) = look(&String::from_utf8_lossy(&line)) {
            return Ok(Some(found));
        }
        line.clear();
    }
    ensure!(!lines.ends_lines_with_returns()?, "its lines end in a bare carriage return; save it with line feeds");
    Ok(None)
}

/// The text of a file that is one JSON document.
pub(crate) fn document(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    Ok(String::from_utf8_lossy(bytes.strip_prefix(BOM).unwrap_or(&bytes)).into_owned())
}

/// JSON as an agent wrote it, which may hold escapes that Rust refuses.
pub(crate) fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(&kcap_transcript::tidy(json))
}

/// A file's first record, once it is written; null if it is not JSON.
pub(crate) fn first_record(path: &Path) -> Result<Option<Value>> {
    find_in_lines(path, |line| Some(parse(line).unwrap_or_default()))
}

/// A file that is one JSON object or list. An empty one, as is left while it is written again, holds nothing.
pub(crate) fn json_document(path: &Path) -> Result<Value> {
    let text = document(path)?;
    let value = parse(if text.trim().is_empty() { "{}" } else { &text });
    let value = value.with_context(|| format!("{} is not JSON", path.display()))?;
    (value.is_object() || value.is_array())
        .then_some(value)
        .with_context(|| format!("{} is not a JSON object", path.display()))
}

/// The same for a file that need not exist.
pub(crate) fn json_if_there(path: &Path) -> Result<Value> {
    if path.exists() { json_document(path) } else { Ok(Value::Null) }
}

/// JSON on one line. No string in it holds a raw line end, so this needs no parser and keeps malformed input too.
pub(crate) fn one_line(json: &str) -> String {
    json.split(['\n', '\r']).map(str::trim_ascii).collect()
}
