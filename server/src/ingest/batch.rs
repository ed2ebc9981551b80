//! Preparing records for the archive. This is most of ingest's work, and needs no lock.

use std::borrow::Cow;

use kcap_api::{
    SessionId, Time, Vendor,
    ingest::{MAX_RECORD_BYTES, Oversize, Shipment, SourceKind},
};
use serde::Serialize;

use crate::{
    ApiError, App, Result,
    archive::{self, Block, Packer, Precedence},
    projection::Record,
};

/// Higher levels save 5% for a third more time.
const LEVEL: i32 = 1;
const LONGEST_KEY: usize = 1000;
const MOST_SHIPMENTS: usize = 10_000;

/// A shipment whose records are redacted, packed and read.
pub struct Parcel {
    pub shipment: Shipment,
    pub precedence: Precedence,
    /// Each record's line in its file, where the sender numbers them.
    pub lines: Option<Vec<i32>>,
    /// `None` if they are to be read from the blocks, one at a time.
    pub(super) records: Option<Vec<Record>>,
    pub(super) blocks: Vec<Block>,
}

impl Parcel {
    /// Reads the body of an ingest request.
    pub(super) fn parse_all(app: &App, mut body: &str) -> Result<Vec<Self>> {
        let (mut parcels, mut packer) = (Vec::new(), Packer::new(LEVEL)?);
        while !body.trim_start().is_empty() {
            let number = parcels.len() + 1;
            let refuse = |why: String| ApiError::bad_request(format!("shipment {number} {why}; nothing was stored"));
            if number > MOST_SHIPMENTS {
                return Err(refuse("is one too many for a request".into()));
            }
            let (header, rest) = split_lines(body.trim_start(), 1).unwrap_or_default();
            let shipment: Shipment =
                serde_json::from_str(header).map_err(|cause| refuse(format!("is not valid: {cause}")))?;
            if shipment.key.is_empty() || shipment.key.len() > LONGEST_KEY {
                return Err(refuse(format!("needs a key of 1 to {LONGEST_KEY} bytes")));
            }
            let count = shipment.records;
            let (text, rest) =
                split_lines(rest, count).ok_or_else(|| refuse(format!("has fewer than its {count} records")))?;
            parcels.push(Self::pack(app, &mut packer, shipment, text)?);
            body = rest;
        }
        Ok(parcels)
    }

    /// `text` holds the shipment's records, one a line.
    pub fn new(app: &App, shipment: Shipment, text: &str) -> Result<Self> {
        Self::pack(app, &mut Packer::new(LEVEL)?, shipment, text)
    }

    fn pack(app: &App, packer: &mut Packer, shipment: Shipment, text: &str) -> Result<Self> {
        let text = redacted(app, text);
        // A flood of tiny records would take many times its size once read.
        let records = (text.len() >= shipment.records * size_of::<Record>()).then(|| {
            archive::records(&text).map(|record| Record::read(&shipment.vendor, shipment.kind, record)).collect()
        });
        Ok(Self { shipment, precedence: Precedence::Recorder, lines: None, blocks: packer.pack(&text)?, records })
    }

    /// One record that the server itself appends to a session's source of this kind, which `sender` names.
    pub fn of_record(
        app: &App,
        sender: &str,
        kind: SourceKind,
        session: (&Vendor, &SessionId),
        record: &impl Serialize,
    ) -> Result<Self> {
        let (vendor, session_id) = (session.0.clone(), session.1.clone());
        let key = format!("{sender}/{kind}/{}", session_id.key());
        let (stamp, cursor) = Default::default();
        let shipment = Shipment {
            key,
            kind,
            vendor,
            session_id,
            agent_id: None,
            at: None,
            records: 1,
            modified_at: Time::now(),
            stamp,
            cursor,
        };
        Self::new(app, shipment, &serde_json::to_string(record)?)
    }
}

/// The first `count` lines, and what follows. The last needs no newline.
fn split_lines(text: &str, count: usize) -> Option<(&str, &str)> {
    let Some(last) = count.checked_sub(1) else { return Some(("", text)) };
    let unterminated = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let mut ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1).chain(unterminated);
    Some(text.split_at(ends.nth(last)?))
}

/// Copies the text only if a record has to change.
fn redacted<'a>(app: &App, text: &'a str) -> Cow<'a, str> {
    let redactor = app.redactor();
    let (mut clean, mut copied_to, mut start) = (String::new(), 0, 0);
    for line in archive::records(text) {
        let record = match line.len() {
            ..=MAX_RECORD_BYTES => redactor.record(line),
            length => Oversize { kcap_oversize_bytes: length as u64 }.to_record().into(),
        };
        if let Cow::Owned(record) = record {
            clean.extend([&text[copied_to..start], &record]);
            copied_to = start + line.len();
        }
        start += line.len() + 1;
    }
    if copied_to == 0 && (text.is_empty() || text.ends_with('\n')) {
        return text.into();
    }
    clean.push_str(&text[copied_to..]);
    if !clean.ends_with('\n') {
        clean.push('\n');
    }
    clean.into()
}
