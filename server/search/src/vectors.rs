//! One model's vectors, scanned in memory.

use foldhash::HashMap;
use kcap_api::EventKind;
use simsimd::SpatialSimilarity;

use crate::{Filter, Found, Place};

/// A direction, in one byte a dimension.
#[derive(Debug, Clone, PartialEq)]
pub struct Vector(Box<[i8]>);

impl Vector {
    /// Only the direction matters, so the largest component is stretched to fill the byte.
    pub fn quantize(components: &[f32]) -> Self {
        let largest = components.iter().fold(f32::MIN_POSITIVE, |largest, component| largest.max(component.abs()));
        Self(components.iter().map(|component| (component / largest * 127.0).round() as i8).collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.iter().map(|byte| *byte as i8).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|component| *component as u8).collect()
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    /// The cosine of the angle between two vectors; 0 if their widths differ.
    pub fn similarity(&self, other: &Self) -> f32 {
        i8::cosine(&self.0, &other.0).map_or(0.0, |distance| 1.0 - distance as f32)
    }
}

pub struct Embedded {
    pub place: Place,
    pub kind: EventKind,
    pub at: i64,
    pub vector: Vector,
}

struct Passage {
    place: Place,
    kind: EventKind,
    at: i64,
    /// What makes its vector's length 1.
    scale: f32,
}

/// Passages in no order, and their vectors end to end: a scan waits for memory more than it computes.
#[derive(Default)]
pub struct Vectors {
    passages: Vec<Passage>,
    components: Vec<i8>,
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    i8::dot(a, b).unwrap_or_default() as f32
}

fn scale(vector: &[i8]) -> f32 {
    dot(vector, vector).sqrt().max(1.0).recip()
}

impl Vectors {
    /// A vector that is not as wide as the others is left out.
    pub fn add(&mut self, Embedded { place, kind, at, vector }: Embedded) {
        if self.width().is_none_or(|width| width == vector.width()) {
            self.passages.push(Passage { place, kind, at, scale: scale(&vector.0) });
            self.components.extend_from_slice(&vector.0);
        }
    }

    /// `None` while there are none.
    pub fn width(&self) -> Option<usize> {
        self.components.len().checked_div(self.passages.len())
    }

    /// Removes the passages at the places that `is_gone` picks.
    pub fn remove(&mut self, is_gone: impl Fn(Place) -> bool) {
        let width = self.width().unwrap_or_default();
        for number in (0..self.passages.len()).rev() {
            if is_gone(self.passages[number].place) {
                self.passages.swap_remove(number);
                let last = self.passages.len() * width;
                self.components.copy_within(last.., number * width);
                self.components.truncate(last);
            }
        }
    }

    fn each(&self) -> impl Iterator<Item = (&Passage, &[i8])> {
        self.passages.iter().zip(self.components.chunks_exact(self.width().unwrap_or_default().max(1)))
    }

    /// Each turn that the filter admits, as its most similar passage.
    pub fn compare(&self, Vector(query): &Vector, filter: &Filter) -> Vec<Found> {
        if filter.failed || filter.tool.is_some() {
            return Vec::new();
        }
        let admitted = self.each().filter(|(passage, _)| {
            filter.admits_session(passage.place.session)
                && filter.kind.is_none_or(|kind| kind == passage.kind)
                && filter.admits_time(|| passage.at)
        });
        let (query_scale, mut best, mut slots) = (scale(query), Vec::<Found>::new(), HashMap::default());
        for (&Passage { place, at, scale, .. }, vector) in admitted {
            let found = Found { place, at, score: dot(query, vector) * query_scale * scale, exact: false, matches: 0 };
            let slot = *slots.entry((place.thread, place.turn)).or_insert(best.len());
            match best.get_mut(slot) {
                None => best.push(found),
                Some(held) if (found.score, found.place) > (held.score, held.place) => *held = found,
                Some(_) => {}
            }
        }
        best
    }

    /// The mean direction of a session's passages.
    pub fn centre_of(&self, session: i32) -> Option<Vector> {
        let mut sum = Vec::new();
        for (passage, vector) in self.each().filter(|(passage, _)| passage.place.session == session) {
            sum.resize(vector.len(), 0.0);
            sum.iter_mut().zip(vector).for_each(|(sum, component)| *sum += f32::from(*component) * passage.scale);
        }
        (!sum.is_empty()).then(|| Vector::quantize(&sum))
    }
}
