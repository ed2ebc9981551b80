//! Cutting what was said in a turn into pieces that an embedding model can take whole.

use kcap_api::text::both_ends;
use xxhash_rust::xxh3::xxh3_64;

/// About 200 tokens of English, within the 256 that the built-in models read.
const PASSAGE_BYTES: usize = 800;
/// The middle of a longer message is nearly always a pasted log or file, which keywords serve better.
const MESSAGE_END_BYTES: usize = 4000;

#[derive(Debug, Default)]
pub struct Passage {
    pub text: String,
    /// Which of the messages has the most text in it.
    pub message: usize,
}

impl Passage {
    /// Equal texts have equal hashes, and are embedded once.
    pub fn hash(&self) -> i64 {
        xxh3_64(self.text.as_bytes()) as i64
    }
}

/// Short messages share a passage. As a turn grows, only its last passage changes.
pub fn passages<'a>(messages: impl IntoIterator<Item = &'a str>) -> Vec<Passage> {
    let (mut passages, mut largest) = (Vec::<Passage>::new(), 0);
    for (message, text) in messages.into_iter().enumerate() {
        let text = both_ends(text, MESSAGE_END_BYTES);
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(break_in(rest));
            rest = after.trim_start();
            match passages.last_mut() {
                Some(last) if last.text.len() + piece.len() < PASSAGE_BYTES => {
                    last.text.extend(["\n", piece]);
                    if piece.len() > largest {
                        (last.message, largest) = (message, piece.len());
                    }
                }
                _ => {
                    passages.push(Passage { text: piece.into(), message });
                    largest = piece.len();
                }
            }
        }
    }
    passages
}

/// Where to end the first piece: at a line, a sentence or a word, if one ends in its second half.
fn break_in(text: &str) -> usize {
    if text.len() <= PASSAGE_BYTES {
        return text.len();
    }
    let head = &text[..text.floor_char_boundary(PASSAGE_BYTES)];
    let after_last = |mark: &str| head.rfind(mark).filter(|at| *at > PASSAGE_BYTES / 2).map(|at| at + mark.len());
    ["\n", ". ", "。", " "].into_iter().find_map(after_last).unwrap_or(head.len())
}
