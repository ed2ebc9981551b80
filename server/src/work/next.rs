//! One ranked list of what to work on next.

use kcap_api::{
    SessionId, Time, Vendor,
    text::{counted, one_line},
    work::{Dismissal, NextKind, NextQuery, NextWork, Suggestion},
};
use sqlx::QueryBuilder;

use super::stored_line;
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::Filter,
};

#[derive(sqlx::FromRow)]
struct Row {
    kind: NextKind,
    target_key: String,
    title: String,
    evidence: Option<String>,
    open_tasks: Option<i64>,
    blocked_by: Option<String>,
    session_id: SessionId,
    vendor: Vendor,
    project: Option<String>,
    since: Time,
    dismissed_at: Option<Time>,
    reason: Option<String>,
    total: i64,
}

impl From<Row> for Suggestion {
    fn from(row: Row) -> Self {
        let because = match row.kind {
            NextKind::WaitingSession => "it is waiting for an answer".into(),
            NextKind::LooseEnd => "a session left it undone".into(),
            NextKind::Plan => format!("its plan has {}", counted(row.open_tasks.unwrap_or(0), "open task")),
            NextKind::WorkItem => "a session said that it is unfinished".into(),
        };
        Self {
            target_key: row.target_key,
            kind: row.kind,
            title: row.title,
            because,
            evidence: row.evidence,
            blocked_by: row.blocked_by,
            session_id: row.session_id,
            vendor: row.vendor,
            project: row.project,
            since: row.since,
            dismissed_at: row.dismissed_at,
            dismissal_reason: row.reason,
        }
    }
}

/// Waiting sessions come first and blocked work last. Between them the kinds take turns, each with its newest.
pub async fn list(app: &App, query: NextQuery) -> Result<NextWork> {
    // Materialized, or Postgres may work out the whole view again for each session of the repository.
    let mut sql = QueryBuilder::new("with n as materialized (select * from next_work");
    let filter = Filter { repo: query.repo.as_deref(), ..Filter::default() };
    if !filter.is_everything() {
        filter.push(sql.push(" where session = any(array(select id from sessions s where true"));
        sql.push("))");
    }
    // A session that was dismissed comes back when it asks something new.
    sql.push(
        ")
         select n.kind, n.target_key, n.evidence, n.open_tasks, n.since, s.session_id, s.vendor, project_of(s) as project,
                coalesce(n.title, (select title from session_view where id = s.id)) as title,
                blocker.label as blocked_by, d.at as dismissed_at, d.reason, count(*) over () as total
         from n join sessions s on s.id = n.session
         left join dismissals d on d.target_key = n.target_key and (n.kind <> 'waiting_session' or d.at >= n.since)
         left join lateral (
             select i.label from work_blocks b join work_item_view i on i.id = b.blocker where b.blocked = n.item and not i.is_done limit 1
         ) blocker on true
         where (d.at is not null) = ",
    );
    sql.push_bind(query.dismissed);
    sql.push(
        " order by d.at desc, n.kind <> 'waiting_session', blocker.label is not null,
                   row_number() over (partition by n.kind, blocker.label is null order by n.since desc, n.target_key), n.kind
          limit ",
    );
    let rows: Vec<Row> =
        sql.push_bind(query.limit.unwrap_or(5).clamp(1, 200)).build_query_as().fetch_all(&app.db).await?;
    Ok(NextWork { total: rows.first().map_or(0, |row| row.total), items: rows.into_iter().map(Into::into).collect() })
}

/// Commits, and returns what is offered now.
async fn commit(app: &App, mut write: Write, session: Option<i32>, repo: Option<String>) -> Result<NextWork> {
    session.into_iter().for_each(|session| write.session_changed(ChangeKind::Session, session));
    write.commit().await?;
    list(app, NextQuery { repo, ..NextQuery::default() }).await
}

pub(super) async fn dismiss(app: &App, asked: Dismissal) -> Result<NextWork> {
    let reason = asked.reason.map(|reason| stored_line(app, "reason", &reason)).transpose()?;
    let mut write = Write::begin(app).await?;
    let sql = "insert into dismissals select target_key, session, greatest(now(), since), $2 from next_work where target_key = $1
               on conflict (target_key) do update set at = excluded.at, reason = coalesce($2, dismissals.reason) returning session";
    let session = sqlx::query_scalar(sql).bind(asked.target_key.trim()).bind(reason).fetch_optional(write.db()).await?;
    if session.is_none() {
        let key = one_line(&asked.target_key, 80);
        return Err(ApiError::not_found(format!(
            "{key} is not being suggested; `kcap next` shows the key of each row"
        )));
    }
    commit(app, write, session, asked.repo).await
}

pub(super) async fn restore(app: &App, asked: Dismissal) -> Result<NextWork> {
    let mut write = Write::begin(app).await?;
    let sql = "delete from dismissals where target_key = $1 returning session";
    let session = sqlx::query_scalar(sql).bind(asked.target_key.trim()).fetch_optional(write.db()).await?;
    commit(app, write, session, asked.repo).await
}
