//! Writing the keyword index. It can always be rebuilt, so a damaged one is thrown away.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError},
};

use kcap_api::{EventKind, Time};
use tantivy::{
    Index, IndexWriter, SegmentMeta, Term,
    indexer::{IndexWriterOptions, LogMergePolicy},
    schema::{
        FAST, Field, INDEXED, IndexRecordOption, NumericOptions, OwnedValue, Schema, TextFieldIndexing, TextOptions,
    },
};

use crate::{
    Place, Result, lock,
    snapshot::{Catalog, Snapshot, pack_facts},
    tokens::{Stems, WordTokenizer},
};

/// Each indexing thread writes a segment when it has filled this.
const THREAD_BYTES: usize = 20 << 20;
/// Text that may wait for an indexing thread.
const QUEUE_BYTES: usize = 2 << 20;
/// Merging larger segments costs half as much again as indexing them, so it waits until nothing is being added.
const LARGEST_MERGED: usize = 4_000;
/// Deleting a session rewrites the segments that held it, so they grow no larger than this many documents.
const LARGEST_SEGMENT: u32 = 200_000;
const FEWEST_WORTH_MERGING: usize = 8;

pub(crate) const TEXT: Field = Field::from_field_id(0);
pub(crate) const STEMS: Field = Field::from_field_id(1);
const EVENT: Field = Field::from_field_id(2);
const SESSION: Field = Field::from_field_id(3);
const TURN: Field = Field::from_field_id(4);
const AT: Field = Field::from_field_id(5);
const FACTS: Field = Field::from_field_id(6);
const TOOL: Field = Field::from_field_id(7);

/// A tokenizer's name carries its version: under a new name the schema differs, and the index is built again.
const TOKENIZERS: [&str; 2] = ["words2", "stems2"];

fn schema() -> Schema {
    let indexed = |tokenizer, record| {
        TextOptions::default()
            .set_indexing_options(TextFieldIndexing::default().set_tokenizer(tokenizer).set_index_option(record))
    };
    let id = || NumericOptions::default().set_indexed().set_fast();
    let mut schema = Schema::builder();
    schema.add_text_field("text", indexed(TOKENIZERS[0], IndexRecordOption::WithFreqsAndPositions));
    schema.add_text_field("stems", indexed(TOKENIZERS[1], IndexRecordOption::WithFreqs));
    schema.add_u64_field("event", id());
    schema.add_i64_field("session", INDEXED | FAST);
    schema.add_i64_field("turn", FAST);
    schema.add_i64_field("at", FAST);
    schema.add_u64_field("facts", FAST);
    schema.add_text_field("tool", FAST);
    schema.build()
}

fn event_id(thread: i32, index: i32) -> u64 {
    (thread as u64) << 32 | u64::from(index as u32)
}

pub struct Document {
    pub place: Place,
    /// `None` for a session's description.
    pub kind: Option<EventKind>,
    pub at: Time,
    pub tool: Option<String>,
    pub failed: bool,
    pub text: String,
}

/// The bytes of text that wait in tantivy's queue, which is bounded only by a count of documents.
#[derive(Default)]
struct Backlog {
    bytes: Mutex<usize>,
    shrunk: Condvar,
}

struct Queued {
    fields: Vec<(Field, OwnedValue)>,
    bytes: usize,
    backlog: Arc<Backlog>,
}

impl Drop for Queued {
    fn drop(&mut self) {
        let mut waiting = lock(&self.backlog.bytes);
        let was_over_half = *waiting > QUEUE_BYTES / 2;
        *waiting -= self.bytes;
        if was_over_half && *waiting <= QUEUE_BYTES / 2 {
            self.backlog.shrunk.notify_all();
        }
    }
}

type FieldRef<'a> = fn(&'a (Field, OwnedValue)) -> (Field, &'a OwnedValue);

impl tantivy::Document for Queued {
    type Value<'a> = &'a OwnedValue;
    type FieldsValuesIter<'a> = std::iter::Map<std::slice::Iter<'a, (Field, OwnedValue)>, FieldRef<'a>>;

    fn iter_fields_and_values(&self) -> Self::FieldsValuesIter<'_> {
        self.fields.iter().map(|(field, value)| (*field, value))
    }
}

pub struct KeywordIndex {
    folder: PathBuf,
    index: Mutex<Index>,
    /// Made when there is something to write, since it holds tens of megabytes.
    writer: Mutex<Option<IndexWriter<Queued>>>,
    backlog: Arc<Backlog>,
    catalog: Mutex<Catalog>,
}

impl KeywordIndex {
    pub fn open(folder: &Path) -> Result<Self> {
        let index = Mutex::new(open(folder).map_or_else(|| create(folder), Ok)?);
        Ok(Self {
            folder: folder.into(),
            index,
            writer: Mutex::default(),
            backlog: Arc::default(),
            catalog: Mutex::default(),
        })
    }

    fn index(&self) -> Index {
        lock(&self.index).clone()
    }

    /// Drops anything uncommitted, and returns the cursor of the last commit if the files are whole.
    pub fn recover(&self) -> Option<String> {
        self.stop_writing();
        let index =
            open(&self.folder).filter(|index| index.validate_checksum().is_ok_and(|damaged| damaged.is_empty()))?;
        let cursor = index.load_metas().ok()?.payload;
        // Opening every segment shows that none of their files is missing.
        index
            .searchable_segments()
            .ok()?
            .iter()
            .try_for_each(|segment| tantivy::SegmentReader::open(segment).map(drop))
            .ok()?;
        *lock(&self.index) = index;
        cursor
    }

    pub fn clear(&self) -> Result<()> {
        self.stop_writing();
        let mut catalog = lock(&self.catalog);
        *lock(&self.index) = create(&self.folder)?;
        *catalog = Catalog::default();
        Ok(())
    }

    fn write<T>(&self, change: impl FnOnce(&mut IndexWriter<Queued>) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.writer);
        if let Some(writer) = slot.as_mut() {
            return change(writer);
        }
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 3).clamp(1, 3));
        let options = IndexWriterOptions::builder()
            .num_worker_threads(threads)
            .num_merge_threads(1)
            .memory_budget_per_thread(THREAD_BYTES);
        let writer = slot.insert(self.index().writer_with_options(options.build())?);
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(LARGEST_MERGED);
        policy.set_min_layer_size(50);
        policy.set_del_docs_ratio_before_merge(0.5);
        writer.set_merge_policy(Box::new(policy));
        change(writer)
    }

    /// Blocks while the indexing threads are behind.
    pub fn add(&self, Document { place, kind, at, tool, failed, text }: Document) -> Result<()> {
        let bytes = text.len();
        let mut waiting = lock(&self.backlog.bytes);
        if *waiting > QUEUE_BYTES {
            // The timeout is for an indexing thread that has died: adding then reports why.
            let drained = self
                .backlog
                .shrunk
                .wait_timeout_while(waiting, std::time::Duration::from_secs(5), |bytes| *bytes > QUEUE_BYTES / 2);
            waiting = drained.unwrap_or_else(PoisonError::into_inner).0;
        }
        *waiting += bytes;
        drop(waiting);

        let mut fields = vec![
            (EVENT, event_id(place.thread, place.index).into()),
            (SESSION, i64::from(place.session).into()),
            (TURN, i64::from(place.turn).into()),
            (AT, at.millis().into()),
            (FACTS, u64::from(pack_facts(kind, failed)).into()),
        ];
        fields.extend(tool.map(|tool| (TOOL, tool.into())));
        fields.extend(kind.is_none_or(EventKind::is_prose).then(|| (STEMS, text.clone().into())));
        fields.push((TEXT, text.into()));
        let document = Queued { fields, bytes, backlog: self.backlog.clone() };
        self.write(|writer| Ok(writer.add_document(document).map(drop)?))
    }

    pub fn remove(&self, thread: i32, index: i32) -> Result<()> {
        self.write(|writer| Ok(_ = writer.delete_term(Term::from_field_u64(EVENT, event_id(thread, index)))))
    }

    pub fn remove_session(&self, session: i32) -> Result<()> {
        self.write(|writer| Ok(_ = writer.delete_term(Term::from_field_i64(SESSION, session.into()))))
    }

    /// Makes what was added searchable, and stores with it the `cursor` from which to go on after a crash.
    pub fn commit(&self, cursor: &str) -> Result<()> {
        self.write(|writer| {
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(cursor);
            Ok(commit.commit()?)
        })?;
        lock(&self.catalog).outdate();
        Ok(())
    }

    /// Starts to merge the smallest segments, if there are many. A search looks each of its words up in every segment.
    pub fn consolidate(&self) -> Result<Option<impl Future<Output = Result<()>> + use<>>> {
        let mut segments = self.index().searchable_segment_metas()?;
        segments.sort_unstable_by_key(SegmentMeta::num_docs);
        let fitting = segments.iter().scan(0, |documents, segment| {
            *documents += segment.num_docs();
            (*documents <= LARGEST_SEGMENT).then(|| segment.id())
        });
        let smallest: Vec<_> = fitting.collect();
        if smallest.len() < FEWEST_WORTH_MERGING {
            return Ok(None);
        }
        let merging = self.write(|writer| Ok(writer.merge(&smallest)))?;
        Ok(Some(async { Ok(merging.await.map(drop)?) }))
    }

    /// Rewrites the segments that still hold the words of removed documents.
    pub fn purge(&self) -> Result<()> {
        self.write(|writer| {
            // A merge of tantivy's own can take a segment away from under ours, and then does the same job.
            let mut failures = 0;
            while let Some(segment) = writer
                .index()
                .searchable_segment_metas()?
                .iter()
                .find(|segment| segment.has_deletes())
                .map(|segment| segment.id())
            {
                match writer.merge(&[segment]).wait() {
                    Err(error) if failures > 20 => return Err(error.into()),
                    merged => failures += usize::from(merged.is_err()),
                }
            }
            lock(&self.catalog).outdate();
            Ok(writer.garbage_collect_files().wait().map(drop)?)
        })
    }

    /// Gives up the writer, and with it anything uncommitted.
    pub fn stop_writing(&self) {
        let mut slot = lock(&self.writer);
        // A merge that failed leaves its files behind, and they may hold words that have been deleted since.
        let finish =
            |writer: IndexWriter<Queued>| writer.garbage_collect_files().wait().and(writer.wait_merging_threads());
        if let Some(Err(error)) = slot.take().map(finish) {
            tracing::warn!("the keyword index could not finish merging: {error}");
        }
    }

    /// Unmaps the index's files until the next search.
    pub fn stop_reading(&self) {
        lock(&self.catalog).outdate();
    }

    /// The current snapshot, if having it takes no reading or waiting.
    pub fn ready_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.catalog.try_lock().ok()?.current.clone()
    }

    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        lock(&self.catalog).snapshot(|| self.index())
    }
}

fn with_tokenizers(index: Index) -> Index {
    index.tokenizers().register(TOKENIZERS[0], WordTokenizer);
    index.tokenizers().register(TOKENIZERS[1], Stems::remembering(1 << 15));
    index
}

fn open(folder: &Path) -> Option<Index> {
    Index::open_in_dir(folder).ok().filter(|index| index.schema() == schema()).map(with_tokenizers)
}

fn create(folder: &Path) -> Result<Index> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    Ok(with_tokenizers(Index::create_in_dir(folder, schema())?))
}
