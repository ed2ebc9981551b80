//! Running a source's records through its decoder, and keeping only what rows need.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use jiff::{SignedDuration, Timestamp};
use kcap_api::{
    AgentId, Time, Vendor,
    ingest::{HookRecord, Oversize, SourceKind, Workspace},
};
use kcap_transcript::{Fact, Fold, Reading, Unread, Unsettled};

use super::{event::EventRow, label};
use crate::{
    Result,
    archive::{self, Block, Source},
    changes::Write,
};

/// An agent's own records are out of order by less than this.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);
/// Further reasons for not reading one batch of a source are counted together.
const MOST_REASONS: usize = 20;

/// What one record adds to a session.
pub(crate) struct Entry {
    pub session: i32,
    pub agent: Option<AgentId>,
    pub at: Time,
    /// The record is older than the first one of its source, so it was copied there.
    pub predates_source: bool,
    pub content: Content,
}

pub(crate) enum Content {
    Transcript { events: Vec<EventRow>, facts: Vec<Fact> },
    Hook(HookRecord),
    Workspace(Workspace),
}

#[derive(Default)]
pub(crate) struct Decoded {
    pub entries: Vec<Entry>,
    /// By source and reason: how many, and the first.
    unread: BTreeMap<(i32, String), (i32, i32)>,
}

impl Decoded {
    /// Adds the records that were not understood to the stored counts.
    pub async fn save_unread(&self, write: &mut Write) -> Result<()> {
        for ((source, reason), (count, first)) in &self.unread {
            let sql = "insert into unread values ($1, $2, $3, $4)
                       on conflict (source, reason) do update set count = unread.count + excluded.count";
            sqlx::query(sql).bind(source).bind(reason).bind(count).bind(first).execute(write.db()).await?;
        }
        Ok(())
    }

    fn not_read(&mut self, source: i32, record: i32, reason: &str) {
        let mut key = (source, label(reason));
        let reasons = self.unread.range((source, String::new())..(source + 1, String::new())).count();
        if reasons >= MOST_REASONS && !self.unread.contains_key(&key) {
            key.1 = "other reasons".into();
        }
        self.unread.entry(key).or_insert((0, record)).0 += 1;
    }
}

/// A record, read as far as it can be without those before it.
pub(crate) enum Record {
    Transcript(Unsettled),
    Oversize(Oversize),
    Hook(HookRecord),
    Workspace(Workspace),
    Spill,
    Unread(Unread),
}

impl Record {
    pub fn read(vendor: &Vendor, kind: SourceKind, record: &str) -> Self {
        let malformed = |what: &str| Self::Unread(Unread::Malformed(what.into()));
        match kind {
            SourceKind::Spill => Self::Spill,
            SourceKind::Hooks => serde_json::from_str(record).map_or_else(|_| malformed("hook"), Self::Hook),
            SourceKind::Workspace => {
                serde_json::from_str(record).map_or_else(|_| malformed("workspace"), Self::Workspace)
            }
            _ if let Some(oversize) = Oversize::read(record) => Self::Oversize(oversize),
            SourceKind::Transcript | SourceKind::Sidecar => {
                guarded(|| Unsettled::read(vendor, kind, record)).map_or_else(Self::Unread, Self::Transcript)
            }
        }
    }
}

/// One record must never hold up those behind it, not even through a fault of ours.
fn guarded<T>(decode: impl FnOnce() -> Result<T, Unread>) -> Result<T, Unread> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Unread::Malformed("undecodable".into())))
}

/// Reads and decodes the records of one of the source's blocks.
pub(crate) fn decode_block(source: &mut Source, block: &Block, decoded: &mut Decoded) -> Result<i32> {
    let (text, vendor, kind) = (block.unpack()?, source.vendor.clone(), source.kind);
    let records = archive::records(&text).map(|record| Record::read(&vendor, kind, record));
    Ok(decode(source, (block.first_record..).zip(records), block.modified_at, decoded))
}

/// Decodes numbered records, moves the source's state past them, and returns how many were not understood.
pub(crate) fn decode(
    source: &mut Source,
    records: impl Iterator<Item = (i32, Record)>,
    modified_at: Option<Time>,
    decoded: &mut Decoded,
) -> i32 {
    let mut fold = Fold::resume(&source.vendor, source.kind, &source.state);
    let mut unread = 0;
    for (number, record) in records {
        let entry = match record {
            Record::Transcript(record) => guarded(|| Ok(fold.as_mut().map(|fold| fold.settle(record))))
                .map(|reading| source.transcript_entry(number, reading?, modified_at)),
            Record::Oversize(oversize) => {
                let events = vec![super::event::oversize_marker(oversize, source.last_at)];
                Ok(source.transcript_entry(number, Reading { events, ..Reading::default() }, modified_at))
            }
            Record::Hook(hook) => {
                let at = source.time(Some(hook.at), None);
                Ok(Some(source.entry(at, Content::Hook(HookRecord { at, ..hook }))))
            }
            Record::Workspace(workspace) => Ok(Some(source.entry(Time::default(), Content::Workspace(workspace)))),
            Record::Spill => Ok(None),
            Record::Unread(reason) => Err(reason),
        };
        match entry {
            Ok(entry) => decoded.entries.extend(entry),
            Err(reason) => {
                unread += 1;
                decoded.not_read(source.id, number, &reason.to_string());
            }
        }
    }
    if let Some(fold) = fold {
        source.state = fold.state();
    }
    unread
}

impl Source {
    /// A record's time: its own, else the one before it, else its file's.
    fn time(&mut self, own: Option<Time>, modified_at: Option<Time>) -> Time {
        if let Some(at) = own.filter(is_storable) {
            self.first_at.get_or_insert(at);
            self.last_at = Some(at);
        }
        self.last_at.or(modified_at.filter(is_storable)).unwrap_or_default()
    }

    fn entry(&self, at: Time, content: Content) -> Entry {
        let predates_source = self.first_at.is_some_and(|first| first.0.duration_since(at.0) > CLOCK_SLACK);
        Entry { session: self.session, agent: self.agent_id.clone(), at, predates_source, content }
    }

    fn transcript_entry(&mut self, record: i32, reading: Reading, modified_at: Option<Time>) -> Option<Entry> {
        let at = self.time(reading.at, modified_at);
        if reading.events.is_empty() && reading.facts.is_empty() {
            return None;
        }
        let row = |event: kcap_transcript::Event| {
            EventRow::new(self.id, record, event.at.filter(is_storable).unwrap_or(at), event)
        };
        let events = reading.events.into_iter().map(row).collect();
        let entry = self.entry(at, Content::Transcript { events, facts: reading.facts });
        Some(Entry { agent: reading.agent.or(entry.agent), ..entry })
    }
}

/// Leaves room to add days to a time, and to show it in any zone.
fn is_storable(at: &Time) -> bool {
    (Timestamp::UNIX_EPOCH..Timestamp::constant(100_000_000_000, 0)).contains(&at.0)
}
