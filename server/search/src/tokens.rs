//! Splitting text into the terms that are indexed and searched for.
//!
//! A word is a run of letters and digits, in lower case and without accents, so a path or `snake_case` is a phrase of
//! words. Scripts without spaces have a word for each character. Some words bring extra terms at the same position: the
//! parts of `camelCase`, a character with the one after it, and `-flag` where a dash comes before the word.

use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use xxhash_rust::xxh3::xxh3_64;

/// A longer word is known by its start.
const LONGEST_WORD: usize = 64;
/// Words shorter than this are stemmed.
const REMEMBERED: usize = 24;
/// The extra term of a word that was cut.
pub const CUT_MARK: &str = "…";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Word,
    /// One character of a script without spaces.
    Character,
    Part,
    Pair,
    Flag,
    Cut,
}

pub struct Words<'a> {
    text: &'a str,
    at: usize,
    token: Token,
    role: Role,
    /// The current word's extra terms, last first.
    extras: Vec<(Role, Range<usize>)>,
}

fn is_unspaced(c: char) -> bool {
    let thai_to_khmer = matches!(c, '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}');
    let cjk = matches!(c, '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7AF}' | '\u{F900}'..='\u{FAFF}' | '\u{FF66}'..='\u{FF9F}');
    (thai_to_khmer || cjk || c >= '\u{20000}') && c.is_alphanumeric()
}

/// Arrows, box drawing and punctuation fill tool output, and asking Unicode's tables about each is slow.
fn is_word_start(c: char) -> bool {
    !matches!(c, '\u{2000}'..='\u{206F}' | '\u{2190}'..='\u{2BFF}') && c.is_alphanumeric()
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, at: 0, token: Token::default(), role: Role::Word, extras: Vec::new() }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    fn char_at(&self, at: usize) -> Option<char> {
        self.text[at..].chars().next()
    }

    /// Moves to the first character of the next word.
    fn skip_to_word(&mut self) -> Option<char> {
        let bytes = self.text.as_bytes();
        loop {
            self.at += bytes[self.at..].iter().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())?;
            let c = self.char_at(self.at)?;
            if is_word_start(c) {
                return Some(c);
            }
            self.at += c.len_utf8();
        }
    }

    /// Moves past a word, and says whether it has a capital after its first letter.
    fn skip_word(&mut self) -> bool {
        let (bytes, start, mut has_hump) = (self.text.as_bytes(), self.at, false);
        while let Some(&byte) = bytes.get(self.at) {
            if byte.is_ascii_alphanumeric() {
                has_hump |= byte.is_ascii_uppercase() & (self.at > start);
                self.at += 1;
            } else if !byte.is_ascii()
                && let Some(c) =
                    self.char_at(self.at).filter(|&c| (is_word_start(c) || is_combining_mark(c)) && !is_unspaced(c))
            {
                self.at += c.len_utf8();
            } else {
                break;
            }
        }
        has_hump
    }

    /// `parseHTTPHeader` has the parts `parse`, `HTTP` and `Header`.
    fn queue_parts(&mut self, word: Range<usize>) {
        let bytes = self.text.as_bytes();
        // Keys and hashes change case at random, and their parts mean nothing.
        if bytes[word.clone()].iter().filter(|byte| byte.is_ascii_digit()).count() > 3 {
            return;
        }
        let mut end = word.end;
        for at in (word.start + 1..word.end).rev().filter(|&at| bytes[at].is_ascii_uppercase()) {
            if !bytes[at - 1].is_ascii_uppercase() || at + 1 < word.end && bytes[at + 1].is_ascii_lowercase() {
                self.extras.extend((end - at > 1).then_some((Role::Part, at..end)));
                end = at;
            }
        }
        self.extras.extend((end < word.end && end - word.start > 1).then_some((Role::Part, word.start..end)));
    }

    fn fill(&mut self, role: Role, span: Range<usize>) {
        (self.role, self.token.offset_from, self.token.offset_to) = (role, span.start, span.end);
        let (term, written) = (&mut self.token.text, &self.text[span]);
        let written = &written[..written.floor_char_boundary(LONGEST_WORD)];
        term.clear();
        if role == Role::Cut {
            term.push_str(CUT_MARK);
        } else if written.is_ascii() {
            term.push_str(written);
            term.make_ascii_lowercase();
        } else {
            term.extend(written.nfkd().filter(|c| !('\u{0300}'..='\u{036F}').contains(c)).flat_map(char::to_lowercase));
        }
    }
}

impl TokenStream for Words<'_> {
    fn advance(&mut self) -> bool {
        if let Some((role, span)) = self.extras.pop() {
            self.fill(role, span);
            return true;
        }
        let Some(first) = self.skip_to_word() else { return false };
        let start = self.at;
        self.token.position = self.token.position.wrapping_add(1);
        if !first.is_ascii() && is_unspaced(first) {
            self.at += first.len_utf8();
            let next = self.char_at(self.at).filter(|&c| is_unspaced(c));
            self.extras.extend(next.map(|next| (Role::Pair, start..self.at + next.len_utf8())));
            self.fill(Role::Character, start..self.at);
            return true;
        }
        let has_hump = self.skip_word();
        if self.at - start > LONGEST_WORD {
            self.extras.push((Role::Cut, start..self.at));
        } else if has_hump {
            self.queue_parts(start..self.at);
        }
        if self.text.as_bytes()[..start].ends_with(b" -") {
            self.extras.push((Role::Flag, start - 1..self.at));
        }
        self.fill(Role::Word, start..self.at);
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}

#[derive(Clone)]
pub struct WordTokenizer;

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = Words<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Words<'a> {
        Words::of(text)
    }
}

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
