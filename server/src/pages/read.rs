//! Listing, finding and reading pages.

use kcap_api::{
    pages::{Artefact, Content, ContentFormat, PageQuery},
    text::one_line,
};
use sqlx::{AssertSqlSafe, PgExecutor, QueryBuilder};

use crate::{ApiError, App, Result, sessions};

/// The columns of an `Artefact`, from a row `v` of `page_view`. Its URL is a path until a route knows the host.
const COLUMNS: &str = "
    v.page_id as artefact_id, v.title, v.description, v.version, v.latest_version, v.published_at as updated_at,
    '/pages/' || v.page_id as url, octet_length(v.html) as bytes, v.question, 'none' as visibility, 'local' as owner_user_id, true as is_owner,
    array(
        select s.session_id from page_sources o join sessions s on s.id = o.session
        where o.page_id = v.page_id and o.version = v.version order by s.id
    ) as sources";

pub(super) fn missing(id: &str, version: Option<i32>) -> ApiError {
    let version = version.map(|version| format!(" with a version {version}")).unwrap_or_default();
    ApiError::not_found(format!("there is no page {}{version}; `kcap page list` lists them", one_line(id, 60)))
}

pub(super) async fn find(db: impl PgExecutor<'_>, id: &str, version: Option<i32>) -> Result<Artefact> {
    let sql =
        format!("select {COLUMNS} from page_view v where page_id = $1 and version = coalesce($2, latest_version)");
    let found = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(version).fetch_optional(db).await?;
    found.ok_or_else(|| missing(id, version))
}

/// One version of a page, by default the latest.
pub async fn get(app: &App, id: &str, version: Option<i32>) -> Result<Artefact> {
    find(&app.db, id, version).await
}

/// The latest first.
pub async fn versions(app: &App, id: &str) -> Result<Vec<Artefact>> {
    let sql = format!("select {COLUMNS} from page_view v where page_id = $1 order by version desc");
    let versions: Vec<Artefact> = sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_all(&app.db).await?;
    if versions.is_empty() { Err(missing(id, None)) } else { Ok(versions) }
}

pub async fn content(app: &App, id: &str, version: Option<i32>, format: ContentFormat) -> Result<Content> {
    let artefact = get(app, id, version).await?;
    let sql =
        "select case $3 when 'html' then html else text end from page_versions where page_id = $1 and version = $2";
    let content = sqlx::query_scalar(sql).bind(id).bind(artefact.version).bind(format).fetch_optional(&app.db).await?;
    Ok(Content { content: content.ok_or_else(|| missing(id, version))?, artefact })
}

/// The latest version of each page.
pub async fn list(app: &App, query: PageQuery) -> Result<Vec<Artefact>> {
    let words = query.q.map(|words| one_line(&words.replace(|c: char| c.is_ascii_punctuation(), " "), 500));
    let mut sql = QueryBuilder::new(format!(
        "select {COLUMNS}, ts_headline('english', left(v.text, 20000), q, 'StartSel=\"\", StopSel=\"\", MaxWords=30') as excerpt
         from page_view v, plainto_tsquery('english', "
    ));
    sql.push_bind(words.filter(|words| !words.is_empty()))
        .push(") q where version = latest_version and coalesce(words @@ q, true)");
    if let Some(session) = &query.session_id {
        sql.push(" and page_id in (select page_id from page_sources where session = ");
        sql.push_bind(sessions::find(app, session.as_str()).await?.id).push(")");
    }
    if let Some(question) = query.question {
        sql.push(" and question = ").push_bind(question);
    }
    sql.push(" order by ts_rank(words, q) desc, published_at desc limit ")
        .push_bind(query.limit.unwrap_or(50).clamp(1, 1000));
    sql.push(" offset ").push_bind(query.offset.unwrap_or(0).max(0));
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}
