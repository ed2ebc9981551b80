//! Turning recorded edits into passages to look for, with each line marked as written by the edit or only repeated.

use std::collections::HashMap;

use kcap_api::{EditKind, FileEdit, Hunk};
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::lines::Line;

/// How many lines on each side of a hunk are taken from an earlier version of the file.
const AROUND: usize = 2;
const MOST_COMPLETIONS: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Written,
    /// It was there before.
    Repeated,
    /// It is not in the edit, and only helps to place it.
    Around,
}

/// Consecutive lines as an edit left them, or as an agent saw them.
#[derive(Debug, Clone, Default)]
pub struct Passage {
    pub lines: Vec<Line>,
    pub roles: Vec<Role>,
}

impl Passage {
    fn with(mut self, text: &str, role: Role) -> Self {
        self.lines.extend(text.lines().map(Line::new));
        self.roles.resize(self.lines.len(), role);
        self
    }

    pub fn seen(text: &str) -> Self {
        Self::default().with(text, Role::Repeated)
    }

    fn changed(before: &str, hunk: &Hunk, after: &str) -> Self {
        let start = before.lines().count();
        let mut passage = Self::default().with(before, Role::Around).with(&hunk.new, Role::Written);
        let old: Vec<Line> = hunk.old.lines().map(Line::new).collect();
        let old: Vec<&str> = old.iter().map(|line| line.text.as_str()).collect();
        let new: Vec<&str> = passage.lines[start..].iter().map(|line| line.text.as_str()).collect();
        let mut dropped = HashMap::<&str, usize>::new();
        for change in capture_diff_slices(Algorithm::Patience, &old, &new) {
            match change {
                DiffOp::Equal { .. } => passage.roles[start..][change.new_range()].fill(Role::Repeated),
                _ => old[change.old_range()].iter().for_each(|text| *dropped.entry(text).or_default() += 1),
            }
        }
        // A line that only changed its place in the hunk was not written by it.
        for (role, text) in passage.roles[start..].iter_mut().zip(new) {
            if let (Role::Written, Some(left @ 1..)) = (*role, dropped.get_mut(text)) {
                (*role, *left) = (Role::Repeated, *left - 1);
            }
        }
        passage.with(after, Role::Around)
    }

    /// Marks what the same turn took from somewhere else. One such line among new ones is a coincidence.
    pub fn discount_moved(&mut self, balance: &Balance) {
        let written: Vec<usize> = (0..self.lines.len()).filter(|&at| self.roles[at] == Role::Written).collect();
        let telling: Vec<usize> = written.iter().copied().filter(|&at| !self.lines[at].is_common()).collect();
        let is_moved = |at: &usize| balance.0.get(&self.lines[*at].text).is_some_and(|surplus| *surplus <= 0);
        let mut moved = Vec::new();
        for streak in telling.chunk_by(|a, b| is_moved(a) == is_moved(b)) {
            if is_moved(&streak[0]) && (streak.len() > 1 || telling.len() == 1) {
                let first = if streak[0] == telling[0] { 0 } else { streak[0] };
                let end = telling.iter().find(|&&at| at > streak[streak.len() - 1]).map_or(usize::MAX, |at| *at);
                moved.push(first..end);
            }
        }
        for at in written.into_iter().filter(|at| moved.iter().any(|span| span.contains(at))) {
            self.roles[at] = Role::Repeated;
        }
    }
}

/// How many more times a turn added each line than it removed it.
#[derive(Default)]
pub struct Balance(HashMap<String, i32>);

impl Balance {
    pub fn add(&mut self, edit: &FileEdit) {
        for (text, sign) in edit.hunks.iter().flat_map(|hunk| [(&hunk.new, 1), (&hunk.old, -1)]) {
            text.lines().for_each(|line| *self.0.entry(Line::new(line).text).or_default() += sign);
        }
    }
}

/// The texts that a file is known to have held, for placing an edit that quotes little of it.
pub struct Versions(Vec<String>);

impl Versions {
    /// Older ones have mostly been overwritten, and each costs a search per edit.
    const REMEMBERED: usize = 200;

    pub fn new(earlier: &[String]) -> Self {
        Self(earlier.iter().map(|text| text.replace("\r\n", "\n")).collect())
    }

    pub fn remember(&mut self, text: &str) {
        self.0.push(text.replace("\r\n", "\n"));
    }

    /// What `edit` left in the file. Give edits in the order in which they were made.
    pub fn apply(&mut self, edit: &FileEdit) -> Vec<Passage> {
        let mut passages = Vec::new();
        for hunk in edit.hunks.iter().filter(|_| edit.kind != EditKind::Delete) {
            for (before, hunk, after) in self.placings(hunk) {
                passages.push(Passage::changed(&before, &hunk, &after));
                self.remember(&format!("{before}{}\n{after}", hunk.new.trim_suffix('\n')));
            }
        }
        passages
    }

    /// The hunk as whole lines between their neighbours. One that replaces part of a line may apply in several places.
    fn placings(&self, hunk: &Hunk) -> Vec<(String, Hunk, String)> {
        let mut placings = vec![(String::new(), hunk.clone(), String::new())];
        let old = hunk.old.replace("\r\n", "\n");
        if old.trim().is_empty() {
            return placings;
        }
        let finder = memchr::memmem::Finder::new(&old);
        for text in self.0.iter().rev().take(Self::REMEMBERED) {
            for at in finder.find_iter(text.as_bytes()).take(MOST_COMPLETIONS) {
                let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
                let last = at + old.len() - usize::from(old.ends_with('\n'));
                let end = text[last..].find('\n').map_or(text.len(), |newline| last + newline + 1);
                let mut before: Vec<_> = text[..start].split_inclusive('\n').rev().take(AROUND).collect();
                before.reverse();
                let lines = &text[start..end];
                let whole = Hunk { old: lines.into(), new: lines.replace(&old, &hunk.new) };
                let placing = (before.concat(), whole, text[end..].split_inclusive('\n').take(AROUND).collect());
                if lines.trim() == old.trim() {
                    return vec![placing];
                }
                if placings.len() < MOST_COMPLETIONS && !placings.contains(&placing) {
                    placings.push(placing);
                }
            }
        }
        placings
    }
}
