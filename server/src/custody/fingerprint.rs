//! Finding a secret in text without keeping the secret.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// How many bytes an anchor covers, and so the shortest secret.
pub const ANCHOR_BYTES: usize = 6;

/// One way in which a secret is spelt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A few bits of a hash of its start: enough to pass over nearly all text, and too few to give the start away.
    anchor: u16,
    length: usize,
    key: [u8; 16],
    digest: [u8; 32],
}

impl Fingerprint {
    /// The secret as it is, and as JSON writers spell it, also in JSON within JSON.
    pub fn of_every_spelling(secret: &str) -> Vec<Self> {
        let once = json_spellings(secret);
        let twice = once.iter().flat_map(|spelling| json_spellings(spelling));
        let mut spellings: Vec<String> = twice.chain(once.clone()).chain([secret.to_owned()]).collect();
        spellings.sort();
        spellings.dedup();
        spellings.iter().map(|spelling| Self::of(spelling.as_bytes())).collect()
    }

    fn of(spelling: &[u8]) -> Self {
        let key = rand::random();
        let window = spelling[..ANCHOR_BYTES].iter().fold(0, |window, byte| slide(window, *byte));
        Self { anchor: anchor(window), length: spelling.len(), key, digest: digest(&key, spelling) }
    }
}

fn json_spellings(text: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| {
        plain.chars().fold(String::new(), |mut spelling, c| {
            if is_escaped(c) {
                spelling.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                spelling.push(c);
            }
            spelling
        })
    };
    // As Python, Go and PHP write it by default.
    vec![plain.to_owned(), escaping(|c| !c.is_ascii()), escaping(|c| "<>&".contains(c)), plain.replace('/', "\\/")]
}

fn slide(window: u64, byte: u8) -> u64 {
    window << 8 | u64::from(byte)
}

fn anchor(window: u64) -> u16 {
    ((window << (64 - 8 * ANCHOR_BYTES)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

fn digest(key: &[u8], text: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(key).chain_update(text).finalize().into()
}

/// Looks for any number of secrets in one pass.
#[derive(Default)]
pub struct Finder {
    /// By anchor, and then longest first.
    fingerprints: Vec<Fingerprint>,
    /// Whether any fingerprint has each anchor.
    anchors: Vec<bool>,
}

impl Finder {
    pub fn new(mut fingerprints: Vec<Fingerprint>) -> Self {
        if fingerprints.is_empty() {
            return Self::default();
        }
        fingerprints.sort_by_key(|print| (print.anchor, std::cmp::Reverse(print.length)));
        let mut anchors = vec![false; 1 << 16];
        fingerprints.iter().for_each(|print| anchors[usize::from(print.anchor)] = true);
        Self { fingerprints, anchors }
    }

    /// In order. Secrets that overlap are one span.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let (text, mut spans, mut window) = (text.as_bytes(), Vec::<Range<usize>>::new(), 0);
        if self.fingerprints.is_empty() {
            return spans;
        }
        for (at, byte) in text.iter().enumerate() {
            window = slide(window, *byte);
            if self.anchors[usize::from(anchor(window))]
                && let Some(start) = (at + 1).checked_sub(ANCHOR_BYTES)
                && let Some(length) = self.secret_starting(anchor(window), &text[start..])
            {
                match spans.last_mut() {
                    Some(last) if start < last.end => last.end = last.end.max(start + length),
                    _ => spans.push(start..start + length),
                }
            }
        }
        spans
    }

    fn secret_starting(&self, anchor: u16, text: &[u8]) -> Option<usize> {
        let first = self.fingerprints.partition_point(|print| print.anchor < anchor);
        let mut candidates = self.fingerprints[first..].iter().take_while(|print| print.anchor == anchor);
        let matches = |print: &&Fingerprint| {
            text.get(..print.length).is_some_and(|text| digest(&print.key, text) == print.digest)
        };
        candidates.find(matches).map(|print| print.length)
    }
}
