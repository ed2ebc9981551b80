//! A review as a pull request's description.

use kcap_api::{
    provenance::{Cited, Place, Review},
    text::{code_span, counted, one_line},
};

/// `dashboard` is the address that links start with.
pub fn markdown(review: &Review, dashboard: &str) -> String {
    let link = |place: &Place| {
        let id = place.session_id.as_str();
        format!("([{}, turn {}]({dashboard}{}))", &id[..id.len().min(8)], place.turn_index, place.path())
    };
    let cited = |items: &[Cited]| {
        items.iter().map(|item| format!("{} {}", inert(&item.text), link(&item.place))).collect::<Vec<_>>()
    };
    let tests = review.tests.iter().map(|run| {
        let outcome = if run.passed { "passed" } else { "**failed**" };
        let tries = if run.runs > 1 { format!(", the last of {} runs", run.runs) } else { String::new() };
        format!("{} {outcome}{tries} {}", code_span(&run.command), link(&run.place))
    });
    let sections = [
        ("Intent", cited(&review.intent), "No prompt was recorded."),
        ("Decisions", cited(&review.decisions), "None was stated."),
        ("Tests run", tests.collect(), "No test run was recorded."),
        ("Open risks", cited(&review.risks), "None was stated."),
    ];
    let mut text = String::new();
    for (heading, items, otherwise) in sections {
        let list: String = items.iter().map(|item| format!("- {item}\n")).collect();
        text += &format!("## {heading}\n\n{}\n\n", if items.is_empty() { otherwise } else { list.trim_end() });
    }
    let turns = counted(review.sessions.iter().map(|session| session.turns.len()).sum::<usize>(), "turn");
    let (sessions, cost) = (counted(review.sessions.len(), "session"), review.spend.cost_label());
    text + &format!("_Quoted by kcap from {turns} of {sessions}. Cost at API rates: {cost}._\n")
}

/// Recorded text that makes no link, image or HTML, notifies nobody, and closes no issue. Its code stays code.
fn inert(text: &str) -> String {
    let text = one_line(text, usize::MAX);
    let parts: Vec<&str> = text.split('`').collect();
    let mut shown = String::new();
    for (index, part) in parts.iter().enumerate() {
        if index % 2 == 1 && index + 1 < parts.len() && !part.is_empty() {
            shown += &code_span(part);
            continue;
        }
        for c in part.chars() {
            match c {
                // A forge finds mentions and references after it has undone backslashes.
                '@' | '#' => shown.extend(['\\', c, '\u{2060}']),
                '\\' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '|' | '$' => shown.extend(['\\', c]),
                _ => shown.push(c),
            }
        }
    }
    shown
}
