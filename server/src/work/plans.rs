//! Giving a session's unfinished plans to the session that continues it.

use crate::{Result, changes::Write};

/// What was read from a transcript changes only with that transcript, so it is copied into a declared plan.
const COPIES: [&str; 3] = [
    "insert into plan_tasks select $1, task_id, session, ordinal, title, status from plan_tasks where plan = $2 and plan <> $1",
    "insert into plan_transitions (plan, task_id, session, at, was, status, note)
     select $1, task_id, session, at, was, status, note from plan_transitions where plan = $2 and plan <> $1 order by id",
    "insert into plan_documents
     select $1, document_key, session, kind, title, path, argues_from, argues_from_key, content_hash, content, version, declared_at
     from plan_documents where plan = (select documents_from from plan_view where id = $2) and plan <> $1",
];

/// Returns the plans' ids. The current plan of `from` becomes that of `to`.
pub(super) async fn hand_on(write: &mut Write, from: i32, to: i32) -> Result<Vec<String>> {
    let sql = "select p.id, p.plan_id, p.read_from is not null, p.tasks_from from plan_sessions w join plan_view p on p.id = w.plan
               where w.session = $1 and not p.is_superseded and coalesce((
                   select bool_or(status not in ('completed', 'skipped')) from plan_tasks where plan = p.tasks_from and ordinal is not null
               ), true)
               order by w.wrote_at";
    let (db, mut handed) = (write.db(), Vec::new());
    let unfinished: Vec<(i32, String, bool, i32)> = sqlx::query_as(sql).bind(from).fetch_all(&mut *db).await?;
    for (id, plan_id, is_from_transcript, tasks_from) in unfinished {
        let (plan, plan_id): (i32, String) = if is_from_transcript {
            let sql = "insert into plans (plan_id, source) values (short_id(), 'mcp') returning id, plan_id";
            sqlx::query_as(sql).fetch_one(&mut *db).await?
        } else {
            (id, plan_id)
        };
        for (sql, origin) in COPIES.into_iter().zip([tasks_from, tasks_from, id]) {
            sqlx::query(sql).bind(plan).bind(origin).execute(&mut *db).await?;
        }
        let sql = "insert into plan_sessions values ($1, $2, now()), ($1, $3, clock_timestamp())
                   on conflict (plan, session) do update set wrote_at = excluded.wrote_at where excluded.session = $3";
        sqlx::query(sql).bind(plan).bind(from).bind(to).execute(&mut *db).await?;
        handed.insert(0, plan_id);
    }
    Ok(handed)
}
