//! BM25 at three levels from one set of postings: each event, each turn's prose, and each session's prose.

use foldhash::{HashMap, HashSet, HashSetExt};
use kcap_api::EventKind;
use tantivy::{
    Term,
    query::{AllQuery, PhraseQuery, RegexQuery},
};

use crate::{
    Filter, Found, Pattern, Query, Result, Snapshot,
    index::{STEMS, TEXT},
    query::Unit,
    snapshot::{Doc, Lengths, Posting},
    sparse::Sparse,
};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Tool traffic mentions everything in passing; what was said is more likely to be what a session was about.
const TOOL_WEIGHT: f32 = 0.5;
/// What the weaker of a turn's prose and its best tool event adds to the stronger.
const SECOND_WEIGHT: f32 = 0.25;

fn rarity(holders: usize, all: f32) -> f32 {
    (1.0 + ((all - holders as f32).max(0.0) + 0.5) / (holders as f32 + 0.5)).ln()
}

/// The count at which a word earns half of what it can, in a text of this length.
pub(crate) fn half_way(length: f32, mean_length: f32) -> f32 {
    K1 * (1.0 - B + B * length / mean_length)
}

fn saturated(count: f32, half_way: f32) -> f32 {
    count * (K1 + 1.0) / (count + half_way)
}

#[derive(Clone, Copy)]
struct Scored {
    number: u32,
    doc: Doc,
    score: f32,
    /// How many of the query's words it holds.
    words: u16,
    exact: bool,
    /// It holds one of the phrases that are required.
    has_a_phrase: bool,
}

/// The events that are in `postings`. Both are in the order of their numbers.
fn among<'a>(events: &'a mut [Scored], postings: &[Posting]) -> impl Iterator<Item = &'a mut Scored> {
    let mut numbers = postings.iter().map(|posting| posting.number).peekable();
    events.iter_mut().filter(move |event| {
        while numbers.next_if(|number| *number < event.number).is_some() {}
        numbers.peek() == Some(&event.number)
    })
}

impl Scored {
    fn of(&Posting { number, doc, .. }: &Posting) -> Self {
        Self { number, doc, score: 0.0, words: 0, exact: false, has_a_phrase: false }
    }

    fn weight(&self) -> f32 {
        self.score * if self.doc.is_prose() { 1.0 } else { TOOL_WEIGHT }
    }

    /// Orders by exactness, then weight, then number. A float that is not negative sorts as its bits do.
    fn merit(&self) -> u64 {
        u64::from(self.exact) << 63 | u64::from(self.weight().to_bits()) << 32 | u64::from(self.number)
    }
}

/// Scores for turns or for sessions, each taken as one document of all its prose.
struct Level<'a> {
    lengths: &'a Lengths,
    scores: Sparse<f32>,
    /// For the unit being scored: how often each holds it within the filter, or -1 if only outside it.
    counts: Sparse<f32>,
    holders: Vec<usize>,
    /// The score of an average one that holds each unit once.
    par: f32,
}

impl<'a> Level<'a> {
    fn new(lengths: &'a Lengths) -> Self {
        Self {
            lengths,
            scores: Sparse::new(lengths.each.len()),
            counts: Sparse::new(lengths.each.len()),
            holders: Vec::new(),
            par: 0.0,
        }
    }

    fn count(&mut self, holder: usize, count: u32, is_admitted: bool) {
        let total = &mut self.counts[holder];
        if *total == 0.0 {
            self.holders.push(holder);
            *total = -1.0;
        }
        if is_admitted {
            *total = total.max(0.0) + count as f32;
        }
    }

    fn finish_unit(&mut self) {
        let rarity = rarity(self.holders.len(), self.lengths.count);
        self.par += rarity;
        for holder in self.holders.drain(..) {
            let count = std::mem::take(&mut self.counts[holder]).max(0.0);
            self.scores[holder] += rarity * saturated(count, half_way(self.lengths.each[holder], self.lengths.mean));
        }
    }
}

/// The events that match a query.
pub struct Matches<'a> {
    snapshot: &'a Snapshot,
    events: Vec<Scored>,
    turn_scores: Sparse<f32>,
    session_scores: Sparse<f32>,
    /// What an average turn that held the whole query would score.
    pub(crate) par: f32,
    /// Sessions that hold something excluded.
    pub(crate) barred: HashSet<i32>,
    /// The reading of the query that was used.
    pub query: &'a Query,
}

impl Snapshot {
    fn lookup(&self, unit: &Unit) -> Result<Vec<Posting>> {
        let as_written = |term: &str| Term::from_field_text(TEXT, term);
        let mut found = Vec::new();
        match unit {
            Unit::Word { term, stem } => {
                self.postings(&as_written(term), |doc| term == stem || !doc.is_prose(), &mut found)?;
                if term != stem {
                    self.postings(&as_written(stem), Doc::is_prose, &mut found)?;
                }
                self.postings(&Term::from_field_text(STEMS, stem), |_| true, &mut found)?;
                // Sorted runs, which a stable sort only has to merge.
                found.sort_by_key(|posting| posting.number);
                found.dedup_by(|again, first| {
                    first.count += if again.number == first.number { again.count } else { 0 };
                    again.number == first.number
                });
            }
            Unit::Phrase(terms) if terms.len() > 1 => {
                found = self.matching(&PhraseQuery::new(terms.iter().map(|term| as_written(term)).collect()))?
            }
            Unit::Phrase(terms) => {
                terms.iter().try_for_each(|term| self.postings(&as_written(term), |_| true, &mut found))?
            }
            Unit::Prefix(start) => {
                found = self.matching(&RegexQuery::from_pattern(&format!("{}.*", regex::escape(start)), TEXT)?)?
            }
        }
        Ok(found)
    }

    /// With `by_event`, required and excluded words are judged in each event; otherwise in each session as a whole. A query
    /// that looks for nothing matches every event that a filter picks out.
    pub fn search<'a>(&'a self, query: &'a Query, filter: &Filter, by_event: bool) -> Result<Matches<'a>> {
        let admits = self.admits(filter);
        if let Some(pasted) = &query.as_pasted
            && let Some(whole) = &pasted.whole
            && self.lookup(whole)?.iter().any(&admits)
        {
            return self.search(pasted, filter, by_event);
        }
        let mut looked_up: Vec<(&Unit, Vec<Posting>)> = Vec::new();
        let (mut turns, mut sessions) = (Level::new(&self.turn_lengths), Level::new(&self.session_lengths));
        let (mut events, mut slots) = (Vec::<Scored>::new(), Sparse::<u32>::new(self.size as usize));
        // A slot finds an event again for a later unit.
        let has_slots = query.units.len() > 1;
        for unit in &query.units {
            let postings = self.lookup(unit)?;
            let (rarity, words) =
                (rarity(postings.len(), self.size as f32), u16::from(!matches!(unit, Unit::Phrase(_))));
            events.reserve(postings.len().saturating_sub(events.len()));
            for posting @ &Posting { number, count, doc } in &postings {
                let is_admitted = admits(posting);
                if doc.is_prose() {
                    turns.count(doc.turn as usize, count, is_admitted);
                    sessions.count(self.session_of(doc), count, is_admitted);
                }
                if !is_admitted {
                    continue;
                }
                let score = rarity * saturated(count as f32, self.half_way(doc));
                match has_slots.then(|| &mut slots[number as usize]) {
                    Some(&mut slot) if slot > 0 => {
                        let event = &mut events[slot as usize - 1];
                        (event.score, event.words) = (event.score + score, event.words + words);
                    }
                    slot => {
                        events.push(Scored { score, words, ..Scored::of(posting) });
                        slot.into_iter().for_each(|slot| *slot = events.len() as u32);
                    }
                }
            }
            turns.finish_unit();
            sessions.finish_unit();
            if matches!(unit, Unit::Phrase(_)) {
                looked_up.push((unit, postings));
            }
        }
        if has_slots {
            events.sort_by_key(|event| event.number);
        }
        if query.is_empty() && !filter.is_everything() {
            events = self.unscored(self.matching(&AllQuery)?, filter);
        }
        let holders = |unit: &Unit| match looked_up.iter().find(|(known, _)| *known == unit) {
            Some((_, postings)) => Ok(std::borrow::Cow::Borrowed(postings)),
            None => self.lookup(unit).map(std::borrow::Cow::Owned),
        };
        if let Some(whole) = &query.whole {
            among(&mut events, &holders(whole)?).for_each(|event| event.exact = true);
        }

        let owner = |number: u32, doc: Doc| if by_event { number as usize } else { self.session_of(doc) };
        let owners = if by_event { self.size as usize } else { self.sessions.len() };
        let mut dropped = Sparse::<bool>::new(owners);
        for unit in &query.required {
            let mut has_it = Sparse::<bool>::new(owners);
            for event in among(&mut events, &holders(unit)?) {
                event.has_a_phrase = true;
                has_it[owner(event.number, event.doc)] = true;
            }
            for owner in events.iter().map(|event| owner(event.number, event.doc)) {
                dropped[owner] |= !has_it[owner];
            }
        }
        let mut barred = HashSet::new();
        for unit in &query.excluded {
            for Posting { number, doc, .. } in self.lookup(unit)? {
                if !std::mem::replace(&mut dropped[owner(number, doc)], true) {
                    barred.insert(self.sessions[self.session_of(doc)]);
                }
            }
        }
        let words = query.units.iter().filter(|unit| !matches!(unit, Unit::Phrase(_))).count();
        if query.needs_all || !query.required.is_empty() || !query.excluded.is_empty() {
            events.retain(|event| {
                (event.has_a_phrase || query.required.is_empty())
                    && !dropped[owner(event.number, event.doc)]
                    && (!query.needs_all || usize::from(event.words) == words)
            });
        }
        Ok(Matches {
            snapshot: self,
            events,
            turn_scores: turns.scores,
            par: turns.par,
            session_scores: sessions.scores,
            barred,
            query,
        })
    }

    fn unscored(&self, postings: Vec<Posting>, filter: &Filter) -> Vec<Scored> {
        let events = postings.into_iter().filter(self.admits(filter)).filter(|posting| posting.doc.kind().is_some());
        events.map(|posting| Scored::of(&posting)).collect()
    }

    fn found(&self, event: &Scored) -> Found {
        Found {
            place: self.place(event.number),
            at: self.time(event.number),
            score: event.score,
            exact: event.exact,
            matches: 1,
        }
    }

    /// The events that may match a regular expression, going by the words that it needs.
    pub fn candidates(&self, pattern: &Pattern, filter: &Filter) -> Result<Vec<Found>> {
        let events = self.unscored(self.matching(&*pattern.prefilter()?)?, filter);
        Ok(events.iter().map(|event| self.found(event)).collect())
    }

    /// A query for the rarest words of a text, which are what sets it apart.
    pub fn query_like(&self, text: &str) -> Result<Query> {
        const MOST_WORDS: usize = 24;
        let query = Query::parse(&text.replace(['"', '“', '”', '-', '*'], " "));
        let mut words = Vec::new();
        for unit in query.units {
            if let Unit::Word { term, .. } = &unit {
                words.push((self.holders(&Term::from_field_text(TEXT, term))?, unit));
            }
        }
        words.sort_by_key(|(holders, _)| *holders);
        let units = words.into_iter().take(MOST_WORDS).map(|(_, unit)| unit).collect();
        Ok(Query { units, ..Query::default() })
    }

    /// How many sessions a search with this filter chooses among.
    pub fn population(&self, filter: &Filter) -> usize {
        self.sessions
            .iter()
            .zip(&self.session_lengths.each)
            .filter(|(session, length)| **length > 0.0 && filter.admits_session(**session))
            .count()
    }
}

impl Matches<'_> {
    pub fn events(&self) -> Vec<Found> {
        self.events.iter().map(|event| self.snapshot.found(event)).collect()
    }

    /// Each turn with a match, as its best event.
    pub fn turns(&self) -> Vec<Found> {
        #[derive(Default)]
        struct Tally {
            /// The best event's [`Scored::merit`], and its place among the events.
            best: (u64, usize),
            best_tool: f32,
            has_prose: bool,
            matches: u32,
        }
        let (mut tallies, mut slots) = (Vec::<Tally>::new(), Sparse::<u32>::new(self.snapshot.turns.len()));
        let mut places = 0..;
        for run in self.events.chunk_by(|a, b| a.doc.turn == b.doc.turn) {
            let slot = &mut slots[run[0].doc.turn as usize];
            if *slot == 0 {
                tallies.push(Tally::default());
                *slot = tallies.len() as u32;
            }
            let tally = &mut tallies[*slot as usize - 1];
            for (event, place) in run.iter().zip(&mut places) {
                tally.best = tally.best.max((event.merit(), place));
                tally.has_prose |= event.doc.is_prose();
                tally.best_tool = tally.best_tool.max(if event.doc.is_prose() { 0.0 } else { event.weight() });
            }
            tally.matches += run.len() as u32;
        }
        let found = |Tally { best, best_tool, has_prose, matches }| {
            let best = &self.events[best.1];
            let prose = if has_prose { self.turn_scores[best.doc.turn as usize] } else { 0.0 };
            Found {
                score: prose.max(best_tool) + SECOND_WEIGHT * prose.min(best_tool),
                matches,
                ..self.snapshot.found(best)
            }
        };
        tallies.into_iter().map(found).collect()
    }

    /// The score of each session's prose as a whole.
    pub(crate) fn sessions(&self) -> HashMap<i32, f32> {
        let scored = self.snapshot.sessions.iter().enumerate().map(|(at, session)| (*session, self.session_scores[at]));
        scored.filter(|(_, score)| *score > 0.0).collect()
    }

    /// The kinds of event that matched, and their tools, each once for every session in which it did.
    pub fn kinds_and_tools(&self) -> (Vec<EventKind>, Vec<&str>) {
        let (mut kinds, mut tools) = (HashSet::new(), HashSet::new());
        for Scored { doc, .. } in &self.events {
            let session = self.snapshot.sessions[self.snapshot.session_of(*doc)];
            kinds.extend(doc.kind().map(|kind| (kind, session)));
            tools.extend(doc.tool.checked_sub(1).map(|tool| (tool, session)));
        }
        let tools = tools.into_iter().map(|(tool, _)| self.snapshot.tools[usize::from(tool)].as_str());
        (kinds.into_iter().map(|(kind, _)| kind).collect(), tools.collect())
    }
}
