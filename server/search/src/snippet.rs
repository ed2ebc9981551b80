//! Showing the part of a text that matched.

use std::ops::Range;

use tantivy::tokenizer::TokenStream;

use crate::{
    Query,
    query::{Unit, is_stop_word},
    tokens::{Role, Stems, Words},
};

#[derive(Debug, Default)]
pub struct Snippet {
    pub text: String,
    /// Byte offsets into `text`.
    pub highlights: Vec<(usize, usize)>,
}

struct Hit {
    span: Range<usize>,
    position: usize,
    /// Which of the query's terms it is.
    term: usize,
    /// It comes straight after the hit before it, as it does in the query.
    follows: bool,
}

/// Where `query` matches `text`, from the stretch of about `width` bytes in which it matches best.
pub fn best_matches(text: &str, query: &Query, is_prose: bool, width: usize) -> Vec<Range<usize>> {
    let hits = hits(text, query, is_prose);
    let worth: Vec<i32> = query.terms.iter().map(|term| if is_stop_word(term) { 0 } else { 2 }).collect();
    let (mut counts, mut score, mut end, mut best) = (vec![0; worth.len()], 0, 0, (-1, 0..0));
    for (start, first) in hits.iter().enumerate() {
        while let Some(hit) = hits.get(end).filter(|hit| end == start || hit.span.end <= first.span.start + width) {
            counts[hit.term] += 1;
            score +=
                if counts[hit.term] == 1 { worth[hit.term] } else { 0 } + 3 * i32::from(hit.follows && end > start);
            end += 1;
        }
        let leads = worth[first.term] > 0 || hits.get(start + 1).is_some_and(|next| next.follows);
        if score > best.0 && (leads || worth.iter().all(|worth| *worth == 0)) {
            best = (score, start..end);
        }
        counts[first.term] -= 1;
        score -= if counts[first.term] == 0 { worth[first.term] } else { 0 }
            + 3 * i32::from(start + 1 < end && hits[start + 1].follows);
    }

    let (mut spans, shown) = (Vec::<Range<usize>>::new(), &hits[best.1]);
    for (place, hit) in shown.iter().enumerate() {
        match spans.last_mut() {
            Some(last) if hit.follows && hit.span.start <= last.end + 3 => last.end = hit.span.end,
            _ if worth[hit.term] > 0 || place == 0 || shown.get(place + 1).is_some_and(|next| next.follows) => {
                spans.push(hit.span.clone())
            }
            _ => {}
        }
    }
    spans
}

fn hits(text: &str, query: &Query, is_prose: bool) -> Vec<Hit> {
    let mut stems = Stems::remembering(1);
    let wanted_stems: Vec<String> = query.terms.iter().map(|term| stems.of(term).to_owned()).collect();
    let is_prefix: Vec<bool> = query
        .terms
        .iter()
        .map(|term| query.units.iter().any(|unit| matches!(unit, Unit::Prefix(start) if start == term)))
        .collect();
    let mut initials = [false; 256];
    query.terms.iter().filter_map(|term| term.bytes().next()).for_each(|initial| initials[usize::from(initial)] = true);

    let (mut words, mut hits) = (Words::of(text), Vec::<Hit>::new());
    while words.advance() {
        let token = words.token();
        let is_counted = hits.last().is_some_and(|last| last.span.end > token.offset_from);
        if is_counted
            || !token.text.bytes().next().is_some_and(|initial| initials[usize::from(initial)])
            || !matches!(words.role(), Role::Word | Role::Character | Role::Part)
        {
            continue;
        }
        let mut is_term = |term: usize| {
            let (wanted, stem) = (&query.terms[term], &wanted_stems[term]);
            token.text == *wanted
                || is_prefix[term] && token.text.starts_with(wanted)
                || is_prose
                    && token.text.as_bytes().get(..2) == stem.as_bytes().get(..2)
                    && stems.of(&token.text) == stem
        };
        let next = hits.last().filter(|last| last.position + 1 == token.position).map(|last| last.term + 1);
        let next = next.filter(|&next| next < query.terms.len() && is_term(next));
        if let Some(term) = next.or_else(|| (0..query.terms.len()).find(|&term| is_term(term))) {
            hits.push(Hit {
                span: token.offset_from..token.offset_to,
                position: token.position,
                term,
                follows: next.is_some(),
            });
        }
    }
    hits
}

/// About `width` bytes of `text` around `matches`, which are in order. It ends at spaces where there are any near.
pub fn window(text: &str, matches: &[Range<usize>], width: usize) -> Range<usize> {
    let first = matches.first().map_or(0, |span| span.start);
    let last = matches.iter().map(|span| span.end).take_while(|end| *end <= first + width).last().unwrap_or(first);
    let lead = ((width - (last - first)) / 3).max(width / 8).max(width.saturating_sub(text.len() - first));
    let mut start = text.ceil_char_boundary(first.saturating_sub(lead));
    let mut end = text.floor_char_boundary((start + width).max(last));
    if start > 0 {
        start += text[start..first].find(char::is_whitespace).filter(|space| *space < 30).unwrap_or(0);
    }
    if end < text.len() {
        end = text[last..end]
            .rfind(char::is_whitespace)
            .map(|space| last + space)
            .filter(|space| end - space < 30)
            .unwrap_or(end);
    }
    start..end
}

/// The [`window`] around `matches`, on one line.
pub fn around(text: &str, matches: &[Range<usize>], width: usize) -> Snippet {
    let window = window(text, matches, width);
    let mut snippet =
        Snippet { text: if window.start > 0 { "…".into() } else { String::new() }, highlights: Vec::new() };
    let push = |line: &mut String, span: Range<usize>| {
        for c in text[span].chars().map(|c| if c.is_whitespace() || c.is_control() { ' ' } else { c }) {
            if c != ' ' || !(line.is_empty() || line.ends_with(' ')) {
                line.push(c);
            }
        }
    };
    let mut at = window.start;
    for span in matches.iter().filter(|span| !span.is_empty() && window.contains(&span.start)) {
        push(&mut snippet.text, at..span.start);
        let start = snippet.text.len();
        at = span.end.min(window.end);
        push(&mut snippet.text, span.start..at);
        snippet.highlights.extend((snippet.text.len() > start).then_some((start, snippet.text.len())));
    }
    push(&mut snippet.text, at..window.end);
    if window.end < text.trim_end().len() {
        snippet.text.push('…');
    }
    snippet
}
