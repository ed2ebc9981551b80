//! Looking for unexplained lines in the keyword index, which finds writes that no file name leads to.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use kcap_api::{
    EventKind,
    provenance::{Lead, WhyQuestion},
};
use kcap_search::{Filter, Query};
use tokio::task::block_in_place;

use super::{
    claims::Claim,
    lines::File,
    writes::{self, Write},
};
use crate::{App, Result};

const MOST_PROBES: usize = 32;
const PER_PARAGRAPH: usize = 2;
const HITS_AT_EACH_END: usize = 2;
const LIGHTEST: u32 = 10;
/// A paragraph this close to a line that is asked about may hold the rest of its passage.
const REACH: usize = 4;
const LONGEST_PHRASE: usize = 200;

/// The index of a file, and the text of one of its lines.
pub type Probe<'a> = (usize, &'a str);

/// The most telling lines of the paragraphs that are asked about and that no write explains.
pub fn choose<'a>(question: &'a WhyQuestion, files: &[File], claims: &[Vec<Option<Claim>>]) -> Vec<Probe<'a>> {
    let mut probes = Vec::new();
    for (index, (file, claims)) in files.iter().zip(claims).enumerate() {
        let is_open = |place: usize| claims[place].is_none_or(|claim| claim.write.is_none());
        let is_wanted = |place: usize| file.asked[place] && is_open(place);
        let lines: Vec<(usize, &str)> = question.files[index].text.lines().enumerate().collect();
        let together = |a: &(usize, &str), b: &(usize, &str)| {
            is_open(a.0) == is_open(b.0) && file.ages[a.0] == file.ages[b.0] && !file.lines[a.0].is_blank()
        };
        for paragraph in lines.chunk_by(together).filter(|paragraph| is_open(paragraph[0].0)) {
            let (first, end) = (paragraph[0].0, paragraph[0].0 + paragraph.len());
            if (first.saturating_sub(REACH)..(end + REACH).min(lines.len())).any(is_wanted) {
                let mut best: Vec<_> =
                    paragraph.iter().filter(|(place, _)| file.lines[*place].weight >= LIGHTEST).collect();
                best.sort_by_key(|(place, _)| Reverse(file.lines[*place].weight));
                let (is_aside, age) = (!(first..end).any(is_wanted), Reverse(file.ages[first]));
                probes.extend(
                    best.iter().zip(0..PER_PARAGRAPH).map(|(line, rank)| ((is_aside, rank, age), (index, line.1))),
                );
            }
        }
    }
    probes.sort_by_key(|(order, _)| *order);
    probes.into_iter().take(MOST_PROBES).map(|(_, probe)| probe).collect()
}

/// The writes, other than those `known`, of the calls that hold any of these lines.
pub async fn run(app: &App, question: &WhyQuestion, probes: &[Probe<'_>], known: &[Write]) -> Result<Vec<Write>> {
    if probes.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "select id from sessions where repo_hash = $1 or repo_hash is null or starts_with(repo_owner, 'local~') or root = $2";
    let sessions: Vec<i32> =
        sqlx::query_scalar(sql).bind(&question.repo).bind(&question.root).fetch_all(&app.db).await?;
    let known: HashSet<_> = known.iter().map(|write| (write.call.thread, write.call.seq)).collect();
    let mut events = BTreeSet::new();
    for mut calls in calls_holding(app, sessions.into_iter().collect(), probes.iter().map(|(_, line)| *line))? {
        calls.retain(|call| !known.contains(call));
        // The first may have written the line, and the last had it most recently.
        events.extend(calls.iter().take(HITS_AT_EACH_END).chain(calls.iter().rev().take(HITS_AT_EACH_END)));
    }
    if events.is_empty() { Ok(Vec::new()) } else { writes::of_events(app, question, &Vec::from_iter(events)).await }
}

/// For each line, the thread and index of the invocations in these sessions that hold its words, oldest first.
pub fn calls_holding<'a>(
    app: &App,
    sessions: HashSet<i32>,
    lines: impl Iterator<Item = &'a str>,
) -> anyhow::Result<Vec<Vec<(i32, i32)>>> {
    let filter = Filter { sessions: Some(sessions), kind: Some(EventKind::ToolInvocation), ..Filter::default() };
    block_in_place(|| {
        let snapshot = app.indexes.keywords.snapshot()?;
        let holding = |line| {
            let mut found = snapshot.search(&Query::parse(&phrase(line)), &filter, true)?.events();
            found.sort_by_key(|found| found.at);
            Ok(found.iter().map(|found| (found.place.thread, found.place.index)).collect())
        };
        lines.map(holding).collect()
    })
}

/// A search for a line's words, one after another.
fn phrase(line: &str) -> String {
    let start = &line[..line.floor_char_boundary(LONGEST_PHRASE)];
    let whole_words = if start.len() < line.len() { start.trim_end_matches(char::is_alphanumeric) } else { start };
    format!("\"{}\"", whole_words.replace(['"', '“', '”'], " "))
}

/// The other files that these writes had a probed line in.
pub fn leads<'a>(question: &WhyQuestion, probes: &[Probe], writes: impl Iterator<Item = &'a Write>) -> Vec<Lead> {
    let (mut leads, probes): (_, Vec<_>) =
        (Vec::new(), probes.iter().map(|&(file, line)| (file, line.trim())).collect());
    for Write { call, edit, .. } in writes {
        for &(file, line) in &probes {
            let asked = &question.files[file];
            let is_known = call.is_about(&edit.path, question, asked) || asked.moved_from.contains(&edit.path);
            if is_known || !edit.hunks.iter().any(|hunk| hunk.old.contains(line) || hunk.new.contains(line)) {
                continue;
            }
            let path = call.relative(&edit.path, question).map(str::to_owned);
            let lead = Lead { file, line: line.to_owned(), recorded_path: edit.path.clone(), path };
            if !leads.contains(&lead) {
                leads.push(lead);
            }
        }
    }
    leads
}
