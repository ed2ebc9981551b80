//! Finding a passage in today's file, in however many pieces it has been cut since.
//!
//! The longest runs of equal lines are taken first, and each line of the passage is used once, so a copy of it elsewhere
//! finds no partner. Common lines join a run at its ends and never start one.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use kcap_api::{Time, provenance::Confidence};

use super::{
    draft::{Passage, Role},
    lines::{File, Line},
};

/// The weight that a run needs to stand alone, and to be beyond doubt.
const TELLING: u32 = 16;
const CONCLUSIVE: u32 = 40;
/// The weight that an edit needs when all of it is found.
const TELLING_IF_WHOLE: u32 = 7;
/// A slight run counts if it is this close to another of the same passage, and in order.
const NEAR: usize = 8;
/// A line that is in more places than this does not start a run, which keeps a repetitive file from taking quadratic time.
const MOST_PLACES: usize = 40;
const MOST_WRAPPED: usize = 16;

/// Lines of the passage that are consecutive in the file.
pub struct Piece {
    /// Each line's index in the passage and in the file.
    pub pairs: Vec<(usize, usize)>,
    pub weight: u32,
    pub confidence: Confidence,
    /// It holds the whole edit.
    pub is_whole: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    weight: u32,
    /// Of two equal runs, the one that nothing else explains is taken.
    unclaimed: usize,
    place: Reverse<usize>,
    start: usize,
    length: usize,
}

impl Run {
    fn pairs(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        (0..self.length).map(move |step| (self.start + step, self.place.0 + step))
    }
}

struct Search<'a> {
    passage: &'a Passage,
    file: &'a File<'a>,
    at: Time,
    is_claimed: &'a dyn Fn(usize) -> bool,
    used: Vec<bool>,
    taken: Vec<bool>,
}

/// The pieces of a passage that was recorded `at` that time.
pub fn find(passage: &Passage, at: Time, file: &File, is_claimed: &dyn Fn(usize) -> bool) -> Vec<Piece> {
    if passage.lines.iter().all(|line| file.places_of(line).is_empty()) {
        return Vec::new();
    }
    let (used, taken) = (vec![false; passage.lines.len()], vec![false; file.lines.len()]);
    let mut search = Search { passage, file, at, is_claimed, used, taken };
    let (mut runs, mut pieces) = (search.runs(), Vec::new());
    while let Some(run) = runs.pop() {
        let pairs: Vec<_> = run.pairs().collect();
        if !pairs.iter().all(|&pair| search.is_free(pair)) {
            let parts = pairs.chunk_by(|&a, &b| search.is_free(a) == search.is_free(b));
            runs.extend(parts.filter(|part| search.is_free(part[0])).map(|part| search.run(part[0], part.len())));
        } else if let Some(piece) = search.judge(run, &pieces) {
            piece.pairs.iter().for_each(|&pair| search.take(pair));
            pieces.push(piece);
        }
    }
    // A closing brace belongs to what comes before it, so every piece grows downwards before any grows upwards.
    pieces.iter_mut().for_each(|piece| search.grow(piece, 1));
    pieces.iter_mut().for_each(|piece| search.grow(piece, -1));
    pieces
}

impl Search<'_> {
    fn is_free(&self, (line, place): (usize, usize)) -> bool {
        self.used.get(line) == Some(&false) && self.taken.get(place) == Some(&false)
    }

    fn take(&mut self, (line, place): (usize, usize)) {
        (self.used[line], self.taken[place]) = (true, true);
    }

    fn runs(&self) -> BinaryHeap<Run> {
        let (ours, theirs) = (&self.passage.lines, &self.file.lines);
        let equal = |(a, b): &(&Line, &Line)| a.text == b.text;
        let (mut runs, mut covered) = (BinaryHeap::new(), HashMap::new());
        for (line, places) in ours.iter().map(|line| self.file.places_of(line)).enumerate() {
            for &place in places.iter().filter(|_| places.len() <= MOST_PLACES) {
                let covered_to = covered.entry(place.wrapping_sub(line)).or_insert(0);
                if line >= *covered_to {
                    let up = ours[..line].iter().rev().zip(theirs[..place].iter().rev()).take_while(equal).count();
                    let down = ours[line..].iter().zip(&theirs[place..]).take_while(equal).count();
                    *covered_to = line + down;
                    runs.push(self.run((line - up, place - up), up + down));
                }
            }
        }
        runs
    }

    fn run(&self, (start, place): (usize, usize), length: usize) -> Run {
        let mut run = Run { weight: 0, unclaimed: 0, place: Reverse(place), start, length };
        for (line, place) in run.pairs() {
            if !(self.passage.roles[line] == Role::Written && self.file.ages[place].committed_before(self.at)) {
                run.weight += self.passage.lines[line].weight;
                run.unclaimed += usize::from(!(self.is_claimed)(place));
            }
        }
        run
    }

    /// The run as a piece, without common lines at its ends, if it is evidence enough.
    fn judge(&self, run: Run, found: &[Piece]) -> Option<Piece> {
        let Passage { lines, roles } = self.passage;
        let mut pairs: Vec<_> = run.pairs().collect();
        let outside = roles[..run.start].iter().chain(&roles[run.start + run.length..]);
        let is_whole = outside.into_iter().all(|role| *role == Role::Around);
        let ends = [(pairs[0], -1), (pairs[pairs.len() - 1], 1)];
        let wrapped =
            ends.into_iter().filter_map(|(edge, step)| self.next_alike(edge, step)).flat_map(|(ours, _)| ours);
        let wrapped: Vec<&Line> = wrapped.map(|line| &lines[line]).collect();
        let filled = pairs.iter().filter(|(line, _)| !lines[*line].is_blank()).count() + wrapped.len();
        let is_unique = pairs.iter().any(|(line, _)| self.file.places_of(&lines[*line]).len() == 1);
        let is_near = |piece: &Piece| {
            let follows =
                |a: (usize, usize), b: (usize, usize)| a.0 < b.0 && a.1 < b.1 && b.1 - a.1 <= NEAR && b.0 - a.0 <= NEAR;
            follows(piece.pairs[piece.pairs.len() - 1], pairs[0]) || follows(pairs[pairs.len() - 1], piece.pairs[0])
        };
        let confidence = match run.weight + wrapped.iter().map(|line| line.weight).sum::<u32>() {
            _ if run.weight == 0 => return None,
            CONCLUSIVE.. => Confidence::High,
            _ if is_whole && run.length == self.file.lines.len() => Confidence::High,
            TELLING.. if filled > 1 && is_whole => Confidence::High,
            TELLING.. if filled > 1 => Confidence::Medium,
            TELLING_IF_WHOLE.. if is_whole && is_unique => Confidence::Medium,
            _ if found.iter().any(is_near) => Confidence::Medium,
            TELLING.. if is_unique => Confidence::Low,
            _ => return None,
        };
        if !is_whole {
            let is_core = |(line, _): &(usize, usize)| !lines[*line].is_common();
            pairs = pairs[pairs.iter().position(is_core)?..=pairs.iter().rposition(is_core)?].to_vec();
        }
        Some(Piece { pairs, weight: run.weight, confidence, is_whole })
    }

    /// Adds the lines at one end that are equal, or that a formatter has only wrapped differently.
    fn grow(&mut self, piece: &mut Piece, step: isize) {
        if step < 0 {
            piece.pairs.reverse();
        }
        let mut edge = piece.pairs[piece.pairs.len() - 1];
        while let Some((ours, theirs)) = self.next_alike(edge, step) {
            edge = (ours[ours.len() - 1], theirs[theirs.len() - 1]);
            // What is wrapped together is the edit's only if all of it is.
            let repeated = ours.iter().find(|&&line| self.passage.roles[line] != Role::Written);
            piece.pairs.extend(theirs.iter().map(|&place| (*repeated.unwrap_or(&edge.0), place)));
            ours.iter().for_each(|&line| self.used[line] = true);
            theirs.iter().for_each(|&place| self.taken[place] = true);
        }
        if step < 0 {
            piece.pairs.reverse();
        }
    }

    /// The fewest free lines beyond `edge`, of the passage and of the file, that hold the same text.
    fn next_alike(&self, edge: (usize, usize), step: isize) -> Option<(Vec<usize>, Vec<usize>)> {
        let mut sides = [(&self.passage.lines, &self.used, edge.0), (&self.file.lines, &self.taken, edge.1)]
            .map(|(lines, busy, edge)| (lines, busy, edge, Vec::new(), Vec::new()));
        for turn in 0..MOST_WRAPPED {
            let shorter = if turn < 2 { turn } else { usize::from(sides[1].4.len() < sides[0].4.len()) };
            let (lines, busy, edge, indexes, text) = &mut sides[shorter];
            *edge = edge.checked_add_signed(step).filter(|next| busy.get(*next) == Some(&false))?;
            let mut more: Vec<char> = lines[*edge].unformatted().collect();
            if step < 0 {
                more.reverse();
            }
            indexes.push(*edge);
            let is_blank = more.is_empty();
            text.extend(more);
            let [(.., ours, a), (.., theirs, b)] = &sides;
            if turn > 0 && a == b {
                return Some((ours.clone(), theirs.clone()));
            }
            if turn > 0 && (is_blank || a.is_empty() || !(a.starts_with(b) || b.starts_with(a))) {
                return None;
            }
        }
        None
    }
}
