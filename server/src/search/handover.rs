//! New events on their way from ingest to the keyword index, which would otherwise unpack and decode each of them again.
//!
//! The change log alone says what to index. Whatever is not here, the index reads from the archive.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use kcap_search::Document;

/// With more than this waiting, the index is far behind.
const MOST_BYTES: usize = 12 << 20;
/// Ingest stores about this much text while the index writes out a segment.
const PLENTY_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Handover(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    /// By thread and index.
    documents: HashMap<(i32, i32), Document>,
    bytes: usize,
}

fn size(document: &Document) -> usize {
    document.text.capacity() + size_of::<Document>()
}

impl Handover {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To be called for every event that is written, so that nothing older, or never committed, stands for it.
    pub fn replace(&self, thread: i32, index: i32, document: Option<Document>) {
        self.take(thread, index);
        let mut waiting = self.lock();
        if let Some(document) = document.filter(|_| waiting.bytes < MOST_BYTES) {
            waiting.bytes += size(&document);
            waiting.documents.insert((thread, index), document);
        }
    }

    pub(super) fn take(&self, thread: i32, index: i32) -> Option<Document> {
        let mut waiting = self.lock();
        waiting.documents.remove(&(thread, index)).inspect(|document| waiting.bytes -= size(document))
    }

    pub(super) fn has_plenty(&self) -> bool {
        self.lock().bytes > PLENTY_BYTES
    }

    pub(super) fn clear(&self) {
        *self.lock() = Waiting::default();
    }
}
