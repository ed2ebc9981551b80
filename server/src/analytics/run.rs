//! Running a vetted statement: in its scope, read-only, and within limits of time, rows and bytes.

use axum::http::StatusCode;
use futures_util::TryStreamExt;
use kcap_api::analytics::{SqlQuery, SqlResult, View};
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, PgConnection, QueryBuilder, SqlSafeStr, Statement,
    postgres::PgDatabaseError,
};
use tokio::{sync::Semaphore, task::block_in_place};

use super::{schema, vet};
use crate::{ApiError, App, Result, sessions::Filter};

const MOST_ROWS: f64 = 10_000.0;
const MOST_BYTES: usize = 8 << 20;
const LONGEST_ROW: usize = 1 << 20;
const TIME_LIMIT: &str = "5s";

/// Slow queries must leave connections and cores for recording.
static RUNNING: Semaphore = Semaphore::const_new(2);

/// What a scope lets a statement see.
#[derive(Default)]
struct Visible {
    repo_hashes: Vec<String>,
    /// Those of a folder.
    session_ids: Vec<String>,
}

async fn visible(app: &App, repos: &[String]) -> Result<Visible> {
    let mut visible = Visible::default();
    for repo in repos {
        let filter = Filter { repo: Some(repo), ..Filter::default() };
        if filter.is_everything() || repos.len() > 100 {
            return Err(ApiError::bad_request("`repos` names up to 100 repositories; leave it out to query them all"));
        }
        let (column, found) = match repo.trim().starts_with('/') {
            true => ("session_id", &mut visible.session_ids),
            false => ("repo_hash", &mut visible.repo_hashes),
        };
        let mut sql = QueryBuilder::new(format!("select distinct {column} from sessions s where true"));
        filter.push(&mut sql);
        found.extend(sql.build_query_scalar::<String>().fetch_all(&app.db).await?);
    }
    Ok(visible)
}

/// Takes the view's name for a narrowed copy of it, which is all that the statement can name.
fn narrowed(view: &View, schema: &str, is_scoped: bool) -> String {
    let limits = [("repo_hash", "$1"), ("session_id", "$2")].into_iter();
    let limits = limits.filter(|(name, _)| is_scoped && view.columns.iter().any(|column| column.name == *name));
    let limits: Vec<_> = limits.map(|(name, allowed)| format!("{name}::text = any({allowed}::text[])")).collect();
    // Without `offset 0`, the statement's own conditions may be tried on rows out of scope, and an error would quote one.
    let condition = if limits.is_empty() { "true".into() } else { limits.join(" or ") + " offset 0" };
    format!("{0} as not materialized (select * from {schema}.{0} where {condition})", view.name)
}

pub async fn query(app: &App, asked: SqlQuery) -> Result<SqlResult> {
    let _turn = RUNNING.acquire().await.map_err(ApiError::internal)?;
    let views = schema::views(app).await?;
    let names: Vec<&str> = views.iter().map(|view| view.name.as_str()).collect();
    let vetted = block_in_place(|| vet::vet(&asked.sql, &names)).map_err(ApiError::bad_request)?;
    let visible = visible(app, asked.repos.as_deref().unwrap_or_default()).await?;
    let max_rows = asked.max_rows.unwrap_or(300.0).clamp(1.0, MOST_ROWS) as usize;

    // The connection is closed afterwards, so neither its settings nor the memory that a query took are inherited.
    let mut db = app.db.acquire().await?.detach();
    let schema: String = sqlx::query_scalar("select quote_ident(current_schema())").fetch_one(&mut db).await?;
    let read = views.iter().filter(|view| vetted.views.contains(&view.name));
    let definitions: Vec<_> = read.map(|view| narrowed(view, &schema, asked.repos.is_some())).collect();
    let with = if definitions.is_empty() { String::new() } else { format!("with {} ", definitions.join(", ")) };
    let result = run(&mut db, &with, &vetted.sql, visible, max_rows).await;
    tokio::spawn(db.close());
    result
}

async fn run(db: &mut PgConnection, with: &str, sql: &str, visible: Visible, max_rows: usize) -> Result<SqlResult> {
    let settings = format!(
        "begin read only;
         set local statement_timeout = '{TIME_LIMIT}'; set local standard_conforming_strings = on;
         set local search_path = pg_catalog; set local timezone = 'UTC';
         select set_config('temp_file_limit', '1GB', true) where current_setting('is_superuser') = 'on'"
    );
    sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut *db).await?;
    let types = [
        <Vec<String> as sqlx::Type<sqlx::Postgres>>::type_info(),
        <Vec<String> as sqlx::Type<sqlx::Postgres>>::type_info(),
    ];
    let plain = AssertSqlSafe(format!("{with}select * from ({sql}) q")).into_sql_str();
    let prepared = db.prepare_with(plain, &types).await.map_err(refusal)?;
    let columns = prepared.columns().iter().map(|column| column.name().to_owned()).collect();

    // `json_each` keeps the order of the columns, and those that share a name.
    let as_json = format!(
        "{with}select left((select coalesce(json_agg(value), '[]') from json_each(row_to_json(q.*)))::text, {LONGEST_ROW})
         from ({sql}) q limit {}",
        max_rows + 1
    );
    let query =
        sqlx::query_scalar::<_, String>(AssertSqlSafe(as_json)).bind(visible.repo_hashes).bind(visible.session_ids);
    let (mut rows, mut bytes) = (query.fetch(db), 0);
    let mut result = SqlResult { columns, truncated: false, max_rows, rows: Vec::new() };
    while let Some(row) = rows.try_next().await.map_err(refusal)? {
        bytes += row.len();
        if result.rows.len() == max_rows || bytes > MOST_BYTES {
            result.truncated = true;
            break;
        }
        let too_long = |_| ApiError::bad_request("a row is over 1 MB; aggregate less, or cut long text with left()");
        result.rows.push(serde_json::from_str(&row).map_err(too_long)?);
    }
    Ok(result)
}

/// What Postgres holds against the statement is the caller's to fix.
fn refusal(error: sqlx::Error) -> ApiError {
    let Some(cause) = error.as_database_error().and_then(|cause| cause.try_downcast_ref::<PgDatabaseError>()) else {
        return error.into();
    };
    match cause.code() {
        "57014" => ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the query was stopped after {TIME_LIMIT}; narrow it, or aggregate before joining"),
        ),
        code if code.starts_with("57") => error.into(),
        _ => {
            let hint = cause.hint().map(|hint| format!(". {hint}")).unwrap_or_default();
            ApiError::bad_request(kcap_api::text::one_line(&format!("{}{hint}", cause.message()), 1000))
        }
    }
}
