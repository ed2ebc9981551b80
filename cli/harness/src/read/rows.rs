//! Reads the rows that are new or revised. The cursor holds a hash of each row's key and of its content.

use std::collections::BTreeMap;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{HashKey, Reader};

pub struct Row {
    /// Stays the same when the row is revised.
    pub key: String,
    /// The record, without a line end.
    pub line: String,
}

impl Row {
    pub(crate) fn of(key: &str, record: &serde_json::Value) -> Self {
        Self { key: key.to_owned(), line: record.to_string() }
    }

    /// The rows of a source that has one.
    pub(crate) fn only(line: String) -> Rows {
        Box::new(std::iter::once(Ok(Self { key: String::new(), line })))
    }
}

pub type Rows = Box<dyn Iterator<Item = Result<Row>>>;

pub(super) struct RowReader {
    rows: Rows,
    key: HashKey,
    sent: BTreeMap<u64, u64>,
}

impl RowReader {
    pub fn new(rows: Rows, key: HashKey, cursor: &str) -> Self {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let pairs = cursor.split(' ').filter_map(|pair| pair.split_once('='));
        Self { rows, key, sent: pairs.filter_map(|(row, content)| hex(row).zip(hex(content))).collect() }
    }

    pub fn next_into(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        for row in &mut self.rows {
            let Row { key, line } = row?;
            let [row, content] = [&key, &line].map(|text| xxh3_64_with_seed(text.as_bytes(), self.key.0));
            if !line.is_empty() && self.sent.insert(row, content) != Some(content) {
                let start = out.len();
                out.extend(line.as_bytes());
                Reader::mark_if_oversize(out, start);
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn cursor(&self) -> String {
        self.sent.iter().map(|(row, content)| format!("{row:x}={content:x} ")).collect()
    }
}
