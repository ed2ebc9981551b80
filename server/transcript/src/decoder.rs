//! The contract that each agent's decoder meets, and the two ways to run one.

use std::any::Any;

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
    type Clues: Default + Send + Sync;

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

/// A record as read by itself, which a [`Fold`] then settles. This is most of the work, and can be done in any order.
#[derive(Default)]
pub struct Unsettled {
    reading: Reading,
    /// Those of the decoder that read it, if it is to see the record again.
    clues: Option<Box<dyn Any + Send + Sync>>,
}

impl Unsettled {
    /// Reads a record of a transcript or a sidecar. A blank one says nothing.
    pub fn read(vendor: &Vendor, kind: SourceKind, record: &str) -> Result<Self, Unread> {
        match (&*json::tidy(record), agents::find(vendor)) {
            ("", _) => Ok(Self::default()),
            (record, _) if neutral::is_marked(record) => {
                Self::by::<Neutral>(SourceKind::Transcript, record).map(|read| Self { clues: None, ..read })
            }
            (record, Some(agent)) => (agent.read)(kind, record),
            (_, None) => Err(Unread::Unknown(format!("from the agent {vendor}"))),
        }
    }

    pub(crate) fn by<D: Decoder>(kind: SourceKind, record: &str) -> Result<Self, Unread> {
        if kind == SourceKind::Sidecar {
            return Ok(Self { reading: D::read_sidecar(record)?, clues: None });
        }
        let (mut reading, clues) = D::read(record)?;
        if reading.events.len() > usize::from(u16::MAX) {
            return Err(Unread::Malformed("overfull".into()));
        }
        for (event, part) in reading.events.iter_mut().zip(0..=u16::MAX) {
            event.part = part;
        }
        Ok(Self { reading, clues: Some(Box::new(clues)) })
    }
}

/// A [`Decoder`] whose type is no longer known.
pub(crate) trait Folding: Send {
    fn settle(&mut self, reading: &mut Reading, clues: Box<dyn Any + Send + Sync>);
    fn state(&self) -> Vec<u8>;
}

impl<D: Decoder> Folding for D {
    fn settle(&mut self, reading: &mut Reading, clues: Box<dyn Any + Send + Sync>) {
        self.fold(reading, *clues.downcast().expect("a record is settled by the decoder that read it"));
    }

    fn state(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// A decoder part of the way through a transcript or a sidecar.
pub struct Fold {
    vendor: Vendor,
    kind: SourceKind,
    /// `None` for an agent that kcap does not know, whose records can only be neutral events.
    decoder: Option<Box<dyn Folding>>,
}

impl Fold {
    /// Goes on from `state`, which is empty at the start of a source. `None` for a kind that no decoder reads.
    pub fn resume(vendor: &Vendor, kind: SourceKind, state: &[u8]) -> Option<Self> {
        let decoder = || agents::find(vendor).map(|agent| (agent.resume)(state));
        let is_decoded = matches!(kind, SourceKind::Transcript | SourceKind::Sidecar);
        is_decoded.then(|| Self { vendor: vendor.clone(), kind, decoder: decoder() })
    }

    /// Reads and settles the source's next record.
    pub fn next(&mut self, record: &str) -> Result<Reading, Unread> {
        Ok(self.settle(Unsettled::read(&self.vendor, self.kind, record)?))
    }

    /// Takes the source's next record, which must have been read as one of the same agent's.
    pub fn settle(&mut self, Unsettled { mut reading, clues }: Unsettled) -> Reading {
        if let Some((decoder, clues)) = self.decoder.as_mut().zip(clues) {
            decoder.settle(&mut reading, clues);
        }
        reading
    }

    pub fn state(&self) -> Vec<u8> {
        self.decoder.as_ref().map_or_else(Vec::new, |decoder| decoder.state())
    }
}

/// The bodies of a transcript record's events, in the order of [`crate::Event::part`].
pub fn bodies(vendor: &Vendor, record: &str) -> Vec<Body> {
    let read = Unsettled::read(vendor, SourceKind::Transcript, record).unwrap_or_default();
    read.reading.events.into_iter().map(|event| event.body).collect()
}
