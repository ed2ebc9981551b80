//! The contract that each agent's decoder meets, and the two ways to run one.

use kcap_api::{Vendor, ingest::SourceKind};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Body, Reading};

/// Why a record was not understood. It stays in the archive, and is counted and reported.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("not JSON")]
    NotJson,
    #[error("malformed {0} record")]
    Malformed(String),
    #[error("unknown record type {0}")]
    Unknown(String),
}

/// Reads one agent's records. The implementing type is the state that is stored between batches: keep it small.
pub trait Decoder: Default + Serialize + DeserializeOwned + Send + 'static {
    /// What [`Decoder::fold`] needs from a record beyond its [`Reading`].
    type Clues: Default;

    /// Everything that a transcript's record could mean, judged by itself.
    fn read(record: &str) -> Result<(Reading, Self::Clues), Unread>;

    /// Settles a reading in the light of the records before it. It may drop events, change their keys, and add or
    /// change facts, but it cannot add an event or change a [`Body`].
    fn fold(&mut self, _reading: &mut Reading, _clues: Self::Clues) {}

    /// Reads a record of a [`SourceKind::Sidecar`] source. It yields no events.
    fn read_sidecar(_record: &str) -> Result<Reading, Unread> {
        Err(Unread::Unknown("sidecar".into()))
    }
}

/// A decoder part of the way through a transcript or a sidecar.
pub struct Fold {}

impl Fold {
    /// Goes on from `state`, which is empty at the start of a source. `None` if kcap has no decoder for the agent.
    pub fn resume(_vendor: &Vendor, _kind: SourceKind, _state: &[u8]) -> Option<Self> {
        unimplemented!()
    }

    pub fn next(&mut self, _record: &str) -> Result<Reading, Unread> {
        unimplemented!()
    }

    pub fn state(&self) -> Vec<u8> {
        unimplemented!()
    }
}

/// The bodies of a transcript record's events, in the order of [`crate::Event::part`].
pub fn bodies(_vendor: &Vendor, _record: &str) -> Vec<Body> {
    unimplemented!()
}
