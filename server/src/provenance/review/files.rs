//! The files that the turns under review changed, the story of each, and search within those turns' sessions.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use kcap_api::{
    SessionId,
    provenance::{Origin, ReviewedFile},
    search::{Hit, Mode, SearchQuery},
    text::one_line,
};
use kcap_search::{Filter, Found, Query};
use tokio::task::block_in_place;

use super::{Scope, with_chosen};
use crate::{
    ApiError, App, Result,
    provenance::{origin, writes},
};

const MOST_TOLD: usize = 10;
const MOST_HITS: usize = 20;

#[derive(sqlx::FromRow)]
struct Edit {
    session_id: SessionId,
    thread: i32,
    seq: i32,
    path: String,
    lines_added: i32,
    lines_removed: i32,
    top: Option<String>,
}

/// Oldest first, with paths from the top of the repository.
async fn edits(app: &App, scope: &Scope) -> Result<Vec<Edit>> {
    let sql = with_chosen!(
        "select s.session_id, coalesce(s.root, s.cwd) as top, d.thread, d.seq, d.lines_added, d.lines_removed,
                whole_path(s.cwd, s.recorded_cwd, d.path) as path
         from chosen c join sessions s on s.id = c.session,
         lateral (select * from applied_edits where thread = c.thread and seq = c.seq offset 0) d
         where c.kind = 'tool_invocation' and c.action not in ('read', 'search') order by c.at, c.seq"
    );
    let mut edits: Vec<Edit> = scope.rows(app, sql).await?;
    for edit in &mut edits {
        let whole = writes::absolute(None, &edit.path);
        let inside = edit.top.as_ref().and_then(|top| writes::below(top, &whole));
        edit.path = inside.unwrap_or(&whole).to_owned();
    }
    Ok(edits)
}

pub async fn files(app: &App, scope: &Scope) -> Result<Vec<ReviewedFile>> {
    let mut files = BTreeMap::new();
    for Edit { session_id, path, lines_added, lines_removed, .. } in edits(app, scope).await? {
        let blank =
            ReviewedFile { path: path.clone(), edits: 0, lines_added: 0, lines_removed: 0, sessions: Vec::new() };
        let file = files.entry(path).or_insert(blank);
        file.edits += 1;
        file.lines_added += lines_added;
        file.lines_removed += lines_removed;
        if !file.sessions.contains(&session_id) {
            file.sessions.push(session_id);
        }
    }
    Ok(files.into_values().collect())
}

/// The turns that edited a file, the latest first, each at its first edit of it.
pub async fn file_context(app: &App, scope: &Scope, path: &str) -> Result<Vec<Origin>> {
    let mut edits = edits(app, scope).await?;
    let wanted = path.trim_start_matches("./");
    let is_exact = edits.iter().any(|edit| edit.path == wanted);
    edits.retain(|edit| {
        edit.path == wanted
            || !is_exact && (Path::new(&edit.path).ends_with(wanted) || Path::new(wanted).ends_with(&edit.path))
    });
    if edits.is_empty() {
        return Err(ApiError::not_found(format!("none of these turns edited {}", one_line(path, 200))));
    }
    let mut outlined =
        origin::outline(app, &edits.iter().map(|edit| (edit.thread, edit.seq)).collect::<Vec<_>>()).await?;
    let mut turns: Vec<origin::Outline> = Vec::new();
    for edit in &edits {
        let Some(outline) = outlined.remove(&(edit.thread, edit.seq)) else { continue };
        let known = turns.iter().position(|known| known.is_same_turn(&outline)).unwrap_or(turns.len());
        turns.extend((known == turns.len()).then_some(outline));
        turns[known].origin.line_count += edit.lines_added as usize;
    }
    turns.reverse();
    origin::explain(app, turns, MOST_TOLD).await
}

/// The sessions of the best matches. A search of each session on a long branch would take seconds.
async fn best_holders(app: &App, scope: &Scope, words: &str) -> Result<Vec<SessionId>> {
    let sessions: HashSet<i32> = scope.turns.iter().map(|(session, _)| *session).collect();
    let sql = "select thread, turn_index from subagents where session = any($1)";
    let subagents =
        sqlx::query_as::<_, (i32, i32)>(sql).bind(Vec::from_iter(sessions.iter().copied())).fetch_all(&app.db).await?;
    let started_in: HashMap<_, _> = subagents.into_iter().collect();
    let (query, filter) = (Query::parse(words), Filter { sessions: Some(sessions), ..Filter::default() });
    let mut found =
        block_in_place(|| anyhow::Ok(app.indexes.keywords.snapshot()?.search(&query, &filter, true)?.events()))?;
    found.retain(|Found { place, .. }| {
        let turn = started_in.get(&place.thread).unwrap_or(&place.turn);
        scope.turns.binary_search(&(place.session, *turn)).is_ok()
    });
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let best: Vec<i32> = found.iter().take(MOST_HITS).map(|found| found.place.session).collect();
    Ok(sqlx::query_scalar("select session_id from sessions where id = any($1)").bind(best).fetch_all(&app.db).await?)
}

/// The best matches in the turns under review.
pub async fn search(app: &App, scope: &Scope, words: &str) -> Result<Vec<Hit>> {
    let (mut hits, holders) = (Vec::new(), best_holders(app, scope, words).await?);
    for session in scope.sessions.iter().filter(|session| holders.contains(&session.session_id)) {
        let session_id = Some(session.session_id.clone());
        let query = SearchQuery {
            q: words.into(),
            session_id,
            mode: Some(Mode::Keyword),
            limit: Some(200),
            ..SearchQuery::default()
        };
        let found = crate::search::search(app, query).await?.hits;
        hits.extend(found.into_iter().filter(|hit| session.turns.contains(&hit.hit_turn_index)));
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(MOST_HITS);
    Ok(hits)
}
