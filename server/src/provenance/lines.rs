//! Lines as they are compared, and how much a match of each is worth.

use std::collections::HashMap;

use kcap_api::{
    Time,
    provenance::{Commit, FileQuestion},
};
use regex::regex;

/// Below this weight a line, such as `}` or `else`, says nothing of where it came from.
const COMMON_BELOW: u32 = 5;
/// An import is long, and yet everybody writes the same one.
const IMPORT_WEIGHT: u32 = 6;
const HEAVIEST: u32 = 30;

fn is_import(line: &str) -> bool {
    regex!(r"^\s*((pub )?(use|mod) .*;|import |from \S+ import |#include|using .*;|require[ (_]|package |#!|#\[|@\w+$)")
        .is_match(line)
}

#[derive(Debug, Clone)]
pub struct Line {
    /// Without white space, so that indenting a line does not make it another.
    pub text: String,
    /// Roughly its letters and digits.
    pub weight: u32,
}

impl Line {
    pub fn new(line: &str) -> Self {
        let mut text = String::with_capacity(line.len());
        text.extend(line.split(|c: char| c.is_whitespace() || c == '\u{feff}'));
        let letters = text.chars().filter(|c| c.is_alphanumeric()).map(|c| c.len_utf8() as u32).sum::<u32>();
        let most = if letters > IMPORT_WEIGHT && is_import(line) { IMPORT_WEIGHT } else { HEAVIEST };
        Self { text, weight: letters.min(most) }
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    pub fn is_common(&self) -> bool {
        self.weight < COMMON_BELOW
    }

    /// What a formatter leaves alone when it wraps a line.
    pub fn unformatted(&self) -> impl Iterator<Item = char> {
        self.text.chars().filter(|c| !matches!(c, ',' | ';')).map(|c| if c == '\'' { '"' } else { c })
    }
}

/// When a line came to be in git, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    Unknown,
    Committed { committed_at: Time, authored_at: Time },
    Uncommitted,
}

impl Age {
    /// Git counts whole seconds.
    fn precedes(git: Time, edit: Time) -> bool {
        git.millis() + 1000 <= edit.millis()
    }

    /// Whether the line was surely there already. A rebase only makes this less often true.
    pub fn committed_before(self, edit: Time) -> bool {
        matches!(self, Self::Committed { committed_at, .. } if Self::precedes(committed_at, edit))
    }

    /// This outlasts a rebase, but an amended or squashed commit is older than some of its lines.
    pub fn authored_before(self, edit: Time) -> bool {
        matches!(self, Self::Committed { authored_at, .. } if Self::precedes(authored_at, edit))
    }
}

/// The file that is asked about.
pub struct File<'a> {
    pub lines: Vec<Line>,
    pub ages: Vec<Age>,
    pub commits: Vec<Option<&'a Commit>>,
    pub asked: Vec<bool>,
    places: HashMap<String, Vec<usize>>,
}

impl<'a> File<'a> {
    pub fn new(question: &'a FileQuestion) -> Self {
        let lines: Vec<Line> = question.text.lines().map(Line::new).collect();
        let length = lines.len();
        let (mut ages, mut commits, mut asked) = (vec![Age::Unknown; length], vec![None; length], vec![false; length]);
        for blamed in &question.history {
            let age = blamed.commit.as_ref().map_or(Age::Uncommitted, |commit| Age::Committed {
                committed_at: commit.committed_at,
                authored_at: commit.authored_at,
            });
            ages[blamed.lines.within(length)].fill(age);
            commits[blamed.lines.within(length)].fill(blamed.commit.as_ref());
        }
        question.asked.iter().for_each(|lines| asked[lines.within(length)].fill(true));
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, line) in lines.iter().enumerate().filter(|(_, line)| line.weight > 0) {
            places.entry(line.text.clone()).or_default().push(place);
        }
        Self { lines, ages, commits, asked, places }
    }

    /// Where it has this line; nowhere for one without a letter or a digit.
    pub fn places_of(&self, line: &Line) -> &[usize] {
        self.places.get(&line.text).map_or(&[], Vec::as_slice)
    }
}
