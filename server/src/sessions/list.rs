//! Listing sessions.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::SignedDuration;
use kcap_api::{
    Activity, Repo, Session, SessionId, SessionOrder, SessionPage, SessionQuery, Spend, StateFilter, Status, Time,
    Vendor,
};
use sqlx::{FromRow, Postgres, QueryBuilder, Row as _};

use super::{Filter, SessionRef};
use crate::{ApiError, App, Result};

const STALE_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(FromRow)]
struct Row {
    id: i32,
    session_id: SessionId,
    vendor: Vendor,
    machine: Option<String>,
    title: String,
    activity: Activity,
    started_at: Time,
    last_activity_at: Time,
    repo_hash: Option<String>,
    repo_owner: Option<String>,
    repo_name: Option<String>,
    branch: Option<String>,
    cwd: Option<String>,
    model: Option<String>,
    last_prompt: Option<String>,
    forked_from: Option<SessionId>,
    turn_count: i32,
    event_count: i32,
    tool_count: i32,
    error_count: i32,
    subagent_count: i32,
    #[sqlx(flatten)]
    spend: Spend,
    starred: bool,
    tags: Vec<String>,
}

impl From<Row> for Session {
    fn from(row: Row) -> Self {
        let has_ended = row.activity == Activity::Ended;
        let repo = row.repo_hash.zip(row.repo_owner.zip(row.repo_name));
        Self {
            session_id: row.session_id,
            vendor: row.vendor,
            machine: row.machine,
            title: row.title,
            status: if has_ended { Status::Ended } else { Status::Active },
            activity: row.activity,
            stale: !has_ended && Time::now().0.duration_since(row.last_activity_at.0) > STALE_AFTER,
            started_at: row.started_at,
            last_activity_at: row.last_activity_at,
            ended_at: has_ended.then_some(row.last_activity_at),
            repo: repo.map(|(hash, (owner, name))| Repo { hash, owner, name }),
            branch: row.branch,
            cwd: row.cwd,
            model: row.model,
            last_prompt: row.last_prompt,
            forked_from: row.forked_from,
            turn_count: row.turn_count,
            event_count: row.event_count,
            tool_count: row.tool_count,
            error_count: row.error_count,
            subagent_count: row.subagent_count,
            spend: row.spend,
            starred: row.starred,
            tags: row.tags,
        }
    }
}

async fn rows(app: &App, ids: &[i32]) -> Result<Vec<Row>> {
    let sql =
        "select s.* from unnest($1::integer[]) w (id), lateral (select * from session_view where id = w.id offset 0) s";
    Ok(sqlx::query_as(sql).bind(ids).fetch_all(&app.lookups).await?)
}

/// The sessions with these row ids, without any that has been deleted.
pub async fn by_ids(app: &App, ids: &[i32]) -> Result<HashMap<i32, Session>> {
    Ok(rows(app, ids).await?.into_iter().map(|row| (row.id, row.into())).collect())
}

pub async fn get(app: &App, session: &SessionRef) -> Result<Session> {
    let row = rows(app, &[session.id]).await?.pop();
    Ok(row.ok_or_else(|| ApiError::not_found(format!("the session {} has been deleted", session.session_id)))?.into())
}

pub async fn list(app: &App, asked: SessionQuery) -> Result<SessionPage> {
    let query = match &asked.cursor {
        Some(cursor) => {
            let carried =
                BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|form| serde_urlencoded::from_bytes(&form).ok());
            let carried: SessionQuery =
                carried.ok_or_else(|| ApiError::bad_request("that cursor is not from a list of sessions"))?;
            SessionQuery { limit: asked.limit.or(carried.limit), ..carried }
        }
        None => asked,
    };
    let (limit, offset) =
        (query.limit.unwrap_or(20).clamp(0, 10_000), query.offset.unwrap_or(0).clamp(0, i32::MAX.into()));
    let mut conditions = QueryBuilder::new("");
    push_conditions(&mut conditions, &query);
    let is_plain = conditions.sql().as_str().is_empty() && order(&query) == order(&SessionQuery::default());
    let latest = if is_plain { latest(app, offset, limit).await? } else { None };
    let (total, rows) = match latest {
        Some(page) => page,
        None => chosen(app, &query, offset, limit).await?,
    };
    let items = rows.into_iter().map(Session::from).collect();

    let next = SessionQuery { offset: Some(offset + limit), cursor: None, ..query };
    let has_more = limit > 0 && offset + limit < total;
    let form = has_more.then(|| serde_urlencoded::to_string(&next)).transpose().map_err(ApiError::internal)?;
    let next_cursor = form.map(|form| BASE64_URL_SAFE_NO_PAD.encode(form));
    Ok(SessionPage { items, total, limit, offset, since: next.since, until: next.until, next_cursor })
}

/// How many sessions there are, and a page of them in the usual order, unless that is empty. It reads no further.
async fn latest(app: &App, offset: i64, limit: i64) -> Result<Option<(i64, Vec<Row>)>> {
    let sql = "select s.*, (select count(*) from sessions where listed) as total from unnest(array(
                   (select id from (select * from session_view where listed and active offset 0) s order by last_activity_at desc, id desc)
                   union all
                   (select id from session_view where listed and active is not true order by last_activity_at desc, id desc)
                   offset $1 limit $2)) w (id), lateral (select * from session_view where id = w.id offset 0) s";
    let rows = sqlx::query(sql).bind(offset).bind(limit).fetch_all(&app.lookups).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    Ok(Some((first.try_get("total")?, rows.iter().map(Row::from_row).collect::<Result<_, _>>()?)))
}

/// How many sessions a query picks out, and a page of them.
async fn chosen(app: &App, query: &SessionQuery, offset: i64, limit: i64) -> Result<(i64, Vec<Row>)> {
    // Choosing ids first keeps the sort narrow, and lets the planner skip the joins that it does not need.
    let mut sql = QueryBuilder::new("select count(*), coalesce((array_agg(s.id order by ");
    sql.push(order(query)).push("))[").push_bind(offset as i32 + i32::from(offset < i32::MAX.into())).push(":");
    sql.push_bind((offset + limit).min(i32::MAX.into()) as i32).push("], '{}') from session_view s where s.listed");
    push_conditions(&mut sql, query);
    let (total, ids): (_, Vec<i32>) = sql.build_query_as().fetch_one(&app.db).await?;
    Ok((total, rows(app, &ids).await?))
}

fn order(query: &SessionQuery) -> String {
    let by_default = if query.since.or(query.until).is_some() { SessionOrder::Started } else { SessionOrder::Activity };
    let (down, up) = if query.reverse == Some(true) { ("asc", "desc") } else { ("desc", "asc") };
    let first = match query.sort.unwrap_or(by_default) {
        SessionOrder::Activity => format!("s.active {down}, s.last_activity_at {down}"),
        SessionOrder::Started => format!("s.started_at {down}"),
        SessionOrder::Cost => format!("coalesce(s.cost_usd, -1) {down}"),
        SessionOrder::Turns => format!("s.turn_count {down}"),
        SessionOrder::Errors => format!("s.error_count {down}"),
        SessionOrder::Title => format!("lower(s.title) {up}"),
    };
    format!("{first}, s.id {down}")
}

fn push_conditions(sql: &mut QueryBuilder<Postgres>, query: &SessionQuery) {
    Filter {
        repo: query.repo.as_deref(),
        vendor: query.vendor.as_ref(),
        branch: query.branch.as_deref(),
        model: query.model.as_deref(),
        edited: query.touching_path.as_deref(),
        touched: None,
        since: query.since,
        until: query.until,
    }
    .push(sql);
    match query.state.unwrap_or(StateFilter::All) {
        StateFilter::All => sql.push(""),
        StateFilter::Active => sql.push(" and s.active"),
        StateFilter::Ended => sql.push(" and not s.active"),
        activity => sql.push(" and s.activity = ").push_bind(activity),
    };
    if let Some(title) = &query.title {
        sql.push(" and strpos(lower(s.title), lower(").push_bind(title).push(")) > 0");
    }
    if let Some(tag) = query.tag.as_ref().filter(|tag| !tag.is_empty()) {
        sql.push(" and ").push_bind(tag.to_lowercase()).push(" = any(s.tags)");
    }
    if let Some(starred) = query.starred {
        sql.push(" and s.starred = ").push_bind(starred);
    }
}
