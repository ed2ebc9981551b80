//! Leaving out the edits of a much-edited file that cannot bear on a few of its lines, before their text is read.

use std::collections::HashSet;

use kcap_api::provenance::WhyQuestion;

use super::{lines::File, probe::calls_holding, writes::Call};
use crate::{App, Result, search};

/// Reading this many costs less than searching for them.
const FEW_CALLS: usize = 32;
/// The keyword index may lack the latest calls, and is not used at all when it is further behind than this.
const LATEST_CALLS: usize = 8;
const MOST_CHANGES_BEHIND: i64 = 8;
const MOST_PHRASES: usize = 40;
/// So many telling lines on each side of those asked about are looked for too.
const NEIGHBOURS: usize = 2;
/// An edit this small may hold only part of a line, and then no search for the line finds it.
const PARTIAL_LINES: i32 = 2;

/// `calls` are oldest first.
pub fn keep_relevant(app: &App, question: &WhyQuestion, files: &[File], calls: &mut Vec<Call>) -> Result<()> {
    let ([asked], [file]) = (question.files.as_slice(), files) else { return Ok(()) };
    let is_behind = *app.head.borrow() - search::indexed_through(app) > MOST_CHANGES_BEHIND;
    if calls.len() <= FEW_CALLS || is_behind {
        return Ok(());
    }
    let telling: Vec<_> = asked.text.lines().enumerate().filter(|(place, _)| !file.lines[*place].is_common()).collect();
    let first = file.asked.iter().position(|asked| *asked).unwrap_or_default();
    let last = file.asked.iter().rposition(|asked| *asked).unwrap_or_default();
    let start = telling.partition_point(|(place, _)| *place < first).saturating_sub(NEIGHBOURS);
    let end = (telling.partition_point(|(place, _)| *place <= last) + NEIGHBOURS).min(telling.len());
    if !(1..=MOST_PHRASES).contains(&(end - start)) {
        return Ok(());
    }
    let (sessions, lines) =
        (calls.iter().map(|call| call.session).collect(), telling[start..end].iter().map(|(_, line)| *line));
    let holding: HashSet<_> = calls_holding(app, sessions, lines)?.into_iter().flatten().collect();
    let latest = calls.split_off(calls.len() - LATEST_CALLS);
    calls.retain(|call| {
        holding.contains(&(call.thread, call.seq)) || call.lines_added.is_some_and(|lines| lines <= PARTIAL_LINES)
    });
    calls.extend(latest);
    Ok(())
}
