//! Fusing keyword and semantic scores into one order.
//!
//! Each signal is turned into z-scores and the results are mixed. Mixing ranks, as reciprocal rank fusion does, loses how
//! far ahead a keyword match is, and does worse than keywords alone.

use std::cmp::Ordering;

use foldhash::{HashMap, HashMapExt};

use crate::{Found, Matches};

/// What a session's best, second and third turn count for.
const TURN_WEIGHTS: [f32; 3] = [1.0, 0.5, 0.25];
/// The shares of the best turns' keywords, the whole session's keywords, and meaning.
const SHARES: [f32; 3] = [0.5, 0.2, 0.3];
/// Keywords get their whole share once the best turn scores this much of par. A z-score cannot tell the best of several
/// stray words from a good match, and for a query in other words than the session's, meaning must decide.
const CONVINCING: f32 = 0.5;
/// Something with no word in common with the query is shown only if it is at least this similar.
const LEAST_SIMILARITY: f32 = 0.2;
const MOST_BY_MEANING_ALONE: usize = 50;

/// The evidence for one turn or session.
#[derive(Default)]
struct Evidence {
    by_keyword: Option<Found>,
    by_meaning: Option<Found>,
    /// The best turn scores, by keyword and by meaning.
    best: [[f32; 3]; 2],
    matches: u32,
}

/// Best first; of equals, the newest.
fn by_merit(a: &Found, b: &Found) -> Ordering {
    b.exact.cmp(&a.exact).then(b.score.total_cmp(&a.score)).then(b.at.cmp(&a.at)).then(b.place.cmp(&a.place))
}

fn keep_best(slot: &mut Option<Found>, best: &mut [f32; 3], found: Found, mut score: f32) {
    if slot.is_none_or(|held| by_merit(&found, &held).is_lt()) {
        *slot = Some(found);
    }
    for held in best {
        (*held, score) = (held.max(score), held.min(score));
    }
}

/// What to rank from.
pub struct Signals<'a> {
    pub matches: &'a Matches<'a>,
    /// False leaves keywords only their operators.
    pub by_keyword: bool,
    /// Each turn's similarity to the query.
    pub similar: &'a [Found],
}

impl Signals<'_> {
    /// Sessions, best first, each as its best event. `population` is how many there were to choose from.
    pub fn sessions(&self, population: usize) -> Vec<Found> {
        self.fuse(population, |found| (found.place.session, 0))
    }

    /// Turns, best first, each as its best event.
    pub fn turns(&self) -> Vec<Found> {
        self.fuse(0, |found| (found.place.thread, found.place.turn))
    }

    fn fuse(&self, population: usize, group: impl Fn(&Found) -> (i32, i32)) -> Vec<Found> {
        let mut groups: HashMap<_, Evidence> = HashMap::new();
        for found in self.matches.turns() {
            let evidence = groups.entry(group(&found)).or_default();
            evidence.matches += found.matches;
            keep_best(&mut evidence.by_keyword, &mut evidence.best[0], found, found.score);
        }
        // Unrelated texts are somewhat similar too; only what a turn has beyond that is evidence.
        let usual = self.similar.iter().map(|found| found.score).sum::<f32>() / self.similar.len().max(1) as f32;
        for &found in self.similar.iter().filter(|found| !self.matches.barred.contains(&found.place.session)) {
            let evidence = groups.entry(group(&found)).or_default();
            keep_best(&mut evidence.by_meaning, &mut evidence.best[1], found, (found.score - usual).max(0.0));
        }

        let whole = self.matches.sessions();
        let signals = |evidence: &Evidence| {
            let [keywords, meaning] =
                evidence.best.map(|best| best.iter().zip(TURN_WEIGHTS).map(|(score, weight)| score * weight).sum());
            let session =
                evidence.by_keyword.and_then(|found| whole.get(&found.place.session)).copied().unwrap_or_default();
            if self.by_keyword { [keywords, session, meaning] } else { [0.0, 0.0, meaning] }
        };
        let groups: Vec<([f32; 3], Evidence)> =
            groups.into_values().map(|evidence| (signals(&evidence), evidence)).collect();
        let spreads = [0, 1, 2]
            .map(|signal| spread(groups.iter().map(|(signals, _)| signals[signal]), population.max(groups.len())));

        let best = groups.iter().map(|(_, evidence)| evidence.best[0][0]).fold(0.0, f32::max);
        let trust = if self.similar.is_empty() { 1.0 } else { (best / self.matches.par / CONVINCING).min(1.0).powi(2) };
        let shares = [SHARES[0] * trust, SHARES[1] * trust, SHARES[2]];

        let needs_keywords =
            if self.by_keyword { self.matches.query.is_literal() } else { !self.matches.query.required.is_empty() };
        let mut ranked: Vec<Found> = Vec::with_capacity(groups.len());
        for (signals, evidence) in groups {
            let score = (0..3).map(|signal| shares[signal] * signals[signal] / spreads[signal]).sum();
            let by_meaning = evidence
                .by_meaning
                .filter(|found| found.score >= LEAST_SIMILARITY && (!needs_keywords || evidence.matches > 0));
            let by_keyword = evidence
                .by_keyword
                .filter(|_| self.by_keyword)
                .map(|found| Found { matches: evidence.matches, ..found });
            ranked.extend(by_keyword.or(by_meaning).map(|found| Found { score, ..found }));
        }
        ranked.sort_unstable_by(by_merit);
        let mut by_meaning_alone = 0;
        ranked.retain(|found| {
            by_meaning_alone += usize::from(found.matches == 0);
            found.matches > 0 || by_meaning_alone <= MOST_BY_MEANING_ALONE
        });
        ranked
    }
}

/// The standard deviation of `scores` and of enough zeros to make up `population`. The mean shifts every z-score alike, so
/// the order does not need it.
fn spread(scores: impl Iterator<Item = f32>, population: usize) -> f32 {
    let (sum, squares) =
        scores.map(f64::from).fold((0.0, 0.0), |(sum, squares), score| (sum + score, squares + score * score));
    let count = population.max(1) as f64;
    let deviation = (squares / count - (sum / count).powi(2)).max(0.0).sqrt() as f32;
    if deviation > 1e-4 { deviation } else { 1.0 }
}
