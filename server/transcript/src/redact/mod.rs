//! Finds secrets in a record and replaces them with a marker.
//!
//! The built-in rules read a record as it is written, escapes and all, so JSON nested in a string needs no decoding
//! and a record without secrets is never copied. What they replace holds only whole escapes and no structure.

mod assignment;
mod private_key;
mod token;

use std::{borrow::Cow, cell::LazyCell, ops::Range};

use regex::Regex;

use crate::json;

const MARKER: &str = "[REDACTED:";

/// Replacing a secret can uncover one that touched it. Real text needs one round; this bounds contrived text.
const MOST_ROUNDS: usize = 8;

/// A record without its secrets. Valid JSON stays valid, and everything else stays byte for byte.
pub fn record(line: &str) -> Cow<'_, str> {
    Redactor::default().record(line)
}

/// Plain text without its secrets.
pub fn text(text: &str) -> Cow<'_, str> {
    Redactor::default().text(text)
}

#[derive(Debug, thiserror::Error)]
#[error("the redaction pattern {pattern:?} is not a regular expression; correct or remove it: {cause}")]
pub struct InvalidPattern {
    pattern: String,
    cause: regex::Error,
}

/// The built-in rules, and any patterns of the user's.
#[derive(Debug, Clone, Default)]
pub struct Redactor {
    patterns: Vec<Regex>,
}

struct Secret {
    span: Range<usize>,
    label: &'static str,
}

impl Redactor {
    /// Also replaces what these regular expressions match; of one with a group named `secret`, only that group.
    pub fn with_patterns(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, InvalidPattern> {
        let compile =
            |pattern: &str| Regex::new(pattern).map_err(|cause| InvalidPattern { pattern: pattern.into(), cause });
        Ok(Self { patterns: patterns.into_iter().map(|pattern| compile(pattern.as_ref())).collect::<Result<_, _>>()? })
    }

    /// See [`record`].
    pub fn record<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let is_json = LazyCell::new(|| json::is_valid(line.trim_start_matches('\u{feff}')));
        let line = built_in(line, &|| *is_json);
        if self.patterns.is_empty() {
            return line;
        }
        let redacted = if *is_json { self.custom_in_values(&line) } else { self.custom(&line) };
        redacted.map_or(line, Cow::Owned)
    }

    /// See [`text`].
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = built_in(text, &|| false);
        self.custom(&text).map_or(text, Cow::Owned)
    }

    fn custom(&self, text: &str) -> Option<String> {
        let matches = self.patterns.iter().flat_map(|pattern| pattern.captures_iter(text));
        let spans = matches.filter_map(|found| found.name("secret").or(found.get(0))).map(|found| found.range());
        let mut secrets: Vec<_> =
            spans.filter(|span| !span.is_empty()).map(|span| Secret { span, label: "custom" }).collect();
        if !secrets.is_empty() {
            let markers = markers(text);
            secrets.retain(|Secret { span, .. }| {
                let next = markers.partition_point(|marker| marker.end < span.end);
                markers.get(next).is_none_or(|marker| span.start < marker.start)
            });
        }
        replace(text, secrets)
    }

    /// A user's pattern may match anything, so it is given each decoded string and never the JSON around it.
    fn custom_in_values(&self, line: &str) -> Option<String> {
        let bytes = line.as_bytes();
        let mut quotes =
            memchr::memchr_iter(b'"', bytes).filter(|&at| json::backslashes_before(bytes, at).is_multiple_of(2));
        let (mut redacted, mut copied) = (String::new(), 0);
        while let (Some(open), Some(close)) = (quotes.next(), quotes.next()) {
            if !line[close + 1..].trim_ascii_start().starts_with(':')
                && let Ok(value) = serde_json::from_str::<json::Text>(&json::tidy(&line[open..=close]))
                && let Some(value) = self.custom(&value)
            {
                redacted.extend([&line[copied..open], &serde_json::Value::String(value).to_string()]);
                copied = close + 1;
            }
        }
        (copied > 0).then(|| redacted + &line[copied..])
    }
}

fn built_in<'a>(text: &'a str, is_json: &dyn Fn() -> bool) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MOST_ROUNDS {
        let mut secrets = Vec::new();
        token::find(&text, &mut secrets);
        assignment::find(&text, is_json, &mut secrets);
        let Some(redacted) = replace(&text, secrets) else { break };
        text = Cow::Owned(redacted);
    }
    text
}

fn markers(text: &str) -> Vec<Range<usize>> {
    let end = |start: usize| {
        let label = text[start + MARKER.len()..].bytes().take_while(|&byte| byte.is_ascii_lowercase() || byte == b'_');
        start + MARKER.len() + label.count() + "]".len()
    };
    text.match_indices(MARKER).map(|(start, _)| start..end(start)).collect()
}

/// Secrets that overlap become one marker, with the label of the first.
fn replace(text: &str, mut secrets: Vec<Secret>) -> Option<String> {
    if secrets.is_empty() {
        return None;
    }
    secrets.sort_by_key(|secret| secret.span.start);
    let (mut redacted, mut copied) = (String::with_capacity(text.len()), 0);
    for Secret { span, label } in secrets {
        if span.start >= copied {
            redacted.extend([&text[copied..span.start], MARKER, label, "]"]);
        }
        copied = copied.max(span.end);
    }
    Some(redacted + &text[copied..])
}

/// Whether a value only stands for a secret: a variable, a template's slot, a mask or a marker.
fn is_placeholder(value: &str) -> bool {
    let starts = |start: &&str| value.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let one_case =
            !name.contains(char::is_lowercase) || !name.contains(|c: char| c.is_uppercase() || c.is_numeric());
        name.starts_with('(') || one_case && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    });
    is_variable
        || ["{", "<", "%s", "%(", "your-", "your_", "your ", "xxx", "***", "..."].iter().any(starts)
        || [MARKER, "${", "{{", "#{"].iter().any(|slot| value.contains(slot))
        || value.ends_with("...")
}
