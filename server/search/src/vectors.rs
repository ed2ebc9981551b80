//! One model's vectors, scanned in memory.

use std::collections::HashMap;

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

/// Each turn's passages, by thread and turn.
#[derive(Default)]
pub struct Vectors(HashMap<(i32, i32), Vec<Embedded>>);

impl Vectors {
    pub fn add(&mut self, passage: Embedded) {
        self.0.entry((passage.place.thread, passage.place.turn)).or_insert_with(|| Vec::with_capacity(1)).push(passage);
    }

    /// `None` while there are none.
    pub fn width(&self) -> Option<usize> {
        self.0.values().flatten().next().map(|passage| passage.vector.width())
    }

    pub fn remove_turn(&mut self, thread: i32, turn: i32) {
        self.0.remove(&(thread, turn));
    }

    pub fn remove_session(&mut self, session: i32) {
        self.0.retain(|_, passages| passages.iter().any(|passage| passage.place.session != session));
    }

    /// Each turn that the filter admits, as its most similar passage.
    pub fn compare(&self, query: &Vector, filter: &Filter) -> Vec<Found> {
        if filter.failed || filter.tool.is_some() {
            return Vec::new();
        }
        let admits = |passage: &&Embedded| {
            filter.admits_session(passage.place.session)
                && filter.kind.is_none_or(|kind| kind == passage.kind)
                && filter.admits_time(|| passage.at)
        };
        let found = |passage: &Embedded| Found {
            place: passage.place,
            at: passage.at,
            score: query.similarity(&passage.vector),
            exact: false,
            matches: 0,
        };
        self.0
            .values()
            .filter_map(|passages| passages.iter().filter(admits).map(found).max_by(|a, b| a.score.total_cmp(&b.score)))
            .collect()
    }

    /// The mean direction of a session's passages.
    pub fn centre_of(&self, session: i32) -> Option<Vector> {
        let mut sum = Vec::new();
        for Vector(components) in
            self.0.values().flatten().filter(|passage| passage.place.session == session).map(|passage| &passage.vector)
        {
            let length = components.iter().map(|component| f32::from(*component).powi(2)).sum::<f32>().sqrt().max(1.0);
            sum.resize(components.len(), 0.0);
            sum.iter_mut().zip(components).for_each(|(sum, component)| *sum += f32::from(*component) / length);
        }
        (!sum.is_empty()).then(|| Vector::quantize(&sum))
    }
}
