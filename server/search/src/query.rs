//! Reading what someone typed. Every string is a query: an operator that makes no sense is taken as text.

use tantivy::tokenizer::TokenStream;

use crate::tokens::{Role, Stems, Words};

/// A pasted page is searched for by its start.
const LONGEST_QUERY: usize = 4000;
const MOST_TERMS: usize = 96;

const STOP_WORDS: &str = "a about after all also am an and any are as at be been being but by can could d did do does for from had \
    has have he her hers him his how i if in into is it its ll m me my of on or our re s she should so t than that the their them \
    then there these they this those to us ve was we were what when where which while who whom whose why will with would you your";

/// Something to look up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Matches prose by its stem, and anything else as written.
    Word {
        term: String,
        stem: String,
    },
    /// These terms, one after another and as written.
    Phrase(Vec<String>),
    Prefix(String),
}

#[derive(Debug, Clone, Default)]
pub struct Query {
    /// What adds to an event's score. It needs any one of them.
    pub(crate) units: Vec<Unit>,
    /// The query is one identifier or path, so an event needs all of its words.
    pub(crate) needs_all: bool,
    pub(crate) required: Vec<Unit>,
    pub(crate) excluded: Vec<Unit>,
    /// The whole query, word for word.
    pub(crate) whole: Option<Unit>,
    /// The reading in which `-word` is a command's flag, for when the archive holds the query in just that form.
    pub(crate) as_pasted: Option<Box<Query>>,
    /// Every word that is looked for, in order.
    pub(crate) terms: Vec<String>,
    /// The query without its operators, for an embedding model.
    pub prose: String,
}

pub(crate) fn is_stop_word(term: &str) -> bool {
    STOP_WORDS.split_ascii_whitespace().any(|word| word == term)
}

/// The terms of `text` that have one of these roles.
fn terms(text: &str, roles: &[Role]) -> Vec<String> {
    let (mut words, mut terms) = (Words::of(text), Vec::new());
    while terms.len() < MOST_TERMS && words.advance() {
        if words.role() == Role::Flag && roles.contains(&Role::Flag) {
            terms.pop();
        }
        if roles.contains(&words.role()) {
            terms.push(words.token().text.clone());
        }
    }
    terms
}

fn in_order(text: &str) -> Vec<String> {
    terms(text, &[Role::Word, Role::Character])
}

fn word(term: String) -> Unit {
    Unit::Word { stem: Stems::remembering(1).of(&term).to_owned(), term }
}

/// Splits at spaces outside quotes. A quote counts only where it opens a piece and is closed later.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let opened = text.trim_prefix('-').strip_prefix('"');
        let closed = opened.and_then(|rest| Some(text.len() - rest.len() + rest.find('"')? + 1));
        let (piece, rest) = text.split_at(closed.or_else(|| text.find(char::is_whitespace)).unwrap_or(text.len()));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

fn is_quoted(piece: &str) -> bool {
    piece.len() > 1 && piece.starts_with('"') && piece.ends_with('"')
}

impl Query {
    pub fn parse(typed: &str) -> Self {
        let text = typed[..typed.floor_char_boundary(LONGEST_QUERY)].replace(['“', '”'], "\"");
        let mut query = Self::read(&text, true);
        if !query.excluded.is_empty() {
            let whole =
                Some(Unit::Phrase(terms(&format!(" {}", text.trim()), &[Role::Word, Role::Character, Role::Flag])));
            query.as_pasted = Some(Box::new(Self { whole, ..Self::read(&text, false) }));
        }
        query
    }

    fn read(text: &str, dash_excludes: bool) -> Self {
        let (mut query, mut kept, mut has_prefix) = (Self::default(), Vec::new(), false);
        for piece in pieces(text) {
            let negated = piece
                .strip_prefix('-')
                .filter(|rest| dash_excludes && (is_quoted(rest) || rest.starts_with(char::is_alphabetic)));
            let piece = negated.unwrap_or(piece);
            let mut words = in_order(piece);
            let is_prefix = piece.strip_suffix('*').is_some_and(|start| start.ends_with(char::is_alphanumeric));
            if words.is_empty() {
                continue;
            }
            if negated.is_some() {
                query.excluded.push(match words.len() {
                    1 if is_prefix => Unit::Prefix(words.remove(0)),
                    1 if !is_quoted(piece) => word(words.remove(0)),
                    _ => Unit::Phrase(words),
                });
                continue;
            }
            kept.push(piece);
            query.terms.extend(words.iter().cloned());
            if is_quoted(piece) {
                query.required.push(Unit::Phrase(words.clone()));
                query.units.push(Unit::Phrase(words));
            } else if is_prefix {
                has_prefix = true;
                query.units.extend(words.pop().map(Unit::Prefix));
                query.units.extend(words.into_iter().map(word));
            } else {
                query.add_words(piece, words);
            }
        }
        let is_compound = |piece: &str| {
            !is_quoted(piece) && terms(piece, &[Role::Word]).len() > 1 && terms(piece, &[Role::Pair]).is_empty()
        };
        query.needs_all = matches!(kept[..], [only] if is_compound(only));
        query.terms.truncate(MOST_TERMS);
        query.whole =
            (!(query.terms.is_empty() || has_prefix && kept.len() == 1)).then(|| Unit::Phrase(query.terms.clone()));
        query.prose = kept.iter().map(|piece| piece.trim_matches(['"', '*'])).collect::<Vec<_>>().join(" ");
        query.tidy();
        query
    }

    fn add_words(&mut self, piece: &str, words: Vec<String>) {
        let (spaced, pairs) = (terms(piece, &[Role::Word]), terms(piece, &[Role::Pair]));
        // An identifier or a path counts for more whole than its words do apart. `it's` is neither.
        if pairs.is_empty() && words.iter().filter(|term| !is_stop_word(term)).count() > 1 {
            self.units.push(Unit::Phrase(words.clone()));
        }
        let loose = if pairs.is_empty() { words } else { spaced.into_iter().chain(pairs).collect() };
        self.units.extend(loose.into_iter().map(word));
    }

    /// Drops repeats, and words that say nothing unless they are all there is.
    fn tidy(&mut self) {
        let says_something = |unit: &Unit| !matches!(unit, Unit::Word { term, .. } if is_stop_word(term));
        let keeps_all = self.needs_all || !self.units.iter().any(says_something);
        let mut units = Vec::new();
        for unit in std::mem::take(&mut self.units) {
            if units.len() < MOST_TERMS && (keeps_all || says_something(&unit)) && !units.contains(&unit) {
                units.push(unit);
            }
        }
        self.units = units;
        self.required.truncate(MOST_TERMS);
        self.excluded.truncate(MOST_TERMS);
    }

    /// Whether it looks for nothing.
    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    pub fn excludes(&self) -> bool {
        !self.excluded.is_empty()
    }

    /// Whether it asks for text as written, which something with a similar meaning does not satisfy: a quoted phrase, a
    /// prefix, or a single identifier, path or code.
    pub fn is_literal(&self) -> bool {
        let is_code = |text: &str| {
            text.contains(['_', '/', '\\', '(', ':'])
                || text.chars().skip(1).any(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
        };
        let is_lone_code =
            !self.prose.contains(' ') && (is_code(&self.prose) || self.needs_all && self.prose.contains('.'));
        !self.required.is_empty() || is_lone_code || self.units.iter().any(|unit| matches!(unit, Unit::Prefix(_)))
    }
}
