//! Reads on in a file from an offset, if what comes before it is unchanged.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use anyhow::Result;
use kcap_api::ingest::MAX_RECORD_BYTES;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{BOM, HashKey, Reader, oversize};
use crate::Layout;

/// A line longer than this is measured before it is held.
const LONG_LINE: u64 = 1 << 20;
/// Plain text goes in pieces this large, so that hardly any secret is cut in two before it is redacted.
const TEXT_PIECE: u64 = 4 << 20;
/// How much of each end of what was read a bookmark checks.
const EDGE: u64 = 4096;

pub(super) struct LineReader {
    file: BufReader<File>,
    /// When it was opened. Reading ends there, so that a busy writer cannot keep the reader for ever.
    length: u64,
    layout: Layout,
    offset: u64,
    /// Of all bytes before `offset`.
    hash: Xxh3,
    pub restarted: bool,
}

/// Lets the next reader of a growing file go on without hashing all of it again.
pub struct Bookmark {
    hash: Xxh3,
    offset: u64,
    length: u64,
    edges: u64,
}

impl LineReader {
    pub fn open(path: &Path, layout: Layout, key: HashKey, cursor: &str, bookmark: Option<Bookmark>) -> Result<Self> {
        let mut reader = Self::at_start(path, layout, key, 128 << 10)?;
        if !cursor.is_empty() && !reader.resume(cursor, bookmark)? {
            reader.file.rewind()?;
            (reader.offset, reader.hash, reader.restarted) = (0, Xxh3::with_seed(key.0), true);
        }
        Ok(reader)
    }

    /// A reader for the first few lines.
    pub fn peek(path: &Path) -> io::Result<Self> {
        Self::at_start(path, Layout::Lines, HashKey(0), 16 << 10)
    }

    fn at_start(path: &Path, layout: Layout, key: HashKey, buffer: usize) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let file = BufReader::with_capacity(buffer, file);
        Ok(Self { file, length, layout, offset: 0, hash: Xxh3::with_seed(key.0), restarted: false })
    }

    fn resume(&mut self, cursor: &str, bookmark: Option<Bookmark>) -> io::Result<bool> {
        let Some(offset) = cursor.split(':').next().and_then(|offset| offset.parse().ok()) else { return Ok(false) };
        // Text that grew may have been cut within a character or a secret.
        if offset > self.length || (self.layout == Layout::Text && offset != self.length) {
            return Ok(false);
        }
        match bookmark {
            Some(mark) if mark.offset == offset && mark.length < self.length && mark.edges == self.edges(offset)? => {
                self.file.seek(SeekFrom::Start(offset))?;
                (self.offset, self.hash) = (offset, mark.hash);
            }
            _ => self.pass_over(offset)?,
        }
        Ok(self.cursor() == cursor)
    }

    /// Hashes the next `bytes` without holding them.
    fn pass_over(&mut self, bytes: u64) -> io::Result<()> {
        let mut passed = self.file.by_ref().take(bytes);
        loop {
            let chunk = passed.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                return Ok(());
            }
            self.hash.update(chunk);
            self.offset += length as u64;
            passed.consume(length);
        }
    }

    /// A hash of the file's identity and of both ends of what comes before `offset`.
    fn edges(&self, offset: u64) -> io::Result<u64> {
        let (file, size) = (self.file.get_ref(), offset.min(EDGE));
        let mut bytes = vec![0; 2 * size as usize];
        let (head, tail) = bytes.split_at_mut(size as usize);
        file.read_exact_at(head, 0)?;
        file.read_exact_at(tail, offset - size)?;
        Ok(xxh3_64(&bytes) ^ file.metadata()?.ino())
    }

    /// Whether the first line, which seems never to end, is really several.
    pub fn ends_lines_with_returns(&mut self) -> io::Result<bool> {
        let mut head = Vec::new();
        if self.offset == 0 {
            self.file.by_ref().take(LONG_LINE).read_to_end(&mut head)?;
        }
        Ok(!head.contains(&b'\n') && memchr::memmem::find(&head, b"}\r{").is_some())
    }

    pub fn cursor(&self) -> String {
        format!("{}:{:x}", self.offset, self.hash.digest())
    }

    pub fn into_bookmark(self) -> Option<Bookmark> {
        let edges = self.edges(self.offset).ok()?;
        Some(Bookmark { hash: self.hash, offset: self.offset, length: self.length, edges })
    }

    pub fn next_into(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        if self.layout == Layout::Text { self.next_piece(out) } else { self.next_line(out) }
    }

    fn next_line(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        let start = out.len();
        loop {
            let left = self.length - self.offset;
            let read = self.file.by_ref().take(left.min(LONG_LINE)).read_until(b'\n', out)? as u64;
            if read == LONG_LINE && out.last() != Some(&b'\n') {
                let rest = self.file.by_ref().take(left - read).skip_until(b'\n')? as u64;
                self.file.seek(SeekFrom::Start(self.offset + read))?;
                if read + rest > (MAX_RECORD_BYTES + BOM.len() + "\r\n".len()) as u64 {
                    out.truncate(start);
                    return self.mark_line(read + rest, out);
                }
                out.reserve_exact(rest as usize + 1);
                self.file.by_ref().take(rest).read_until(b'\n', out)?;
            }
            let raw = &out[start..];
            let skipped = if raw.starts_with(BOM) { BOM.len() } else { 0 };
            let line = raw[skipped..].trim_ascii_end();
            let whole =
                raw.ends_with(b"\n") || (line.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(line).is_ok());
            if !whole {
                out.truncate(start);
                return self.stop();
            }
            self.hash.update(raw);
            self.offset += raw.len() as u64;
            out.truncate(start + skipped + line.len());
            out.drain(start..start + skipped);
            if out.len() > start {
                Reader::mark_if_oversize(out, start);
                return Ok(true);
            }
        }
    }

    /// Passes over a line of `length` bytes that is too long to send, once it has ended.
    fn mark_line(&mut self, length: u64, out: &mut Vec<u8>) -> io::Result<bool> {
        let mut end = [0; 2];
        self.file.get_ref().read_exact_at(&mut end, self.offset + length - 2)?;
        let line_end = match &end {
            b"\r\n" => 2,
            [_, b'\n'] => 1,
            _ => return self.stop(),
        };
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.pass_over(length)?;
        out.extend(oversize(length - line_end));
        Ok(true)
    }

    /// Leaves a half-written line for the next reader.
    fn stop(&mut self) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(self.offset)).map(|_| false)
    }

    fn next_piece(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        let left = self.length - self.offset;
        let mut piece = Vec::new();
        self.file.by_ref().take(left.min(TEXT_PIECE)).read_to_end(&mut piece)?;
        if left > TEXT_PIECE {
            let after_line = memchr::memrchr(b'\n', &piece).map(|at| at + 1);
            let before_character = || piece.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|&at| at > 0);
            piece.truncate(after_line.or_else(before_character).unwrap_or(piece.len()));
        }
        if piece.is_empty() {
            return Ok(false);
        }
        let text = piece.strip_prefix(BOM).filter(|_| self.offset == 0).unwrap_or(&piece);
        serde_json::to_writer(out, &String::from_utf8_lossy(text))?;
        self.hash.update(&piece);
        self.offset += piece.len() as u64;
        self.file.seek(SeekFrom::Start(self.offset)).map(|_| true)
    }
}
