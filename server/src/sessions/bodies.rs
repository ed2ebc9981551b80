//! The text of events, read from the records that their rows cite.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use kcap_api::{
    Vendor,
    ingest::{MAX_RECORD_BYTES, Oversize},
};
use kcap_transcript::Body;
use sqlx::PgConnection;

use crate::{
    Result,
    archive::{self, Records},
};

/// The most text that [`Shown`] keeps.
const SHOWN_BYTES: usize = 2 << 20;

/// Where an event's text is. Redacting a record gives its thread a new id, so one citation always means one text.
#[derive(Clone, PartialEq, Eq, Hash, sqlx::FromRow)]
pub(super) struct Citation {
    pub thread: i32,
    source: i32,
    record: i32,
    part: i16,
    more: Option<Vec<i64>>,
}

impl Citation {
    /// The `(record, part)` of each piece of the text.
    fn pieces(&self) -> impl Iterator<Item = (i32, u16)> {
        let more = self.more.iter().flatten().map(|packed| ((packed >> 16) as i32, *packed as u16));
        std::iter::once((self.record, self.part as u16)).chain(more)
    }
}

/// The bodies that were last shown to somebody, and their size. Whoever follows a session asks for its end again and
/// again, whoever narrows a search meets the same hits, and unpacking and decoding are most of that work.
#[derive(Default)]
pub(crate) struct Shown(Mutex<(HashMap<Citation, Body>, usize)>);

impl Shown {
    fn lock(&self) -> MutexGuard<'_, (HashMap<Citation, Body>, usize)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, citation: &Citation) -> Option<Body> {
        self.lock().0.get(citation).cloned()
    }

    pub(super) fn keep(&self, citation: &Citation, body: &Body) {
        let size = body.text.len() + size_of::<(Citation, Body)>();
        if size > SHOWN_BYTES / 8 || !body.images.is_empty() {
            return;
        }
        let (bodies, bytes) = &mut *self.lock();
        if *bytes + size > SHOWN_BYTES {
            (*bodies, *bytes) = Default::default();
        }
        bodies.insert(citation.clone(), body.clone());
        *bytes += size;
    }

    pub fn forget(&self) {
        *self.lock() = Default::default();
    }
}

pub(super) struct Reader {
    pub records: Records,
    /// The `(source, record)` that was decoded last, and those of its bodies that have not been taken.
    last: Option<(i32, i32)>,
    parts: HashMap<u16, Body>,
}

impl Reader {
    pub async fn fetch(db: &mut PgConnection, citations: Vec<&Citation>) -> Result<Self> {
        let cited =
            citations.iter().flat_map(|cited| cited.pieces().map(|(record, _)| (cited.source, record))).collect();
        Ok(Self { records: Records::fetch(db, cited).await?, last: None, parts: HashMap::new() })
    }

    pub fn body(&mut self, cited: &Citation) -> Result<Body> {
        let mut whole: Option<Body> = None;
        for (record, part) in cited.pieces() {
            if self.last != Some((cited.source, record)) || !self.parts.contains_key(&part) {
                let found = self.records.with_vendor(cited.source, record)?;
                let bodies = found.map(|(vendor, text)| bodies(vendor, text)).unwrap_or_default();
                (self.last, self.parts) = (Some((cited.source, record)), (0..).zip(bodies).collect());
            }
            let body = self.parts.remove(&part).unwrap_or_default();
            match &mut whole {
                Some(whole) => whole.text.push_str(&body.text),
                None => whole = Some(body),
            }
        }
        Ok(whole.unwrap_or_default())
    }
}

fn bodies(vendor: &Vendor, record: &str) -> Vec<Body> {
    let Some(Oversize { kcap_oversize_bytes: bytes }) = Oversize::read(record) else {
        return kcap_transcript::bodies(vendor, record);
    };
    let text = format!(
        "[A record of {bytes} bytes was left out here: kcap keeps records of up to {} MiB.]",
        MAX_RECORD_BYTES >> 20
    );
    vec![Body { text, ..Body::default() }]
}

/// The text of a tool result that its agent put in a file.
pub(super) async fn spilled(db: &mut PgConnection, session: i32, name: &str) -> Result<Option<String>> {
    let sql = "select id, records - position from sources
               where session = $1 and kind = 'spill' and position > 0 and right(key, length($2) + 1) = '/' || $2 order by id desc";
    let Some((source, record)) =
        sqlx::query_as::<_, (i32, i32)>(sql).bind(session).bind(name).fetch_optional(&mut *db).await?
    else {
        return Ok(None);
    };
    let (mut walk, mut text) = (archive::Walk { source, record }, String::new());
    while let Some(blocks) = walk.next(&mut *db).await? {
        for block in &blocks {
            text.extend(block.unpack()?.lines().filter_map(|record| serde_json::from_str::<String>(record).ok()));
        }
    }
    Ok(Some(text))
}
