//! Search: the page, and the few suggestions of Ctrl-K.

use kcap_api::{
    EventKind,
    search::{FacetCount, Hit, HitKind, Mode, SearchQuery, SearchResults},
};
use kcap_server::search;

use super::{agent_name, period::Period, table};
use crate::prelude::*;

const HITS: usize = 20;
const FILTERS: [&str; 8] = ["repo", "vendor", "kind", "tool", "model", "branch", "failed", "similar_to"];

/// Searches for what has been typed so far: if no whole word matches, the last is taken as the start of one.
pub async fn as_typed(app: &App, query: SearchQuery) -> Result<SearchResults> {
    let whole = search::search(app, query.clone()).await?;
    let is_unfinished =
        query.q.ends_with(char::is_alphanumeric) && query.regex != Some(true) && whole.mode != Mode::Semantic;
    let has_words = whole.hits.iter().any(|hit| hit.hit_kind != HitKind::Semantic);
    if has_words || !is_unfinished {
        return Ok(whole);
    }
    let started = search::search(app, SearchQuery { q: format!("{}*", query.q), ..query }).await?;
    Ok(if started.total >= whole.total { started } else { whole })
}

#[derive(Template)]
#[template(path = "search.html")]
struct Search {
    visit: Visit,
    /// Absent until something is asked.
    results: Option<SearchResults>,
    /// Why the query cannot be run. Half a regular expression is normal while one is typed, so this is no error page.
    fault: Option<String>,
    pager: Markup,
}

pub async fn page(State(app): State<App>, visit: Visit) -> Result<Page> {
    let period = Period::of(&visit, None)?;
    let query = SearchQuery {
        limit: Some(HITS),
        facets: Some(true),
        since: period.since(),
        until: period.until(),
        ..visit.parse()?
    };
    let title = if query.q.is_empty() { "Search".into() } else { query.q.one_line(60) };
    let is_asked = !query.q.trim().is_empty() || FILTERS.iter().any(|name| visit.given(name).is_some());
    let (results, fault) = match if is_asked { as_typed(&app, query).await.map(Some) } else { Ok(None) } {
        Ok(results) => (results, None),
        Err(refusal) if refusal.status.is_client_error() => (None, Some(refusal.message)),
        Err(failure) => return Err(failure),
    };
    let pager = table::pager(&visit, HITS, results.as_ref().map_or(0, |results| results.total))?;
    Page::new(title, &Search { visit, results, fault, pager })
}

#[derive(Template)]
#[template(path = "suggestions.html")]
struct Suggestions {
    q: String,
    results: SearchResults,
}

pub async fn suggestions(State(app): State<App>, visit: Visit) -> Result<Markup> {
    let q = visit.get("q").to_owned();
    let results = as_typed(&app, SearchQuery { q: q.clone(), limit: Some(6), ..SearchQuery::default() }).await?;
    Markup::of(&Suggestions { q, results })
}

/// Each facet's heading, parameter and counts.
fn facets(results: &SearchResults) -> Vec<(&'static str, &'static str, &[FacetCount])> {
    let Some(facets) = &results.facets else { return Vec::new() };
    let all = [
        ("Repository", "repo", &facets.repo),
        ("Agent", "vendor", &facets.vendor),
        ("Found in", "kind", &facets.kind),
        ("Tool", "tool", &facets.tool),
        ("Model", "model", &facets.model),
        ("Branch", "branch", &facets.branch),
    ];
    let filled = all.into_iter().filter(|(.., counts)| !counts.is_empty());
    filled.map(|(heading, name, counts)| (heading, name, &counts[..counts.len().min(6)])).collect()
}

fn facet_label(name: &str, value: &str) -> String {
    match name {
        "vendor" => agent_name(value),
        "kind" => value.parse().map_or(value, |kind| kind_label(&kind)).into(),
        _ => value.into(),
    }
}

pub fn kind_label(kind: &EventKind) -> &'static str {
    match kind {
        EventKind::UserMessage => "Prompt",
        EventKind::UserCommand => "Command",
        EventKind::Task => "Task",
        EventKind::AssistantMessage => "Reply",
        EventKind::Thinking => "Thinking",
        EventKind::ToolInvocation => "Tool call",
        EventKind::ToolResult => "Tool output",
        EventKind::Compaction => "Compacted",
        EventKind::Interrupt => "Interrupted",
        EventKind::Error => "Error",
        EventKind::Notice => "Notice",
    }
}

fn hit_url(hit: &Hit) -> String {
    match hit.hit_kind {
        HitKind::Title => format!("/sessions/{}", hit.session_id),
        _ => event_url(&hit.session_id, hit.agent_id.as_ref(), hit.hit_event_index),
    }
}
