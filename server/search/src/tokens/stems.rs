//! The stems of English words, which are indexed for prose beside the words themselves.

use rust_stemmers::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use xxhash_rust::xxh3::xxh3_64;

use super::Words;

/// Words shorter than this are stemmed.
const REMEMBERED: usize = 24;

/// Reduces English words to their stems. Stemming costs several times what splitting does, so recent answers are kept.
#[derive(Clone)]
pub struct Stems {
    /// Each word and its stem, padded with zeros and ending in their length, so that a lookup follows no pointer.
    recent: Vec<[[u8; REMEMBERED]; 2]>,
    /// How many to keep. They take no room until the first is stemmed, since tantivy clones its tokenizers freely.
    words: usize,
}

impl Stems {
    pub fn remembering(words: usize) -> Self {
        Self { recent: Vec::new(), words: words.max(1) }
    }

    /// A very long word is an identifier, and has no stem.
    pub fn of<'a>(&'a mut self, word: &'a str) -> &'a str {
        let may_have_suffix = matches!(
            word.as_bytes(),
            [_, _, .., b'c' | b'd' | b'e' | b'g' | b'i' | b'l' | b'm' | b'n' | b'r' | b's' | b't' | b'y']
        );
        if !may_have_suffix || word.len() >= REMEMBERED || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return word;
        }
        if self.recent.is_empty() {
            self.recent = vec![[[0; REMEMBERED]; 2]; self.words];
        }
        let padded = |text: &str| {
            let mut bytes = [0; REMEMBERED];
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            bytes[REMEMBERED - 1] = text.len() as u8;
            bytes
        };
        let (key, slot) = (padded(word), xxh3_64(word.as_bytes()) as u32 % self.recent.len() as u32);
        let [known, stem] = &mut self.recent[slot as usize];
        if *known != key {
            (*known, *stem) = (key, padded(&Stemmer::create(Algorithm::English).stem(word)));
        }
        if known == stem { word } else { str::from_utf8(&stem[..usize::from(stem[REMEMBERED - 1])]).unwrap_or(word) }
    }
}

impl Tokenizer for Stems {
    type TokenStream<'a> = Stemmed<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stemmed<'a> {
        Stemmed { words: Words::of(text), stems: self, token: Token::default() }
    }
}

/// The stems of those words that are not their own stem. The others are already indexed as written.
pub struct Stemmed<'a> {
    words: Words<'a>,
    stems: &'a mut Stems,
    token: Token,
}

impl TokenStream for Stemmed<'_> {
    fn advance(&mut self) -> bool {
        while let Some(word) = self.words.next() {
            let stem = self.stems.of(&word.text);
            if stem != word.text {
                self.token.position = word.position;
                stem.clone_into(&mut self.token.text);
                return true;
            }
        }
        false
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}
