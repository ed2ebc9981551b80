//! The built-in redaction rules together with the user's own, which may change while the server runs.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, PoisonError, RwLock},
};

use kcap_transcript::redact;
use serde::de::IgnoredAny;
use sqlx::types::Json;

use super::fingerprint::{Finder, Fingerprint};
use crate::{ApiError, Result};

pub(super) const MARKER: &str = "[REDACTED:custom]";

#[derive(sqlx::FromRow)]
pub(super) struct Rule {
    pub pattern: Option<String>,
    pub fingerprints: Json<Vec<Fingerprint>>,
}

#[derive(Default)]
pub(super) struct Rules {
    finder: Finder,
    /// The built-in rules and the user's patterns.
    patterns: redact::Redactor,
    has_patterns: bool,
}

impl Rules {
    pub fn new(rules: &[Rule]) -> Result<Self> {
        let patterns = || rules.iter().filter_map(|rule| rule.pattern.as_ref());
        Ok(Self {
            finder: Finder::new(rules.iter().flat_map(|rule| rule.fingerprints.0.clone()).collect()),
            patterns: redact::Redactor::with_patterns(patterns())
                .map_err(|invalid| ApiError::bad_request(invalid.to_string()))?,
            has_patterns: patterns().next().is_some(),
        })
    }

    /// Secrets go first: a built-in rule that took part of one would leave the rest unrecognisable.
    fn record<'a>(&self, line: &'a str) -> Cow<'a, str> {
        match self.without_secrets(line) {
            Some(line) => self.patterns.record(&line).into_owned().into(),
            None => self.patterns.record(line),
        }
    }

    /// A record or a JSON value without what the user's own rules match, if they match anything.
    pub fn swept(&self, line: &str) -> Option<String> {
        let without_secrets = self.without_secrets(line);
        let line = without_secrets.as_deref().unwrap_or(line);
        match self.has_patterns.then(|| self.patterns.record(line)) {
            Some(Cow::Owned(clean)) if clean != redact::record(line) => Some(clean),
            _ => without_secrets,
        }
    }

    fn without_secrets(&self, line: &str) -> Option<String> {
        let spans = self.finder.find(line);
        let is_json = !spans.is_empty() && serde_json::from_str::<IgnoredAny>(line).is_ok();
        replaced(line, if is_json { within_strings(line.as_bytes(), spans) } else { spans })
    }
}

/// Keeps JSON valid: drops the spans that are not inside one string, and widens the others to whole escapes.
fn within_strings(json: &[u8], spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let after = |at: usize| match json[at..] {
        [b'\\', b'u', ..] => at + 6,
        [b'\\', ..] => at + 2,
        _ => at + 1,
    };
    let (mut at, mut in_string) = (0, false);
    let widen = |span: Range<usize>| {
        while at < span.start && after(at) <= span.start {
            in_string ^= json[at] == b'"';
            at = after(at);
        }
        let (start, mut is_inside) = (at, in_string);
        while at < span.end {
            in_string ^= json[at] == b'"';
            is_inside &= in_string;
            at = after(at);
        }
        (is_inside && start < at).then_some(start..at)
    };
    spans.into_iter().filter_map(widen).collect()
}

fn replaced(text: &str, spans: Vec<Range<usize>>) -> Option<String> {
    let (mut clean, mut copied) = (String::new(), 0);
    for span in spans {
        clean.extend([&text[copied..span.start], MARKER]);
        copied = span.end;
    }
    (copied > 0).then(|| clean + &text[copied..])
}

/// Removes secrets from anything that is about to be stored.
#[derive(Default)]
pub struct Redactor(RwLock<Arc<Rules>>);

impl Redactor {
    /// A record without its secrets. Valid JSON stays valid, and everything else stays byte for byte.
    pub fn record<'a>(&self, line: &'a str) -> Cow<'a, str> {
        self.rules().record(line)
    }

    /// Plain text without its secrets.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let rules = self.rules();
        match replaced(text, rules.finder.find(text)) {
            Some(text) => rules.patterns.text(&text).into_owned().into(),
            None => rules.patterns.text(text),
        }
    }

    pub(super) fn replace_rules(&self, rules: Rules) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(rules);
    }

    fn rules(&self) -> Arc<Rules> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
