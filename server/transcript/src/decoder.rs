//! The contract that each agent's decoder meets, and the two ways to run one.

use kcap_api::{Vendor, ingest::SourceKind};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Body, Reading, agents, json,
    neutral::{self, Neutral},
};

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

impl Unread {
    pub(crate) fn unknown(kind: &str) -> Self {
        Self::Unknown(if kind.is_empty() { "(none)".into() } else { kcap_api::text::one_line(kind, 60) })
    }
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

/// A [`Decoder`] whose type is no longer known.
pub(crate) trait Folding: Send {
    fn next(&mut self, kind: SourceKind, record: &str) -> Result<Reading, Unread>;
    fn state(&self) -> Vec<u8>;
}

impl<D: Decoder> Folding for D {
    fn next(&mut self, kind: SourceKind, record: &str) -> Result<Reading, Unread> {
        if kind == SourceKind::Sidecar {
            return D::read_sidecar(record);
        }
        let (mut reading, clues) = D::read(record)?;
        if reading.events.len() > usize::from(u16::MAX) {
            return Err(Unread::Malformed("overfull".into()));
        }
        for (event, part) in reading.events.iter_mut().zip(0..=u16::MAX) {
            event.part = part;
        }
        self.fold(&mut reading, clues);
        Ok(reading)
    }

    fn state(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// A decoder part of the way through a transcript or a sidecar.
pub struct Fold {
    kind: SourceKind,
    /// An error for an agent that kcap does not know, whose records can only be neutral events.
    decoder: Result<Box<dyn Folding>, Vendor>,
}

impl Fold {
    /// Goes on from `state`, which is empty at the start of a source. `None` for a kind that no decoder reads.
    pub fn resume(vendor: &Vendor, kind: SourceKind, state: &[u8]) -> Option<Self> {
        let decoder = || agents::find(vendor).map(|agent| (agent.resume)(state)).ok_or_else(|| vendor.clone());
        matches!(kind, SourceKind::Transcript | SourceKind::Sidecar).then(|| Self { kind, decoder: decoder() })
    }

    /// Reads the source's next record. A blank one says nothing.
    pub fn next(&mut self, record: &str) -> Result<Reading, Unread> {
        match (&*json::tidy(record), &mut self.decoder) {
            ("", _) => Ok(Reading::default()),
            (record, _) if neutral::is_marked(record) => Neutral {}.next(SourceKind::Transcript, record),
            (record, Ok(decoder)) => decoder.next(self.kind, record),
            (_, Err(vendor)) => Err(Unread::Unknown(format!("from the agent {vendor}"))),
        }
    }

    pub fn state(&self) -> Vec<u8> {
        self.decoder.as_ref().map_or_else(|_| Vec::new(), |decoder| decoder.state())
    }
}

/// The bodies of a transcript record's events, in the order of [`crate::Event::part`].
pub fn bodies(vendor: &Vendor, record: &str) -> Vec<Body> {
    let reading = match &*json::tidy(record) {
        record if neutral::is_marked(record) => Neutral::read(record).ok().map(|(reading, ())| reading),
        record => agents::find(vendor).and_then(|agent| (agent.read)(record)),
    };
    reading.into_iter().flat_map(|reading| reading.events).map(|event| event.body).collect()
}
