//! Answering a search.

use std::collections::HashMap;

use kcap_api::{
    search::{FacetCount, Facets, Mode, SearchQuery, SearchResults},
    text::one_line,
};
use kcap_search::{Filter, Found, Matches, Pattern, Query, rank::Signals};
use sqlx::QueryBuilder;
use tokio::task::block_in_place;

use super::{
    hits::{self, Highlighter},
    indexing, meaning, scan,
};
use crate::{ApiError, App, Result, app::crunch, sessions};

const MOST_FACET_VALUES: usize = 12;
const STILL_INDEXING: &str = "History is still being indexed, so some of it is not found yet.";

/// Which of a ranking's entries to return.
#[derive(Clone, Copy)]
pub(super) struct Page {
    pub offset: usize,
    pub limit: usize,
}

/// Everything that matched, in the order to show it.
pub(super) struct Ranking {
    pub found: Vec<Found>,
    pub mode: Mode,
    pub notice: Option<String>,
    /// Its kinds and tools.
    pub facets: Facets,
}

pub async fn search(app: &App, asked: SearchQuery) -> Result<SearchResults> {
    let page = Page { offset: asked.offset.unwrap_or(0), limit: asked.limit.unwrap_or(10).min(1000) };
    let mut filter = filter(app, &asked).await?;
    let by_event = asked.session_id.is_some();
    let (ranking, highlighter) = if asked.regex == Some(true) && !asked.q.is_empty() {
        let pattern = Pattern::new(&asked.q)
            .map_err(|fault| ApiError::bad_request(format!("the regular expression is not valid: {fault}")))?;
        (scan::run(app, &pattern, &filter, by_event, page).await?, Highlighter::Pattern(pattern))
    } else if let Some(like) = &asked.similar_to {
        let like = sessions::find(app, like.as_str()).await?;
        filter.not_session = Some(like.id);
        (similar(app, &like, &filter).await?, Highlighter::Words(Query::default()))
    } else {
        let grain = if by_event { Grain::Event } else { Grain::Session };
        let (ranking, query) = rank(app, &asked, &filter, grain).await?;
        (ranking, Highlighter::Words(query))
    };

    let Ranking { found, mode, notice, mut facets } = ranking;
    let shown: Vec<Found> = found.iter().skip(page.offset).take(page.limit).copied().collect();
    let hits = hits::describe(app, &shown, &highlighter).await?;
    if asked.facets == Some(true) {
        add_session_facets(app, &found, &mut facets).await?;
    }
    let next_offset = Some(page.offset.saturating_add(page.limit)).filter(|next| page.limit > 0 && *next < found.len());
    Ok(SearchResults {
        hits,
        total: found.len(),
        next_offset,
        mode,
        notice: indexing::is_far_behind(app).then(|| STILL_INDEXING.into()).or(notice),
        facets: (asked.facets == Some(true)).then_some(facets),
    })
}

pub(super) async fn filter(app: &App, asked: &SearchQuery) -> Result<Filter> {
    let chosen = sessions::Filter {
        repo: asked.repo.as_deref(),
        vendor: asked.vendor.as_ref(),
        branch: asked.branch.as_deref(),
        model: asked.model.as_deref(),
        touched: asked.file.as_deref(),
        ..sessions::Filter::default()
    };
    let sessions = if let Some(id) = &asked.session_id {
        Some([sessions::find(app, id.as_str()).await?.id].into())
    } else if chosen.is_everything() {
        None
    } else {
        let mut sql = QueryBuilder::new("select coalesce(array_agg(s.id), '{}') from sessions s where true");
        chosen.push(&mut sql);
        Some(sql.build_query_scalar::<Vec<i32>>().fetch_one(&app.db).await?.into_iter().collect())
    };
    let not_session = match &asked.exclude_session {
        Some(id) => sessions::find(app, id.as_str()).await.ok().map(|session| session.id),
        None => None,
    };
    let tool = asked.tool.clone().filter(|tool| !tool.is_empty());
    Ok(Filter {
        sessions,
        not_session,
        kind: asked.kind,
        tool,
        failed: asked.failed == Some(true),
        since: asked.since,
        until: asked.until,
    })
}

/// What one entry of a ranking stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grain {
    Session,
    Turn,
    Event,
}

/// Ranks by words and meaning, and also returns the reading of the query that it used.
pub(super) async fn rank(app: &App, asked: &SearchQuery, filter: &Filter, grain: Grain) -> Result<(Ranking, Query)> {
    let query = Query::parse(&asked.q);
    let is_on = app.indexes.meaning.current.is_some();
    // Finding within a session means finding the words, unless meaning is asked for.
    let by_default = if grain == Grain::Event { Mode::Keyword } else { Mode::Hybrid };
    let (mut mode, mut notice, mut similar) = (asked.mode.unwrap_or(by_default), None, Vec::new());
    if mode != Mode::Keyword && !query.is_empty() {
        match meaning::compare_text(app, &query.prose, filter).await {
            Ok(found) => similar = found,
            // Whoever turned meaning off need not be told so on every search.
            Err(why) => (mode, notice) = (Mode::Keyword, (is_on || asked.mode.is_some()).then(|| why.to_string())),
        }
    }
    let index = &app.indexes.keywords;
    let snapshot = index.ready_snapshot().map_or_else(|| block_in_place(|| index.snapshot()), Ok)?;
    crunch(snapshot.size as usize * asked.q.split_whitespace().count(), || {
        // Punctuation alone finds nothing, though no query at all finds whatever the filter picks out.
        let nothing = Filter::default();
        let is_noise = query.is_empty() && !asked.q.trim().is_empty() && !query.excludes();
        let matches = snapshot.search(&query, if is_noise { &nothing } else { filter }, grain == Grain::Event)?;
        let signals = Signals { matches: &matches, by_keyword: mode != Mode::Semantic, similar: &similar };
        let found = match grain {
            Grain::Session => signals.sessions(snapshot.population(filter)),
            Grain::Turn => signals.turns(),
            Grain::Event => {
                let mut found = if mode == Mode::Semantic { Vec::new() } else { matches.events() };
                found.extend(signals.turns().into_iter().filter(|turn| turn.matches == 0));
                found.retain(|found| found.place.index != kcap_search::DESCRIPTION);
                found.sort_unstable_by_key(|found| (found.at, found.place));
                found
            }
        };
        let facets = if asked.facets == Some(true) { event_facets(&matches) } else { Facets::default() };
        Ok((Ranking { found, mode, notice, facets }, matches.query.clone()))
    })
}

/// Sessions like a given one: by meaning, or failing that by the words of its title and prompts.
async fn similar(app: &App, like: &sessions::SessionRef, filter: &Filter) -> Result<Ranking> {
    let sql = "select concat_ws(' ', (select title from session_view where id = $1), (
                   select string_agg(label, ' ') from (select label from events where thread = $2 and kind = 'user_message' order by turn limit 5) prompts))";
    let said: String = sqlx::query_scalar(sql).bind(like.id).bind(like.main_thread).fetch_one(&app.db).await?;
    let (mode, notice, similar) = match meaning::compare_session(app, like.id, filter).await {
        Ok(similar) => (Mode::Hybrid, None, similar),
        Err(why) => (Mode::Keyword, Some(why.to_string()), Vec::new()),
    };
    block_in_place(|| {
        let snapshot = app.indexes.keywords.snapshot()?;
        let query = snapshot.query_like(&said)?;
        let matches = snapshot.search(&query, filter, false)?;
        let found =
            Signals { matches: &matches, by_keyword: true, similar: &similar }.sessions(snapshot.population(filter));
        Ok(Ranking { found, mode, notice, facets: Facets::default() })
    })
}

fn commonest<T: ToString + Eq + std::hash::Hash>(values: impl IntoIterator<Item = T>) -> Vec<FacetCount> {
    let mut counts = HashMap::new();
    values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts: Vec<_> = counts
        .into_iter()
        .map(|(value, count)| FacetCount { value: one_line(&value.to_string(), 4096), count })
        .collect();
    counts.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
    counts.truncate(MOST_FACET_VALUES);
    counts
}

fn event_facets(matches: &Matches) -> Facets {
    let (kinds, tools) = matches.kinds_and_tools();
    Facets { kind: commonest(kinds), tool: commonest(tools), ..Facets::default() }
}

async fn add_session_facets(app: &App, found: &[Found], facets: &mut Facets) -> Result<()> {
    #[derive(sqlx::FromRow)]
    struct Row {
        project: Option<String>,
        vendor: String,
        branch: Option<String>,
        models: Vec<String>,
    }
    let sql = "select project_of(s) as project, vendor, branch, array(select distinct model from usage_slots where session = s.id and calls > 0) as models
               from sessions s where id = any($1)";
    let ids: Vec<i32> = found.iter().map(|found| found.place.session).collect();
    let rows: Vec<Row> = sqlx::query_as(sql).bind(ids).fetch_all(&app.db).await?;
    facets.repo = commonest(rows.iter().filter_map(|row| row.project.as_ref()));
    facets.vendor = commonest(rows.iter().map(|row| &row.vendor));
    facets.branch = commonest(rows.iter().filter_map(|row| row.branch.as_ref()));
    facets.model = commonest(rows.iter().flat_map(|row| &row.models));
    Ok(())
}
