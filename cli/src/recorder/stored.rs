//! What the server holds, as far as is needed to tell what it lacks.

use foldhash::{HashMap, HashSet};
use kcap_api::ingest::{SourceKind, SourceStamp, Stamps};
use kcap_harness::{Harness, Source};
use xxhash_rust::xxh3::xxh3_128;

use super::parcel::{Parcel, record_key};

/// Sessions go by their [`kcap_api::SessionId::key`].
#[derive(Default)]
pub struct Stored {
    /// Each source's [`Parcel::stamp_text`], by a hash of its key, which would take most of the room.
    stamps: HashMap<u128, Box<str>>,
    pub deleted: HashSet<String>,
    /// Whether all of it was found by keyword when the server was asked.
    pub is_indexed: bool,
}

fn hash(key: &str) -> u128 {
    xxh3_128(key.as_bytes())
}

impl From<Stamps<'_>> for Stored {
    fn from(Stamps { sources, deleted, indexed }: Stamps) -> Self {
        let stamps = sources.into_iter().map(|SourceStamp(key, stamp)| (hash(&key), stamp.into())).collect();
        Self { stamps, deleted: deleted.into_iter().collect(), is_indexed: indexed }
    }
}

impl Stored {
    pub fn has(&self, key: &str) -> bool {
        self.stamps.contains_key(&hash(key))
    }

    /// The session of a source that is stored with this stamp.
    pub fn session_if_current(&self, key: &str, stamp: u64) -> Option<&str> {
        let (stored, session) = self.stamps.get(&hash(key))?.split_once(' ')?;
        (u64::from_str_radix(stored, 16) == Ok(stamp)).then_some(session)
    }

    pub fn has_workspace(&self, harness: &dyn Harness, session: &str, remaps: u64) -> bool {
        self.session_if_current(&record_key(SourceKind::Workspace, harness, session), remaps).is_some()
    }

    /// The session of a source that needs nothing sent, for it or for its place.
    pub fn session_if_settled(&self, harness: &dyn Harness, source: &Source, remaps: u64) -> Option<&str> {
        self.session_if_current(&source.key, source.stamp)
            .filter(|session| self.has_workspace(harness, session, remaps))
    }

    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        self.stamps.values().filter_map(|stamp| Some(stamp.split_once(' ')?.1))
    }

    pub fn note(&mut self, parcel: &Parcel) {
        self.stamps.insert(hash(&parcel.key), parcel.stamp_text(true).into());
    }
}
