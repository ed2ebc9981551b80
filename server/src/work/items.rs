//! Work items, and the sessions that are attached to them.

use kcap_api::{
    SessionId, Spend,
    text::one_line,
    work::{Attachment, Incomplete, ItemDeclaration, LinkSource, Openness, Topology, WorkItem, WorkPage, WorkQuery},
};
use sqlx::{AssertSqlSafe, PgConnection, PgExecutor, QueryBuilder};

use super::{keys::Key, loose_ends, stored_line};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::{self, Filter, SessionRef},
};

/// A `Spend`, summed over rows `p` of `session_spend`.
const SPEND: &str = "
    coalesce(sum(p.input_tokens), 0)::bigint as input_tokens, coalesce(sum(p.output_tokens), 0)::bigint as output_tokens,
    coalesce(sum(p.cache_read_tokens), 0)::bigint as cache_read_tokens, coalesce(sum(p.calls), 0)::bigint as calls,
    coalesce(sum(p.cache_write_tokens), 0)::bigint as cache_write_tokens, coalesce(sum(p.unpriced_calls), 0)::bigint as unpriced_calls,
    (sum(p.cost) filter (where p.calls > p.unpriced_calls))::bigint as cost_usd";

/// Rows `i` with the columns of a `WorkItem`.
fn items() -> String {
    format!(
        "(select i.*, totals.* from work_item_view i, lateral (
              select count(*) as session_count, max(s.last_activity_at) as last_activity_at, {SPEND}
              from work_links l join sessions s on s.id = l.session left join session_spend p on p.session = s.id
              where l.item = i.id and not l.is_detached
          ) totals) i"
    )
}

/// The items whose ids `chosen` selects, given `$1`.
pub(super) async fn chosen(db: impl PgExecutor<'_>, chosen: &'static str, by: i32) -> Result<Vec<WorkItem>> {
    let sql = format!("select * from {} where id = any(array({chosen})) order by id", items());
    Ok(sqlx::query_as(AssertSqlSafe(sql)).bind(by).fetch_all(db).await?)
}

async fn get(db: impl PgExecutor<'_>, item: i32) -> Result<WorkItem> {
    chosen(db, "select $1", item).await?.pop().ok_or_else(|| ApiError::not_found("the work item has been deleted"))
}

/// Finds an item by its id, the id of one that was merged into it, or one of its keys.
pub(super) async fn find(db: impl PgExecutor<'_>, typed: &str) -> Result<i32> {
    let sql = "select id from work_items where work_item_id = $1
               union all select item from work_keys where key in (upper($1), lower($1))
               union all select id from work_items where $1 = any(former_ids) limit 1";
    let found = sqlx::query_scalar(sql).bind(typed.trim()).fetch_optional(db).await?;
    found.ok_or_else(|| {
        ApiError::not_found(format!("there is no work item {}; `kcap next items` lists them", one_line(typed, 60)))
    })
}

async fn create(db: &mut PgConnection) -> Result<i32> {
    Ok(sqlx::query_scalar("insert into work_items default values returning id").fetch_one(db).await?)
}

pub(super) async fn with_key(db: impl PgExecutor<'_>, key: &Key) -> Result<Option<i32>> {
    Ok(sqlx::query_scalar("select item from work_keys where key = $1").bind(key.name()).fetch_optional(db).await?)
}

/// The item that has this key. A new key is given to `item`, or else to a new one.
pub(super) async fn keyed(db: &mut PgConnection, key: &Key, item: Option<i32>) -> Result<i32> {
    if let Some(known) = with_key(&mut *db, key).await? {
        return Ok(known);
    }
    let item = match item {
        Some(item) => item,
        None => create(db).await?,
    };
    let (repo_hash, number) = match key {
        Key::Pull(repo, number) => (Some(&repo.hash), Some(number)),
        _ => (None, None),
    };
    let insert = sqlx::query("insert into work_keys values ($1, $2, $3, $4)").bind(key.name()).bind(item);
    insert.bind(repo_hash).bind(number).execute(db).await?;
    Ok(item)
}

/// Only a declaration undoes a detachment.
pub(super) async fn attach(
    write: &mut Write,
    item: i32,
    session: i32,
    source: LinkSource,
    title: Option<&str>,
) -> Result<()> {
    let sql =
        "insert into work_links as l (item, session, source, title) select $1, id, $3, $4 from sessions where id = $2
               on conflict (item, session) do update set
                   title = coalesce(l.title, $4), is_detached = l.is_detached and $3 <> 'declared',
                   source = case when $3 = 'declared' then $3 else l.source end,
                   at = case when $3 = 'declared' then excluded.at else l.at end";
    sqlx::query(sql).bind(item).bind(session).bind(source).bind(title).execute(write.db()).await?;
    write.session_changed(ChangeKind::Session, session);
    Ok(())
}

/// Commits, and refreshes the pages of the item's sessions.
pub(super) async fn commit(mut write: Write, item: i32) -> Result<WorkItem> {
    let sql = "select session from work_links where item = $1";
    for session in sqlx::query_scalar(sql).bind(item).fetch_all(write.db()).await? {
        write.session_changed(ChangeKind::Session, session);
    }
    let changed = get(write.db(), item).await?;
    write.commit().await?;
    Ok(changed)
}

/// Attaches a session, and the sessions that it continues, to an item.
pub(super) async fn declare(app: &App, asked: ItemDeclaration) -> Result<WorkItem> {
    let session = sessions::find_soon(app, &asked.session_id).await?;
    let repo = sessions::get(app, &session).await?.repo;
    let title = asked
        .new_title
        .map(|title| stored_line(app, "new_title", &title))
        .transpose()?
        .filter(|title| !title.is_empty());
    let keys: Vec<_> = asked.issue_key.into_iter().chain(asked.pr_number.map(|number| format!("!{number}"))).collect();
    let mut write = Write::begin(app).await?;
    let item = match (keys.as_slice(), asked.work_item_id, &title) {
        ([key], None, None) => keyed(write.db(), &Key::parse(&app.redactor().text(key), repo.as_ref())?, None).await?,
        ([], Some(id), None) => find(write.db(), &id).await?,
        ([], None, Some(title)) => {
            // A call that is repeated must not make a second item.
            let sql = "select item from work_links where session = $1 and title = $2";
            match sqlx::query_scalar(sql).bind(session.id).bind(title).fetch_optional(write.db()).await? {
                Some(item) => item,
                None => create(write.db()).await?,
            }
        }
        _ => {
            return Err(ApiError::bad_request(
                "pass exactly one of `issue_key`, `pr_number`, `work_item_id` and `new_title`",
            ));
        }
    };
    attach(&mut write, item, session.id, LinkSource::Declared, title.as_deref()).await?;
    let sql =
        "with recursive chain (id) as (select $1 union select previous from chain join continuations on session = id)
               select id from chain where id <> $1";
    for earlier in sqlx::query_scalar(sql).bind(session.id).fetch_all(write.db()).await? {
        attach(&mut write, item, earlier, LinkSource::Continued, None).await?;
    }
    commit(write, item).await
}

/// Begins a change to a session's link to an item.
async fn open_link(app: &App, item: &str, session: &SessionId) -> Result<(Write, i32, i32)> {
    let session = sessions::find_soon(app, session).await?;
    let mut write = Write::begin(app).await?;
    let item = find(write.db(), item).await?;
    Ok((write, item, session.id))
}

pub(super) async fn detach(app: &App, item: &str, session: &SessionId) -> Result<WorkItem> {
    let (mut write, item, session) = open_link(app, item, session).await?;
    let sql = "insert into work_links (item, session, source, is_detached) values ($1, $2, 'declared', true)
               on conflict (item, session) do update set is_detached = true";
    sqlx::query(sql).bind(item).bind(session).execute(write.db()).await?;
    commit(write, item).await
}

pub(super) async fn declare_incomplete(app: &App, item: &str, asked: Incomplete) -> Result<WorkItem> {
    let reason = stored_line(app, "reason", &asked.reason.unwrap_or_default())?;
    let (mut write, item, session) = open_link(app, item, &asked.session_id).await?;
    let sql = "with link as (
                   update work_links set unfinished = $3 where item = $1 and session = $2 and not is_detached returning item
               )
               update work_items set reopened_at = now() where id in (select item from link)";
    if sqlx::query(sql).bind(item).bind(session).bind(reason).execute(write.db()).await?.rows_affected() == 0 {
        return Err(ApiError::conflict("this session is not attached to that work item; call declare_work_item first"));
    }
    commit(write, item).await
}

pub(super) async fn set_done(app: &App, item: &str, is_done: bool) -> Result<WorkItem> {
    let mut write = Write::begin(app).await?;
    let item = find(write.db(), item).await?;
    let sql = "update work_items set done_at = case when $2 then now() end, reopened_at = case when $2 then reopened_at else now() end
               where id = $1";
    sqlx::query(sql).bind(item).bind(is_done).execute(write.db()).await?;
    commit(write, item).await
}

/// A session's items, its primary one first.
pub async fn of_session(app: &App, session: &SessionRef) -> Result<Vec<Attachment>> {
    let sql = format!(
        "select i.*, l.source, row_number() over (order by case when l.source = 'declared' then l.at end desc nulls last, l.at) = 1 as is_primary
         from work_links l join {} on i.id = l.item where l.session = $1 and not l.is_detached order by is_primary desc, l.at",
        items()
    );
    Ok(sqlx::query_as(AssertSqlSafe(sql)).bind(session.id).fetch_all(&app.db).await?)
}

pub async fn list(app: &App, query: WorkQuery) -> Result<WorkPage<WorkItem>> {
    let mut sql = QueryBuilder::new(format!(
        "select * from {} where id in (select l.item from work_links l join sessions s on s.id = l.session where not l.is_detached",
        items()
    ));
    Filter { repo: query.repo.as_deref(), ..Filter::default() }.push(&mut sql);
    if let Some(session) = &query.session_id {
        sql.push(" and s.id = ").push_bind(sessions::find(app, session.as_str()).await?.id);
    }
    sql.push(match query.status {
        None | Some(Openness::Open) => ") and not is_done",
        Some(Openness::Closed) => ") and is_done",
        Some(Openness::All) => ")",
    });
    super::page(app, sql.push(" order by last_activity_at desc nulls last, id desc"), &query).await
}

pub async fn topology(app: &App, item: &str) -> Result<Topology> {
    let db = &app.db;
    let item = find(db, item).await?;
    let sql = "select session from work_links where item = $1 and not is_detached";
    let attached: Vec<i32> = sqlx::query_scalar(sql).bind(item).fetch_all(db).await?;
    let mut sessions: Vec<_> = sessions::by_ids(app, &attached).await?.into_values().collect();
    sessions.sort_by_key(|session| std::cmp::Reverse(session.last_activity_at));
    let sql = format!(
        "with recursive tree (id) as (select $1 union select i.id from tree t join work_items i on i.parent = t.id)
         select {SPEND} from session_spend p
         where p.session in (select session from work_links where item in (select id from tree) and not is_detached)"
    );
    let spend_with_parts: Spend = sqlx::query_as(AssertSqlSafe(sql)).bind(item).fetch_one(db).await?;
    Ok(Topology {
        item: get(db, item).await?,
        parent: chosen(db, "select parent from work_items where id = $1", item).await?.pop(),
        parts: chosen(db, "select id from work_items where parent = $1", item).await?,
        blocks: chosen(db, "select blocked from work_blocks where blocker = $1", item).await?,
        blocked_by: chosen(db, "select blocker from work_blocks where blocked = $1", item).await?,
        sessions,
        spend_with_parts,
        loose_ends: loose_ends::chosen(db, "e.item = $1 and e.closed_at is null", item).await?,
    })
}
