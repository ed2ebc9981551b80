//! The index as of one commit, with what scoring needs to know about each document held in plain arrays.

use std::{collections::HashMap, sync::Arc};

use kcap_api::EventKind;
use strum::VariantArray;
use tantivy::{
    DocSet, Index, Opstamp, ReloadPolicy, Searcher, SegmentReader, TERMINATED, Term,
    columnar::Column,
    fieldnorm::FieldNormReader,
    index::SegmentId,
    query::{EnableScoring, Query},
    schema::IndexRecordOption,
};

use crate::{Filter, Place, Result, index::TEXT, keyword::half_way};

const FAILED: u8 = 0x80;
const PROSE: u8 = 0x40;
const KIND: u8 = 0x3f;

pub(crate) fn pack_facts(kind: Option<EventKind>, failed: bool) -> u8 {
    let flag = |bit, is_set| if is_set { bit } else { 0 };
    kind.map_or(KIND, |kind| kind as u8) | flag(FAILED, failed) | flag(PROSE, kind.is_none_or(EventKind::is_prose))
}

/// One document. Turns, sessions and tools are numbered densely, so that scores can be summed in arrays.
#[derive(Clone, Copy)]
pub(crate) struct Doc {
    pub turn: u32,
    /// One more than its place in [`Snapshot::tools`], or 0.
    pub tool: u16,
    facts: u8,
    length: u8,
}

impl Doc {
    pub fn kind(self) -> Option<EventKind> {
        EventKind::VARIANTS.get(usize::from(self.facts & KIND)).copied()
    }

    pub fn is_prose(self) -> bool {
        self.facts & PROSE != 0
    }

    /// In terms, roughly.
    fn length(self) -> f32 {
        FieldNormReader::id_to_fieldnorm(self.length) as f32
    }
}

/// What is read once from each segment.
#[derive(Default)]
struct Contents {
    docs: Vec<Doc>,
    /// The length of the live prose in each turn.
    prose: Vec<(u32, f32)>,
    /// The count and total length of live documents: tool traffic, and prose.
    totals: [(f32, f32); 2],
}

/// The numbering that outlasts snapshots.
#[derive(Default)]
pub(crate) struct Catalog {
    pub current: Option<Arc<Snapshot>>,
    segments: HashMap<(SegmentId, Option<Opstamp>), Arc<Contents>>,
    turn_numbers: HashMap<(i32, i32), u32>,
    session_numbers: HashMap<i32, u32>,
    turns: Vec<(u32, i32)>,
    sessions: Vec<i32>,
    tools: Vec<String>,
}

impl Catalog {
    pub fn outdate(&mut self) {
        self.current = None;
    }

    pub fn snapshot(&mut self, index: impl FnOnce() -> Index) -> Result<Arc<Snapshot>> {
        if let Some(current) = &self.current {
            return Ok(current.clone());
        }
        let searcher = index().reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher();
        let (mut known, mut segments, mut size) = (std::mem::take(&mut self.segments), Vec::new(), 0);
        for reader in searcher.segment_readers() {
            let key = (reader.segment_id(), reader.delete_opstamp());
            let contents = known.remove(&key).map_or_else(|| self.read(reader).map(Arc::new), Ok)?;
            self.segments.insert(key, contents.clone());
            let columns = reader.fast_fields();
            segments.push(Segment { base: size, contents, event: columns.u64("event")?, at: columns.i64("at")? });
            size += reader.max_doc();
        }
        let (mut turn_lengths, mut session_lengths) = (vec![0.0; self.turns.len()], vec![0.0; self.sessions.len()]);
        for &(turn, length) in segments.iter().flat_map(|segment| &segment.contents.prose) {
            turn_lengths[turn as usize] += length;
            session_lengths[self.turns[turn as usize].0 as usize] += length;
        }
        let total = |class: usize| {
            segments
                .iter()
                .map(|segment| segment.contents.totals[class])
                .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
        };
        let mean_doc_lengths = [0, 1].map(total).map(|(count, length): (f32, f32)| (length / count.max(1.0)).max(1.0));
        let half_ways = mean_doc_lengths
            .map(|mean| std::array::from_fn(|id| half_way(FieldNormReader::id_to_fieldnorm(id as u8) as f32, mean)));
        let (turns, sessions, tools) = (self.turns.clone(), self.sessions.clone(), self.tools.clone());
        let (turn_lengths, session_lengths) = (Lengths::new(turn_lengths), Lengths::new(session_lengths));
        let snapshot =
            Snapshot { searcher, segments, size, turns, sessions, tools, turn_lengths, session_lengths, half_ways };
        Ok(self.current.insert(Arc::new(snapshot)).clone())
    }

    fn read(&mut self, reader: &SegmentReader) -> Result<Contents> {
        let columns = reader.fast_fields();
        let (events, sessions, turns, facts) =
            (columns.u64("event")?, columns.i64("session")?, columns.i64("turn")?, columns.u64("facts")?);
        let (tool_names, lengths) = (columns.str("tool")?, reader.get_fieldnorms_reader(TEXT)?);
        let mut tools = Vec::new();
        for (names, ordinal) in
            tool_names.iter().flat_map(|names| (0..names.num_terms() as u64).map(move |ordinal| (names, ordinal)))
        {
            let mut name = String::new();
            names.ord_to_str(ordinal, &mut name)?;
            let place = self.tools.iter().position(|known| *known == name).unwrap_or_else(|| {
                self.tools.push(name);
                self.tools.len() - 1
            });
            tools.push(u16::try_from(place + 1).unwrap_or_default());
        }

        let (mut contents, mut last) = (Contents::default(), None);
        for id in 0..reader.max_doc() {
            let key = ((events.first(id).unwrap_or_default() >> 32) as i32, turns.first(id).unwrap_or_default() as i32);
            let turn = match last {
                Some((last_key, turn)) if last_key == key => turn,
                _ => last.insert((key, self.number_turn(key, sessions.first(id).unwrap_or_default() as i32))).1,
            };
            let tool = tool_names
                .as_ref()
                .and_then(|names| names.ords().first(id))
                .map_or(0, |ordinal| tools[ordinal as usize]);
            let doc =
                Doc { turn, tool, facts: facts.first(id).unwrap_or_default() as u8, length: lengths.fieldnorm_id(id) };
            contents.docs.push(doc);
            if reader.is_deleted(id) {
                continue;
            }
            let (count, length) = &mut contents.totals[usize::from(doc.is_prose())];
            (*count, *length) = (*count + 1.0, *length + doc.length());
            match contents.prose.last_mut() {
                _ if !doc.is_prose() => {}
                Some((last_turn, length)) if *last_turn == turn => *length += doc.length(),
                _ => contents.prose.push((turn, doc.length())),
            }
        }
        Ok(contents)
    }

    fn number_turn(&mut self, key: (i32, i32), session: i32) -> u32 {
        *self.turn_numbers.entry(key).or_insert_with(|| {
            let session = *self.session_numbers.entry(session).or_insert_with(|| {
                self.sessions.push(session);
                self.sessions.len() as u32 - 1
            });
            self.turns.push((session, key.1));
            self.turns.len() as u32 - 1
        })
    }
}

/// How much prose each turn, or each session, holds.
pub(crate) struct Lengths {
    pub each: Vec<f32>,
    /// Of those that hold any.
    pub count: f32,
    pub mean: f32,
}

impl Lengths {
    fn new(each: Vec<f32>) -> Self {
        let count = each.iter().filter(|length| **length > 0.0).count().max(1) as f32;
        Self { mean: (each.iter().sum::<f32>() / count).max(1.0), count, each }
    }
}

struct Segment {
    /// Documents are numbered through all segments; this is its first one's number.
    base: u32,
    contents: Arc<Contents>,
    event: Column<u64>,
    at: Column<i64>,
}

/// A live document that holds something looked for.
#[derive(Clone, Copy)]
pub(crate) struct Posting {
    pub number: u32,
    pub count: u32,
    pub doc: Doc,
}

pub struct Snapshot {
    searcher: Searcher,
    segments: Vec<Segment>,
    /// How many documents it has.
    pub size: u32,
    /// Each turn's session, and its index in its thread.
    pub(crate) turns: Vec<(u32, i32)>,
    pub(crate) sessions: Vec<i32>,
    pub(crate) tools: Vec<String>,
    pub(crate) turn_lengths: Lengths,
    pub(crate) session_lengths: Lengths,
    /// [`half_way`] for each length of tool traffic, and of prose.
    half_ways: [[f32; 256]; 2],
}

impl Snapshot {
    pub(crate) fn session_of(&self, doc: Doc) -> usize {
        self.turns[doc.turn as usize].0 as usize
    }

    pub(crate) fn half_way(&self, doc: Doc) -> f32 {
        self.half_ways[usize::from(doc.is_prose())][usize::from(doc.length)]
    }

    fn segment_of(&self, number: u32) -> (&Segment, u32) {
        let segment = &self.segments[self.segments.partition_point(|segment| segment.base <= number) - 1];
        (segment, number - segment.base)
    }

    pub(crate) fn time(&self, number: u32) -> i64 {
        let (segment, id) = self.segment_of(number);
        segment.at.first(id).unwrap_or_default()
    }

    pub(crate) fn place(&self, number: u32) -> Place {
        let (segment, id) = self.segment_of(number);
        let (event, (session, turn)) =
            (segment.event.first(id).unwrap_or_default(), self.turns[segment.contents.docs[id as usize].turn as usize]);
        Place { session: self.sessions[session as usize], thread: (event >> 32) as i32, turn, index: event as i32 }
    }

    /// How many documents hold `term`, removed ones included.
    pub(crate) fn holders(&self, term: &Term) -> Result<u64> {
        Ok(self.searcher.doc_freq(term)?)
    }

    /// Appends the documents that hold `term` and pass `keep`, with how often each holds it.
    pub(crate) fn postings(&self, term: &Term, keep: impl Fn(Doc) -> bool, found: &mut Vec<Posting>) -> Result<()> {
        for (reader, segment) in self.searcher.segment_readers().iter().zip(&self.segments) {
            let Some(mut blocks) =
                reader.inverted_index(term.field())?.read_block_postings(term, IndexRecordOption::WithFreqs)?
            else {
                continue;
            };
            found.reserve(blocks.doc_freq() as usize);
            while !blocks.docs().is_empty() {
                for (&id, &count) in blocks.docs().iter().zip(blocks.freqs()) {
                    let doc = segment.contents.docs[id as usize];
                    if keep(doc) && !reader.is_deleted(id) {
                        found.push(Posting { number: segment.base + id, count, doc });
                    }
                }
                blocks.advance();
            }
        }
        Ok(())
    }

    /// The documents that match one of tantivy's queries, each counted once.
    pub(crate) fn matching(&self, query: &dyn Query) -> Result<Vec<Posting>> {
        let weight = query.weight(EnableScoring::disabled_from_searcher(&self.searcher))?;
        let mut found = Vec::new();
        for (reader, segment) in self.searcher.segment_readers().iter().zip(&self.segments) {
            let mut scorer = weight.scorer(reader, 1.0)?;
            while let id = scorer.doc()
                && id != TERMINATED
            {
                found.extend((!reader.is_deleted(id)).then(|| Posting {
                    number: segment.base + id,
                    count: 1,
                    doc: segment.contents.docs[id as usize],
                }));
                scorer.advance();
            }
        }
        Ok(found)
    }

    /// The filter, as a test of a document.
    pub(crate) fn admits<'a>(&'a self, filter: &'a Filter) -> impl Fn(&Posting) -> bool + 'a {
        let sessions: Vec<bool> = self.sessions.iter().map(|session| filter.admits_session(*session)).collect();
        let named = |tool: &String| {
            std::iter::once(false).chain(self.tools.iter().map(|name| name.eq_ignore_ascii_case(tool))).collect()
        };
        let tools: Option<Vec<bool>> = filter.tool.as_ref().map(named);
        let is_any_left_out = sessions.contains(&false);
        move |&Posting { number, doc, .. }| {
            (!is_any_left_out || sessions[self.session_of(doc)])
                && filter.kind.is_none_or(|kind| doc.kind() == Some(kind))
                && tools.as_ref().is_none_or(|tools| tools[usize::from(doc.tool)])
                && (!filter.failed || doc.facts & FAILED != 0)
                && filter.admits_time(|| self.time(number))
        }
    }
}
