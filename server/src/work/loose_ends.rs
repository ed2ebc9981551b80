//! Loose ends: single pieces of work that a session left undone, which one session at a time may claim.

use kcap_api::{
    SessionId,
    text::one_line,
    work::{LooseEnd, LooseEndChange, LooseEndDeclaration, LooseEndStep, Openness, WorkPage, WorkQuery},
};
use sqlx::{AssertSqlSafe, PgExecutor, QueryBuilder};

use super::{items, keys::Key, stored_line};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::{self, Filter, SessionRef},
};

const SELECT: &str = "select e.*, s.session_id, (select work_item_id from work_items where id = e.item)
                      from loose_end_view e join sessions s on s.id = e.session where ";

/// What models write when nothing is left.
const NOTHING: &[&str] =
    &["", "none", "n/a", "na", "nothing", "nothing left", "no loose ends", "null", "done", "all done"];

/// Those of which `condition` holds, given `$1`.
pub(super) async fn chosen(db: impl PgExecutor<'_>, condition: &'static str, by: i32) -> Result<Vec<LooseEnd>> {
    let sql = format!("{SELECT} {condition} order by e.declared_at desc");
    Ok(sqlx::query_as(AssertSqlSafe(sql)).bind(by).fetch_all(db).await?)
}

pub async fn list(app: &App, query: WorkQuery) -> Result<WorkPage<LooseEnd>> {
    let mut sql = QueryBuilder::new(SELECT);
    sql.push(match query.status {
        None | Some(Openness::Open) => "e.closed_at is null",
        Some(Openness::Closed) => "e.closed_at is not null",
        Some(Openness::All) => "true",
    });
    Filter { repo: query.repo.as_deref(), ..Filter::default() }.push(&mut sql);
    if let Some(session) = &query.session_id {
        sql.push(" and e.id in (select loose_end from loose_end_sightings where session = ");
        sql.push_bind(sessions::find(app, session.as_str()).await?.id).push(")");
    }
    if let Some(session) = &query.claimed_session_id {
        sql.push(" and e.holder = ").push_bind(sessions::find(app, session.as_str()).await?.id);
    }
    super::page(app, sql.push(" order by coalesce(e.closed_at, e.declared_at) desc, e.id"), &query).await
}

async fn commit(mut write: Write, end: i32, actor: Option<i32>) -> Result<LooseEnd> {
    let sql = "select session from loose_end_sightings where loose_end = $1";
    for session in sqlx::query_scalar(sql).bind(end).fetch_all(write.db()).await?.into_iter().chain(actor) {
        write.session_changed(ChangeKind::Session, session);
    }
    let changed = chosen(write.db(), "e.id = $1", end).await?.pop();
    write.commit().await?;
    changed.ok_or_else(|| ApiError::not_found("the loose end has been deleted"))
}

/// The work item to file a loose end under.
async fn item_for(
    app: &App,
    asked: &LooseEndDeclaration,
    session: &SessionRef,
    subject: Option<&Key>,
) -> Result<Option<i32>> {
    let named = match (&asked.work_item_id, asked.standalone, subject) {
        (Some(_), true, _) => return Err(ApiError::bad_request("pass `work_item_id` or `standalone`, not both")),
        (None, true, _) => None,
        (None, false, Some(subject)) => return items::with_key(&app.db, subject).await,
        (Some(id), false, _) => Some(id.clone()),
        (None, false, None) => {
            items::of_session(app, session).await?.into_iter().next().map(|first| first.item.work_item_id)
        }
    };
    match named {
        Some(id) => items::find(&app.db, &id).await.map(Some),
        None => Ok(None),
    }
}

/// The same words in the same repository are the same loose end. If another session sees a closed one, it is open again.
pub(super) async fn declare(app: &App, asked: LooseEndDeclaration) -> Result<LooseEnd> {
    let text = stored_line(app, "text", &asked.text)?;
    if NOTHING.contains(&text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str()) {
        return Err(ApiError::bad_request(
            "`text` must name one piece of unfinished work; if there is none, declare nothing",
        ));
    }
    let session = sessions::find_soon(app, &asked.session_id).await?;
    let repo = sessions::get(app, &session).await?.repo;
    let subject =
        asked.subject.as_ref().map(|subject| Key::parse(&app.redactor().text(subject), repo.as_ref())).transpose()?;
    let item = item_for(app, &asked, &session, subject.as_ref()).await?;
    let mut write = Write::begin(app).await?;
    let sql = "
        with known as (
            select e.id from loose_ends e join loose_end_sightings g on g.loose_end = e.id join sessions s on s.id = g.session
            where lower(rtrim(e.text, '.')) = lower(rtrim($2, '.')) and coalesce(e.subject = $3, true)
              and (s.id = $1 or coalesce(s.repo_hash, s.cwd) = (select coalesce(repo_hash, cwd) from sessions where id = $1))
            limit 1
        ), new as (
            insert into loose_ends (text, subject, item) select $2, $3, $4 where not exists (select from known) returning id
        ), sighted as (
            insert into loose_end_sightings (loose_end, session) select id, $1 from (table known union table new) e
            on conflict do nothing returning loose_end
        ), reopened as (
            update loose_ends set closed_at = null, subject = coalesce(subject, $3), item = coalesce(item, $4) where id in (table sighted)
        )
        table known union table new";
    let query =
        sqlx::query_scalar(sql).bind(session.id).bind(text).bind(subject.map(|subject| subject.name())).bind(item);
    let end = query.fetch_one(write.db()).await?;
    commit(write, end, None).await
}

#[derive(sqlx::FromRow)]
struct Standing {
    id: i32,
    is_closed: bool,
    holder: Option<i32>,
    claimed_by: Option<SessionId>,
    claim_id: Option<String>,
}

async fn find(write: &mut Write, asked: &LooseEndChange) -> Result<Standing> {
    let sql = "select *, closed_at is not null as is_closed from loose_end_view where coalesce(loose_end_id = $1, claim_id = $2)";
    let id = asked.loose_end_id.as_deref().map(|id| id.trim().trim_start_matches("loose_end:"));
    let found = sqlx::query_as(sql).bind(id).bind(&asked.claim_id).fetch_optional(write.db()).await?;
    found.ok_or_else(|| match (id, &asked.claim_id) {
        (Some(id), _) => {
            ApiError::not_found(format!("there is no loose end {}; list_loose_ends lists them", one_line(id, 60)))
        }
        (None, Some(_)) => ApiError::conflict("that claim is over; list_loose_ends shows the current ones"),
        (None, None) => ApiError::bad_request("pass a `loose_end_id` or a `claim_id`"),
    })
}

/// Writers take turns, so two claims cannot both find a loose end free.
pub(super) async fn change(app: &App, step: LooseEndStep, asked: LooseEndChange, by_owner: bool) -> Result<LooseEnd> {
    let actor = match &asked.session_id {
        Some(id) => Some(sessions::find_soon(app, id).await?.id),
        None if step == LooseEndStep::Claim => return Err(ApiError::bad_request("a claim needs a `session_id`")),
        None => None,
    };
    let mut write = Write::begin(app).await?;
    let end = find(&mut write, &asked).await?;
    let is_holder = actor == end.holder && (asked.claim_id.is_none() || asked.claim_id == end.claim_id);
    let overrules = by_owner && actor.is_none();
    if let Some(holder) = end.claimed_by.filter(|_| step != LooseEndStep::Reopen && !is_holder && !overrules) {
        return Err(ApiError::conflict(format!(
            "the session {holder} holds the current claim on this loose end; if it is gone, continue it, or release the claim in the dashboard"
        )));
    }
    let changes = match step {
        LooseEndStep::Claim if end.is_closed => {
            return Err(ApiError::conflict("this loose end is closed; reopen it first"));
        }
        LooseEndStep::Claim if is_holder => "claimed_at = now()",
        LooseEndStep::Claim => "claimed_by = $2, claim_id = short_id(), claimed_at = now()",
        LooseEndStep::Release => "claimed_by = null",
        LooseEndStep::Close => "claimed_by = null, closed_at = coalesce(closed_at, now())",
        LooseEndStep::Reopen => "closed_at = null",
    };
    let sql = format!("update loose_ends set {changes} where id = $1");
    sqlx::query(AssertSqlSafe(sql)).bind(end.id).bind(actor).execute(write.db()).await?;
    commit(write, end.id, actor.or(end.holder)).await
}
