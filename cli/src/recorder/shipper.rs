//! Packs parcels into requests, one request at a time, and follows the server's receipts.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    fs,
    io::Write,
    mem,
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use kcap_api::ingest::{Position, Receipt, Shipment, SourceCursor};
use kcap_harness::{Bookmark, HashKey, Reader};

use super::{
    parcel::{Content, Parcel},
    server::Server,
    stored::Stored,
};
use crate::{
    client::Refused,
    config::Config,
    paths::{Paths, create_private_dir},
};

const BATCH_BYTES: usize = 2 << 20;
const BATCH_SHIPMENTS: usize = 300;
/// How often in a row a parcel may be refused, or lose a race with another recorder, before it counts as failed.
const ATTEMPTS: u8 = 5;

pub enum Outcome {
    Stored(Tally),
    /// The session was deleted, and takes no more.
    Deleted,
    Failed(Error),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub records: usize,
    pub unread: usize,
}

pub struct Shipper {
    server: Server,
    key: HashKey,
    redact: bool,
    cursors: HashMap<String, SourceCursor>,
    /// Kept only for live recording, where a file is read again and again as it grows.
    pub bookmarks: Option<HashMap<String, Bookmark>>,
}

struct Job {
    parcel: Parcel,
    /// Open while a source is part sent.
    reader: Option<Reader>,
    tally: Tally,
    failures: u8,
}

/// A job's shipment in the request being packed.
struct Packed {
    job: Job,
    records: usize,
    /// What the server holds once it has stored this.
    next: SourceCursor,
    complete: bool,
}

#[derive(Default)]
struct Batch {
    body: Vec<u8>,
    packed: Vec<Packed>,
}

impl Shipper {
    pub fn new(paths: &Paths, config: &Config, server: Server) -> Result<Self> {
        let redact = !server.is_own(paths, config);
        Ok(Self { server, key: hash_key(paths)?, redact, cursors: HashMap::new(), bookmarks: None })
    }

    /// Fetches the cursors of those sources that the server has some of. A stale one only costs a second attempt.
    pub fn prepare<'a>(&mut self, keys: impl Iterator<Item = &'a str>, stored: &Stored) -> Result<()> {
        let keys: Vec<_> = keys.filter(|key| stored.has(key) && !self.cursors.contains_key(*key)).collect();
        keys.chunks(1000).try_for_each(|keys| self.fetch_cursors(keys))
    }

    /// A second shipper that knows the same cursors.
    pub fn twin(&self) -> Self {
        Self { server: self.server.clone(), cursors: self.cursors.clone(), bookmarks: None, ..*self }
    }

    pub fn forget_cursors(&mut self) {
        self.cursors = HashMap::new();
    }

    fn fetch_cursors(&mut self, keys: &[&str]) -> Result<()> {
        for key in keys {
            self.cursors.remove(*key);
        }
        self.cursors.extend(self.server.cursors(keys)?.into_iter().map(|cursor| (cursor.key.clone(), cursor)));
        Ok(())
    }

    /// Sends the parcels in order and reports what became of each. An error means that the server cannot be used, and
    /// leaves the rest unreported.
    pub fn ship(
        &mut self,
        parcels: impl Iterator<Item = Parcel>,
        report: &mut dyn FnMut(Parcel, Outcome),
    ) -> Result<()> {
        let mut fresh = parcels.map(|parcel| Job { parcel, reader: None, tally: Tally::default(), failures: 0 });
        let (mut again, mut batch) = (VecDeque::new(), Batch::default());
        loop {
            let full = match again.pop_front().or_else(|| fresh.next()) {
                Some(job) => {
                    // One that failed goes alone, so that it cannot take others down with it again.
                    let alone = job.failures > 0;
                    if alone {
                        self.fetch_cursors(&[&job.parcel.key])?;
                    }
                    self.pack(job, &mut batch, report);
                    alone || batch.body.len() >= BATCH_BYTES || batch.packed.len() >= BATCH_SHIPMENTS
                }
                None if batch.packed.is_empty() => return Ok(()),
                None => true,
            };
            if full && !batch.packed.is_empty() {
                for job in self.send(mem::take(&mut batch), report)?.into_iter().rev() {
                    again.push_front(job);
                }
            }
        }
    }

    fn pack(&mut self, mut job: Job, batch: &mut Batch, report: &mut dyn FnMut(Parcel, Outcome)) {
        let start = batch.body.len();
        match self.write(&mut job, &mut batch.body) {
            Ok(Some((records, next, complete))) => batch.packed.push(Packed { job, records, next, complete }),
            Ok(None) => report(job.parcel, Outcome::Stored(job.tally)),
            Err(error) => {
                batch.body.truncate(start);
                report(job.parcel, Outcome::Failed(error));
            }
        }
    }

    /// Appends a shipment of as much of the job as fits, unless its file is gone.
    fn write(&mut self, job: &mut Job, body: &mut Vec<u8>) -> Result<Option<(usize, SourceCursor, bool)>> {
        let (parcel, start) = (&job.parcel, body.len());
        let mut next = self.cursors.get(&parcel.key).cloned().unwrap_or_default();
        let (mut at, mut records, mut complete) = (None, 0, true);
        match &parcel.content {
            Content::Record(line) => {
                body.extend(line.as_bytes());
                self.end_record(body, start);
                records = 1;
            }
            Content::Source(source) => {
                if job.reader.is_none() {
                    let bookmark = self.bookmarks.as_mut().and_then(|bookmarks| bookmarks.remove(&parcel.key));
                    job.reader = Reader::open(parcel.harness, source, self.key, &next.cursor, bookmark)?;
                    if job.reader.as_ref().is_some_and(Reader::restarted) {
                        next.at = Position { generation: next.at.generation + 1, position: 0 };
                    }
                }
                let Some(reader) = &mut job.reader else { return Ok(None) };
                // Growing by doubling would copy the batch several times, and leave it half empty.
                if source.extent > 64 << 10 && self.bookmarks.is_none() {
                    body.reserve_exact((BATCH_BYTES + BATCH_BYTES / 8).saturating_sub(body.len()));
                }
                let mut record = start;
                while complete && reader.next_into(body)? {
                    self.end_record(body, record);
                    (record, records, complete) = (body.len(), records + 1, body.len() < BATCH_BYTES);
                }
                at = Some(next.at);
                next.at.position += i32::try_from(records)?;
                next.cursor = reader.cursor();
            }
        }
        let mut header = serde_json::to_vec(&Shipment {
            key: parcel.key.clone(),
            kind: parcel.kind,
            vendor: parcel.harness.id().parse()?,
            session_id: parcel.session_id.clone(),
            agent_id: parcel.agent_id.clone(),
            at,
            records,
            modified_at: parcel.modified_at,
            stamp: parcel.stamp_text(complete),
            cursor: next.cursor.clone(),
        })?;
        header.push(b'\n');
        body.splice(start..start, header);
        if let Some(reader) = job.reader.take_if(|_| complete)
            && let Some(bookmarks) = &mut self.bookmarks
        {
            bookmarks.extend(reader.into_bookmark().map(|bookmark| (parcel.key.clone(), bookmark)));
        }
        Ok(Some((records, next, complete)))
    }

    fn end_record(&self, body: &mut Vec<u8>, start: usize) {
        if self.redact
            && let Cow::Owned(clean) = kcap_transcript::redact::record(&String::from_utf8_lossy(&body[start..]))
        {
            body.truncate(start);
            body.extend(clean.as_bytes());
            Reader::mark_if_oversize(body, start);
        }
        body.push(b'\n');
    }

    /// Returns the jobs that are not finished.
    fn send(&mut self, Batch { body, packed }: Batch, report: &mut dyn FnMut(Parcel, Outcome)) -> Result<Vec<Job>> {
        let receipts: Vec<Result<Receipt>> = match self.server.ingest(body) {
            Ok(receipts) => receipts.into_iter().map(Ok).collect(),
            Err(error) if error.is::<Refused>() => packed.iter().map(|_| Err(anyhow!("{error}"))).collect(),
            Err(error) => return Err(error),
        };
        ensure!(receipts.len() == packed.len(), "the server did not answer for every shipment");
        let mut again = Vec::new();
        for (Packed { mut job, records, next, complete }, receipt) in packed.into_iter().zip(receipts) {
            match receipt {
                Ok(Receipt::Stored { unread }) => {
                    job.tally.records += records;
                    job.tally.unread += usize::try_from(unread)?;
                    job.failures = 0;
                    // An import never comes back to a source that it has finished.
                    if complete && self.bookmarks.is_none() {
                        self.cursors.remove(&job.parcel.key);
                    } else if matches!(job.parcel.content, Content::Source(_)) {
                        self.cursors.insert(job.parcel.key.clone(), next);
                    }
                    if complete { report(job.parcel, Outcome::Stored(job.tally)) } else { again.push(job) }
                }
                Ok(Receipt::Deleted) => report(job.parcel, Outcome::Deleted),
                unstored if job.failures + 1 >= ATTEMPTS => {
                    let raced = || anyhow!("another recorder kept sending it first; import again");
                    report(job.parcel, Outcome::Failed(unstored.err().unwrap_or_else(raced)));
                }
                _ => again.push(Job { reader: None, failures: job.failures + 1, ..job }),
            }
        }
        Ok(again)
    }
}

/// Made on first use. Without it every source that grows is sent once more, as a new generation.
fn hash_key(paths: &Paths) -> Result<HashKey> {
    let file = paths.config_dir.join("cursor.key");
    let read = || -> Result<HashKey> {
        if !file.exists() {
            create_private_dir(&paths.config_dir)?;
            let mut draft = tempfile::NamedTempFile::new_in(&paths.config_dir)?;
            write!(draft, "{:x}", rand::random::<u64>())?;
            draft.as_file().sync_all()?;
            // If another recorder made one first, that one is read below.
            let _ = draft.persist_noclobber(&file);
        }
        Ok(HashKey(u64::from_str_radix(fs::read_to_string(&file)?.trim(), 16)?))
    };
    read().with_context(|| format!("cannot read {}; delete it to have a new one made", file.display()))
}
