//! Splitting text into the terms that are indexed and searched for.
//!
//! A word is a run of letters and digits, in lower case and without accents, so a path or `snake_case` is a phrase of
//! words. Scripts without spaces have a word for each character. Some words bring extra terms at the same position: the
//! parts of `camelCase`, a character with the one after it, and `-flag` where a dash comes before the word.

mod stems;
mod window;

use std::ops::Range;

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

pub use self::stems::Stems;
use self::window::Window;

/// A longer word is known by its start.
const LONGEST_WORD: usize = window::WIDTH;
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
    window: Window,
    token: Token,
    role: Role,
    /// Whether the current word is all ASCII.
    is_plain: bool,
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
        let (window, token) = (Window::at(text, 0), Token::default());
        Self { text, at: 0, window, token, role: Role::Word, is_plain: true, extras: Vec::new() }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    fn char_at(&self, at: usize) -> Option<char> {
        self.text[at..].chars().next()
    }

    /// Moves to the first character of the next word, and says whether that is a word by itself.
    fn skip_to_word(&mut self) -> Option<bool> {
        loop {
            let Some(at) = self.window.next_candidate(self.at) else {
                self.at = self.at.max(self.window.end()).min(self.text.len());
                self.window = (self.at < self.text.len()).then(|| Window::at(self.text, self.at))?;
                continue;
            };
            (self.at, self.is_plain) = (at, self.text.as_bytes()[at].is_ascii());
            if self.is_plain {
                return Some(false);
            }
            let c = self.char_at(at)?;
            if is_word_start(c) {
                return Some(is_unspaced(c));
            }
            self.at += c.len_utf8();
        }
    }

    /// Moves past a word, and the window with it.
    fn skip_word(&mut self) {
        let start = self.at;
        loop {
            self.at += self.window.run_length(self.at);
            if self.at >= self.window.end() {
                self.window = Window::at(self.text, if start > self.window.start { start } else { self.at });
            } else if self.text.as_bytes().get(self.at).is_some_and(|byte| !byte.is_ascii())
                && let Some(c) =
                    self.char_at(self.at).filter(|&c| (is_word_start(c) || is_combining_mark(c)) && !is_unspaced(c))
            {
                (self.at, self.is_plain) = (self.at + c.len_utf8(), false);
            } else {
                return;
            }
        }
    }

    fn queue_parts(&mut self, word: Range<usize>) {
        if word.start < self.window.start {
            self.window = Window::at(self.text, word.start);
        }
        let humps = self.window.humps(&word);
        let (mut starts, mut end) = (humps | u64::from(humps != 0), word.end);
        while let Some(last) = starts.checked_ilog2() {
            let start = word.start + last as usize;
            self.extras.extend((end - start > 1).then_some((Role::Part, start..end)));
            (starts, end) = (starts ^ 1 << last, start);
        }
    }

    #[inline(always)]
    fn fill(&mut self, role: Role, span: Range<usize>) {
        (self.role, self.token.offset_from, self.token.offset_to) = (role, span.start, span.end);
        self.token.text.clear();
        // Copying a fixed number of bytes takes no branch.
        match self.text.as_bytes()[span.start..].first_chunk::<32>() {
            Some(bytes) if self.is_plain && span.len() <= bytes.len() => {
                // SAFETY: every byte is made ASCII.
                let term = unsafe { self.token.text.as_mut_vec() };
                term.extend(bytes.iter().map(|byte| (byte & 0x7f).to_ascii_lowercase()));
                term.truncate(span.len());
            }
            _ if role == Role::Cut => self.token.text.push_str(CUT_MARK),
            _ => fold(&self.text[span], &mut self.token.text),
        }
    }
}

/// Appends the start of a word in lower case and without accents.
fn fold(written: &str, term: &mut String) {
    let written = &written[..written.floor_char_boundary(LONGEST_WORD)];
    if written.is_ascii() {
        term.push_str(written);
        term.make_ascii_lowercase();
    } else {
        term.extend(written.nfkd().filter(|c| !('\u{0300}'..='\u{036F}').contains(c)).flat_map(char::to_lowercase));
    }
}

impl TokenStream for Words<'_> {
    fn advance(&mut self) -> bool {
        if let Some((role, span)) = self.extras.pop() {
            self.fill(role, span);
            return true;
        }
        let Some(is_alone) = self.skip_to_word() else { return false };
        let start = self.at;
        self.token.position = self.token.position.wrapping_add(1);
        if is_alone {
            self.at = self.text.ceil_char_boundary(start + 1);
            let next = self.char_at(self.at).filter(|&c| is_unspaced(c));
            self.extras.extend(next.map(|next| (Role::Pair, start..self.at + next.len_utf8())));
            self.fill(Role::Character, start..self.at);
            return true;
        }
        self.skip_word();
        if self.at - start > LONGEST_WORD {
            self.extras.push((Role::Cut, start..self.at));
        } else {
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
