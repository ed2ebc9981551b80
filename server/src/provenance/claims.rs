//! Deciding, from everything that was recorded about a file, which edit wrote each of its lines.

use kcap_api::{Time, provenance::Confidence};

use super::{
    align::{self, Piece},
    draft::{Passage, Role},
    lines::{Age, File},
};

/// Text that was only seen in another file must weigh this much to count as the source of a line.
const COPIED: u32 = 80;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// It says which lines are new.
    Edit,
    /// It holds the whole file, old lines and new alike.
    Overwrite,
    /// It holds the whole file, and its tool said that there was none before.
    Create,
    /// The agent read this file.
    Read,
    ReadElsewhere,
}

/// One edit or reading of the file.
pub struct Evidence {
    /// The index of its write; none for a reading.
    pub write: Option<usize>,
    pub kind: Kind,
    pub at: Time,
    /// Equal for evidence about the same recorded path.
    pub path: usize,
    /// It is about another file, from which text may have moved here.
    pub is_foreign: bool,
    pub passages: Vec<Passage>,
}

#[derive(Debug, Clone, Copy)]
pub struct Claim {
    /// None for a line that was there before any recorded edit.
    pub write: Option<usize>,
    pub confidence: Confidence,
    /// How many consecutive lines matched.
    pub run: usize,
    weight: u32,
    path: usize,
    /// A blank line at the end of a piece, which may as well belong to what is beside it.
    is_loose: bool,
}

/// Each line's claim. The evidence is in the order in which it was recorded.
pub fn settle(file: &File, evidence: &[Evidence]) -> Vec<Option<Claim>> {
    let is_conclusive = |item: &&Evidence| {
        let mut pieces = item.passages.iter().flat_map(|passage| align::find(passage, item.at, file, &|_| false));
        pieces.any(|piece| piece.confidence == Confidence::High)
    };
    let sources: Vec<usize> =
        evidence.iter().filter(|item| item.is_foreign).filter(is_conclusive).map(|item| item.path).collect();
    let mut claims: Vec<Option<Claim>> = vec![None; file.lines.len()];
    for item in evidence.iter().filter(|item| !item.is_foreign || sources.contains(&item.path)) {
        for passage in &item.passages {
            for piece in align::find(passage, item.at, file, &|place| claims[place].is_some()) {
                let is_slight = item.kind == Kind::ReadElsewhere && piece.weight < COPIED
                    || item.is_foreign && piece.confidence == Confidence::Low;
                if !is_slight {
                    stake(&mut claims, file, item, passage, &piece);
                }
            }
        }
    }
    release_loose_blanks(&mut claims, file);
    claims
}

fn stake(claims: &mut [Option<Claim>], file: &File, item: &Evidence, passage: &Passage, piece: &Piece) {
    let is_whole_file = item.kind != Kind::Edit;
    let telling = || piece.pairs.iter().filter(|(_, place)| !file.lines[*place].is_common());
    let newest =
        telling().filter(|(line, _)| passage.roles[*line] == Role::Written).map(|(_, place)| file.ages[*place]).max();
    // Where some of its lines went into a commit of their own, those in older commits came from there.
    let has_own_commit =
        telling().any(|(_, place)| file.ages[*place] != Age::Unknown && !file.ages[*place].authored_before(item.at));
    let filled = |(_, place): &(usize, usize)| !file.lines[*place].is_blank();
    let (first, last) = (piece.pairs.iter().position(filled), piece.pairs.iter().rposition(filled));

    for (index, &(line, place)) in piece.pairs.iter().enumerate() {
        let (age, is_common) = (file.ages[place], file.lines[place].is_common());
        let is_newer_than_neighbours = newest.is_some_and(|newest| newest != Age::Unknown && age > newest);
        if passage.roles[line] == Role::Around || is_common && is_newer_than_neighbours {
            continue;
        }
        // Git may pair an edit's closing brace with an older one, so its word on a common line gives way to a hunk's.
        let existed = age.committed_before(item.at)
            && !(is_common && piece.is_whole && item.kind == Kind::Edit && has_own_commit)
            || item.kind == Kind::Overwrite && has_own_commit && age.authored_before(item.at);
        let write = item.write.filter(|_| passage.roles[line] == Role::Written && !existed);
        let wins = match claims[place] {
            None => true,
            Some(_) if write.is_none() => false,
            Some(held) if is_whole_file => item.kind == Kind::Create && held.path == item.path,
            Some(held) => piece.weight >= held.weight || piece.is_whole && piece.pairs.len() > 1,
        };
        if wins {
            let is_loose = !piece.is_whole && (Some(index) < first || Some(index) > last);
            let (confidence, run, weight) = (piece.confidence, piece.pairs.len(), piece.weight);
            claims[place] = Some(Claim { write, confidence, run, weight, path: item.path, is_loose });
        }
    }
}

/// Gives up a loose blank line beside a person's, unless git tells the two apart.
fn release_loose_blanks(claims: &mut [Option<Claim>], file: &File) {
    let places: Vec<usize> = (0..claims.len()).collect();
    for gap in places.chunk_by(|a, b| file.lines[*a].is_blank() == file.lines[*b].is_blank()) {
        let sides = [gap[0].checked_sub(1), Some(gap[gap.len() - 1] + 1).filter(|next| *next < claims.len())];
        for &place in gap {
            let rivals = |side: &usize| {
                claims[*side].is_none_or(|claim| claim.write.is_none()) && file.commits[*side] == file.commits[place]
            };
            if claims[place].is_some_and(|claim| claim.is_loose) && sides.iter().flatten().any(rivals) {
                claims[place] = None;
            }
        }
    }
}
