//! Looking for unexplained lines in the keyword index, which finds writes that no file name leads to.

use std::cmp::Reverse;

use futures_util::{StreamExt, TryStreamExt, stream};
use kcap_api::{
    EventKind,
    provenance::{Lead, WhyQuestion},
    search::{Mode, SearchQuery},
};

use super::{
    claims::Claim,
    lines::{File, Line},
    writes::{self, Write},
};
use crate::{App, Result, search};

const MOST_PROBES: usize = 32;
const PER_PARAGRAPH: usize = 2;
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

/// The writes of the calls that hold any of these lines.
pub async fn run(app: &App, question: &WhyQuestion, probes: &[Probe<'_>]) -> Result<Vec<Write>> {
    let (mode, kind) = (Some(Mode::Keyword), Some(EventKind::ToolInvocation));
    let query =
        |(_, line): &Probe| SearchQuery { q: phrase(line), mode, kind, limit: Some(5), ..SearchQuery::default() };
    let queries: Vec<_> = probes.iter().map(query).collect();
    let searches = stream::iter(queries).map(|query| search::search(app, query));
    let found: Vec<_> = searches.buffer_unordered(4).try_collect().await?;
    let hits: Vec<_> = found.iter().flat_map(|found| &found.hits).collect();
    if hits.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "select distinct t.id, w.seq from unnest($1::text[], $2::text[], $3::integer[]) w (key, agent_id, seq)
               join sessions s on s.key = w.key join threads t on t.session = s.id and t.agent_id is not distinct from w.agent_id";
    let events: Vec<(i32, i32)> = sqlx::query_as(sql)
        .bind(hits.iter().map(|hit| hit.session_id.key()).collect::<Vec<_>>())
        .bind(hits.iter().map(|hit| hit.agent_id.as_ref().map(ToString::to_string)).collect::<Vec<_>>())
        .bind(hits.iter().map(|hit| hit.hit_event_index).collect::<Vec<_>>())
        .fetch_all(&app.db)
        .await?;
    writes::of_events(app, question, &events).await
}

/// A search for a line's words, one after another.
pub fn phrase(line: &str) -> String {
    let start = &line[..line.floor_char_boundary(LONGEST_PHRASE)];
    let whole_words = if start.len() < line.len() { start.trim_end_matches(char::is_alphanumeric) } else { start };
    format!("\"{}\"", whole_words.replace(['"', '“', '”'], " "))
}

/// The other files that these writes had a probed line in.
pub fn leads(question: &WhyQuestion, probes: &[Probe], writes: &[Write]) -> Vec<Lead> {
    let mut leads = Vec::new();
    for Write { call, edit, .. } in writes {
        let texts = edit.hunks.iter().flat_map(|hunk| hunk.old.lines().chain(hunk.new.lines()));
        let held: std::collections::HashSet<String> = texts.map(|line| Line::new(line).text).collect();
        for &(file, line) in probes {
            let asked = &question.files[file];
            let is_known = call.is_about(&edit.path, question, asked) || asked.moved_from.contains(&edit.path);
            let path = call.relative(&edit.path, question).map(str::to_owned);
            let lead = Lead { file, line: line.trim().to_owned(), recorded_path: edit.path.clone(), path };
            if !is_known && held.contains(&Line::new(line).text) && !leads.contains(&lead) {
                leads.push(lead);
            }
        }
    }
    leads
}
