//! Checking what a judge cites and quotes against the archive.

use std::sync::LazyLock;

use kcap_api::{evals::Citation, intelligence::FailureCode, text::one_line};
use regex::regex;
use serde::Deserialize;

use super::{record::Record, selection::Evidence};
use crate::{
    App,
    intelligence::Failure,
    sessions::events::{self, Span},
};

const MOST_CITATIONS: usize = 12;
/// A shorter quotation could be found anywhere, unless it is its event's whole text.
const SHORTEST_QUOTE: usize = 4;

/// A citation as a judge wrote it.
#[derive(Deserialize)]
pub(super) struct Claimed {
    event: String,
    quote: String,
}

/// Models copy words faithfully, but not layout, capitals, Markdown or the shape of quotation marks.
fn essence(text: &str) -> String {
    let is_layout = |c: &char| c.is_whitespace() || c.is_control() || "`*\"'“”‘’".contains(*c);
    text.chars().filter(|c| !is_layout(c)).flat_map(char::to_lowercase).collect()
}

/// Whether `source`, an essence, holds a quotation. One that skips words with an ellipsis must keep their order.
fn holds(source: &str, quote: &str) -> bool {
    let quote = essence(quote);
    if source.contains(&quote) {
        return quote.len() >= SHORTEST_QUOTE || quote == source;
    }
    let quote = quote.replace('…', "...");
    let mut pieces = quote.split("...").filter(|piece| !piece.is_empty()).peekable();
    let find = |rest: &'_ str, piece: &str| {
        rest.find(piece).filter(|_| piece.len() >= SHORTEST_QUOTE).map(|at| at + piece.len())
    };
    pieces.peek().is_some() && pieces.try_fold(0, |from, piece| Some(from + find(&source[from..], piece)?)).is_some()
}

fn invented(what: String) -> Failure {
    Failure::new(FailureCode::InventedCitation, what)
}

/// The citations, if every one names an event that the judge was shown, and quotes that event's archived text.
pub(super) async fn verify(
    app: &App,
    record: &Record,
    evidence: &Evidence,
    claimed: &[Claimed],
) -> Result<Vec<Citation>, Failure> {
    if claimed.len() > MOST_CITATIONS {
        return Err(Failure::malformed(format!("it has more than {MOST_CITATIONS} citations")));
    }
    let mut citations = Vec::new();
    for Claimed { event, quote } in claimed {
        let label = event.trim().trim_matches(['[', ']']).to_lowercase();
        let place = record.entries.iter().position(|entry| entry.label == label).filter(|&place| evidence.shown[place]);
        let unknown =
            || invented(format!("it cites {:?}, which is not an event that it was shown", one_line(event, 40)));
        let entry = &record.entries[place.ok_or_else(unknown)?];
        let (lane, event_index) = (&record.lanes[entry.lane], entry.event.index);
        let archived =
            events::read(app, &[Span::one(lane.thread, event_index)], &[]).await?.pop().ok_or_else(unknown)?;
        if !holds(&essence(&archived.event.text), quote) {
            return Err(invented(format!("it quotes {:?}, which is not in event {label}", one_line(quote, 120))));
        }
        let (session_id, agent_id) = (lane.session_id.clone(), lane.agent_id.clone());
        let citation = Citation { label, session_id, agent_id, event_index, quote: one_line(quote, 400) };
        if !citations.contains(&citation) {
            citations.push(citation);
        }
    }
    Ok(citations)
}

/// Checks the passages that a judge's own prose puts in quotation marks. One of under three words may be a mere term.
pub(super) fn verify_prose(prose: &str, sources: &[&str]) -> Result<(), Failure> {
    let sources = LazyLock::new(|| essence(&sources.concat()));
    let quotes = regex!(r#""[^"\n]*"|“[^”\n]*”"#)
        .find_iter(prose)
        .map(|found| found.as_str().trim_matches(['"', '“', '”']).trim_end_matches(['.', ',', ';']));
    match quotes.filter(|quote| quote.split_whitespace().count() >= 3).find(|quote| !holds(&sources, quote)) {
        Some(quote) => Err(invented(format!("it quotes {:?}, which is not in the session", one_line(quote, 120)))),
        None => Ok(()),
    }
}
