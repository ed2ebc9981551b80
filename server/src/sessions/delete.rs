//! Deleting a session for good.

use axum::http::StatusCode;
use kcap_api::{Deleted, SessionId};

use super::SessionRef;
use crate::{
    ApiError, App, Result,
    changes::Write,
    custody::scrub,
    projection::{forks, rebuild},
};

/// An id that is not stored is kept out of the archive only if it is too long to be a mistyped prefix.
const SHORTEST_WHOLE_ID: usize = 24;

/// Deletes a session from the archive, the indexes and the files under them, and never stores it again.
pub async fn delete(app: &App, id: SessionId) -> Result<Deleted> {
    let mut write = Write::begin(app).await?;
    refuse_subagent(&mut write, &id).await?;
    let session = match super::find_in(write.db(), id.as_str()).await {
        Err(error) if error.status == StatusCode::NOT_FOUND && id.key().len() >= SHORTEST_WHOLE_ID => {
            // If it was deleted just before, its bytes may still be there.
            let erased = bury(&mut write, &id).await? || scrub::owed(write.db()).await? == 0;
            write.commit().await?;
            return Ok(Deleted { session_id: id, existed: false, erased, copies: Vec::new() });
        }
        found => found?,
    };
    let relatives = forks::relatives(&mut write, &[session.id]).await?;
    erase(&mut write, &session).await?;
    let sql = "select session_id from sessions where id = any($1) order by key";
    let copies: Vec<SessionId> = sqlx::query_scalar(sql).bind(relatives).fetch_all(write.db()).await?;
    write.commit().await?;
    let erased = scrub::if_quick(app).await?;
    Ok(Deleted { session_id: session.session_id, existed: true, erased, copies })
}

/// Removes a session's rows and leaves its tombstone. Whatever refers to `sessions` goes with it, by cascade.
pub async fn erase(write: &mut Write, session: &SessionRef) -> Result<()> {
    let relatives = rebuild::clear(write, session.id).await?;
    for sql in [
        "delete from blocks where source = any(array(select id from sources where session = $1))",
        "update sessions set origin = null where origin = $1",
        "delete from sessions where id = $1",
    ] {
        sqlx::query(sql).bind(session.id).execute(write.db()).await?;
    }
    scrub::owe(write.db()).await?;
    bury(write, &session.session_id).await?;
    write.session_deleted(session.id, &session.session_id);
    forks::settle(write, &relatives).await
}

/// Some agents give a subagent an id like a session's, but its records are stored under its session's.
async fn refuse_subagent(write: &mut Write, id: &SessionId) -> Result<()> {
    let sql = "select s.session_id from threads t join sessions s on s.id = t.session
               where replace(t.agent_id, '-', '') = $1 and not exists (select from sessions where key = $1)";
    let session: Option<SessionId> = sqlx::query_scalar(sql).bind(id.key()).fetch_optional(write.db()).await?;
    let Some(session) = session else { return Ok(()) };
    Err(ApiError::conflict(format!("{id} is a subagent, so nothing was deleted; delete its session, {session}")))
}

/// Returns whether it had no tombstone yet.
async fn bury(write: &mut Write, id: &SessionId) -> Result<bool> {
    let insert = sqlx::query("insert into tombstones values ($1) on conflict do nothing").bind(id.key());
    Ok(insert.execute(write.db()).await?.rows_affected() > 0)
}
