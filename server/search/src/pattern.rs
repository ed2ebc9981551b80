//! Regular expressions. The index cannot answer one, but it can rule out events that lack the words it needs.

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind, Look};
use tantivy::{
    Term,
    query::{AllQuery, BooleanQuery, Query, RegexQuery, TermQuery},
    schema::IndexRecordOption,
};

use crate::{Result, index::TEXT, tokens::CUT_MARK};

/// Shorter fragments are in nearly every event, and longer ones rule out no more.
const FRAGMENT_LENGTHS: std::ops::RangeInclusive<usize> = 3..=16;
const MOST_FRAGMENTS: usize = 8;

pub struct Pattern {
    pub regex: Regex,
    needs: Option<Need>,
}

/// What an event must hold to have a chance of matching.
enum Need {
    /// Within a word, or with `starts`, at the start of one.
    Fragment {
        text: String,
        starts: bool,
    },
    All(Vec<Need>),
    Any(Vec<Need>),
}

impl Pattern {
    /// `^` and `$` match at each line. The error names the fault and shows where it is.
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).size_limit(4 << 20).build()?;
        Ok(Self { regex, needs: regex_syntax::parse(pattern).ok().as_ref().and_then(needs) })
    }

    pub(crate) fn prefilter(&self) -> Result<Box<dyn Query>> {
        let Some(needs) = &self.needs else { return Ok(Box::new(AllQuery)) };
        // A fragment may be in the part of a long word that the index does not hold.
        let cut = TermQuery::new(Term::from_field_text(TEXT, CUT_MARK), IndexRecordOption::Basic);
        Ok(Box::new(BooleanQuery::union(vec![query(needs)?, Box::new(cut)])))
    }
}

fn query(need: &Need) -> Result<Box<dyn Query>> {
    Ok(match need {
        Need::Fragment { text, starts } => {
            Box::new(RegexQuery::from_pattern(&format!("{}{text}.*", if *starts { "" } else { ".*" }), TEXT)?)
        }
        Need::All(needs) => Box::new(BooleanQuery::intersection(needs.iter().map(query).collect::<Result<_>>()?)),
        Need::Any(needs) => Box::new(BooleanQuery::union(needs.iter().map(query).collect::<Result<_>>()?)),
    })
}

fn needs(pattern: &Hir) -> Option<Need> {
    match pattern.kind() {
        HirKind::Capture(group) => needs(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => needs(&repeated.sub),
        HirKind::Alternation(choices) if choices.len() <= MOST_FRAGMENTS => {
            choices.iter().map(needs).collect::<Option<_>>().map(Need::Any)
        }
        HirKind::Concat(parts) => needs_in_sequence(parts),
        HirKind::Literal(_) => needs_in_sequence(std::slice::from_ref(pattern)),
        _ => None,
    }
}

fn needs_in_sequence(parts: &[Hir]) -> Option<Need> {
    let mut run = Run::default();
    for part in parts {
        match part.kind() {
            HirKind::Literal(literal) => literal.0.iter().for_each(|&byte| match byte {
                _ if byte.is_ascii_alphanumeric() => run.text.push(byte.to_ascii_lowercase().into()),
                _ => run.end(byte.is_ascii()),
            }),
            HirKind::Class(Class::Unicode(class)) if let Some(letter) = one_letter(class) => run.text.push(letter),
            HirKind::Look(look) => {
                run.end(matches!(look, Look::Start | Look::StartLF | Look::StartCRLF | Look::WordUnicode))
            }
            _ => {
                run.end(false);
                run.found.extend(needs(part));
            }
        }
    }
    run.end(false);
    // Looking within words reads the whole dictionary, so starts of words are used alone where there are any.
    let is_cheap = |need: &Need| matches!(need, Need::Fragment { starts: true, .. });
    let has_cheap = run.found.iter().any(is_cheap);
    run.found
        .sort_by_key(|need| std::cmp::Reverse(if let Need::Fragment { text, .. } = need { text.len() } else { 0 }));
    let longest_is_cheap = run.found.first().is_some_and(is_cheap);
    let mut kept: Vec<_> = run
        .found
        .into_iter()
        .enumerate()
        .filter(|(place, need)| is_cheap(need) || *place == 0 && !longest_is_cheap || !has_cheap && *place == 1)
        .collect();
    kept.truncate(MOST_FRAGMENTS);
    (!kept.is_empty()).then(|| Need::All(kept.into_iter().map(|(_, need)| need).collect()))
}

#[derive(Default)]
struct Run {
    text: String,
    starts: bool,
    found: Vec<Need>,
}

impl Run {
    fn end(&mut self, next_starts_a_word: bool) {
        let (mut text, starts) =
            (std::mem::take(&mut self.text), std::mem::replace(&mut self.starts, next_starts_a_word));
        text.truncate(*FRAGMENT_LENGTHS.end());
        self.found.extend(FRAGMENT_LENGTHS.contains(&text.len()).then_some(Need::Fragment { text, starts }));
    }
}

/// The ASCII letter that a class such as `(?i)k` stands for. The index folds the Kelvin sign and the long s likewise.
fn one_letter(class: &regex_syntax::hir::ClassUnicode) -> Option<char> {
    let letter = class.ranges().first()?.start().to_ascii_lowercase();
    let is_a_form = |c: char| c.to_ascii_lowercase() == letter || matches!((c, letter), ('\u{212A}', 'k') | ('ſ', 's'));
    (letter.is_ascii_alphabetic() && class.iter().all(|range| range.start() == range.end() && is_a_form(range.start())))
        .then_some(letter)
}
