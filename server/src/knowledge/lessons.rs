//! Listing lessons, each with its evidence.

use std::collections::BTreeMap;

use kcap_api::{
    knowledge::{Lesson, LessonId, LessonPage, LessonQuery, LessonStatus},
    text::one_line,
};
use sqlx::{Postgres, QueryBuilder};

use crate::{ApiError, App, Result, window::Window};

/// Appends a condition on `l`, a row of `lessons`: that it applies in `repo`.
pub(super) fn in_repo(sql: &mut QueryBuilder<Postgres>, repo: Option<&str>) {
    if let Some(repo) = repo.map(str::trim).filter(|repo| !repo.is_empty() && !repo.eq_ignore_ascii_case("all")) {
        sql.push(" and (l.everywhere or lower(").push_bind(repo);
        sql.push(") in (l.repo_hash, lower(l.repo), lower(regexp_replace(l.repo, '.*/', ''))))");
    }
}

/// Appends the conditions of a query on `l`.
pub(super) fn matching(sql: &mut QueryBuilder<Postgres>, query: &LessonQuery) {
    in_repo(sql, query.repo.as_deref());
    if let Some(status) = query.status {
        sql.push(" and l.status = ").push_bind(status);
    }
    if let Some(category) = query.category {
        sql.push(" and l.category = ").push_bind(category);
    }
    if let Some(id) = &query.cluster_uid {
        sql.push(" and l.id = ").push_bind(id);
    }
}

fn select() -> QueryBuilder<Postgres> {
    QueryBuilder::new(
        "select l.*, to_jsonb(l.targets) as target_kinds, to_jsonb(l.vendors) as applies_to_vendors, to_jsonb(array(
             select jsonb_build_object('session_id', s.session_id, 'session_title', s.title, 'text', f.text, 'finding', f.finding,
                                       'citations', f.citations, 'at', f.at)
             from facts f join session_view s on s.id = f.session where f.lesson = l.id order by f.id desc limit 5
         )) as facts
         from lesson_view l where true",
    )
}

/// Those found in the most sessions come first.
pub async fn lessons(app: &App, query: &LessonQuery) -> Result<LessonPage> {
    let window = Window::new(query.limit.unwrap_or(50), 500, query.cursor);
    let mut sql = select();
    matching(&mut sql, query);
    window.push(sql.push(" order by l.weight desc, l.last_seen_at desc, l.id"));
    let mut items: Vec<Lesson> = sql.build_query_as().fetch_all(&app.db).await?;
    let next_cursor = window.cut(&mut items).map(|offset| offset.to_string());
    Ok(LessonPage { items, next_cursor })
}

pub(super) fn unknown(id: &LessonId) -> ApiError {
    ApiError::not_found(format!("there is no lesson {}", one_line(&id.0, 60)))
}

pub(super) async fn lesson(app: &App, id: &LessonId) -> Result<Lesson> {
    select()
        .push(" and l.id = ")
        .push_bind(id)
        .build_query_as()
        .fetch_optional(&app.db)
        .await?
        .ok_or_else(|| unknown(id))
}

/// How many lessons of each status apply in a repository.
pub async fn counts(app: &App, repo: Option<&str>) -> Result<BTreeMap<LessonStatus, i64>> {
    let mut sql = QueryBuilder::new("select status, count(*) from lessons l where true");
    in_repo(&mut sql, repo);
    Ok(sql.push(" group by status").build_query_as().fetch_all(&app.db).await?.into_iter().collect())
}
