//! Reading sessions, and the few things that a person changes about one.

mod annotate;
mod bodies;
mod delete;
pub mod events;
mod export;
mod filter;
mod list;
mod markdown;
mod recap;
mod routes;
mod summary;
mod turns;

use std::time::Duration;

pub use annotate::{annotate, set_title};
use axum::http::StatusCode;
pub(crate) use bodies::Shown;
pub use delete::{delete, erase};
pub use events::transcript;
pub use export::export;
pub use filter::Filter;
use kcap_api::{AgentId, SessionId, text::one_line};
pub use list::{by_ids, get, list};
pub use recap::{chain_of, errors, recap, repo_recaps};
pub use routes::SessionPath;
pub(crate) use routes::routes;
use sqlx::PgExecutor;
pub use summary::{subagents, summary};
use tokio::time::{Instant, timeout_at};
pub use turns::{trace, turns};

use crate::{ApiError, App, Result};

/// A stored session.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct SessionRef {
    /// The key of its row, which other tables refer to.
    pub id: i32,
    pub session_id: SessionId,
    /// Absent until the main thread has a record.
    pub main_thread: Option<i32>,
    /// One more than the main thread's last index.
    pub main_events: i32,
}

/// Finds a session by its id, with or without dashes, or by a prefix that only one has.
pub async fn find(app: &App, typed: &str) -> Result<SessionRef> {
    find_in(&app.lookups, typed).await
}

/// Finds the session that an agent says it is in. One that has only just started may not be recorded yet.
pub async fn find_soon(app: &App, id: &SessionId) -> Result<SessionRef> {
    let (mut head, deadline) = (app.head.subscribe(), Instant::now() + Duration::from_secs(2));
    loop {
        match find(app, id.as_str()).await {
            Err(error) if error.status == StatusCode::NOT_FOUND => {}
            found => return found,
        }
        // A deleted session never arrives, and its hook is waiting for this answer.
        let sql = "select exists (select from tombstones where session_key = $1)";
        let is_deleted: bool = sqlx::query_scalar(sql).bind(id.key()).fetch_one(&app.db).await?;
        if is_deleted || timeout_at(deadline, head.changed()).await.is_err() {
            return Err(ApiError::not_found(format!("the session {id} is not being recorded; see `kcap status`")));
        }
    }
}

pub async fn find_in(db: impl PgExecutor<'_>, typed: &str) -> Result<SessionRef> {
    let key = typed.trim().replace('-', "");
    // Ids are ASCII, so every one with this prefix sorts before the prefix with a tilde. Hex is found in either case.
    let sql = "select s.id, s.session_id, t.id as main_thread, coalesce(t.next_event, 0) as main_events
               from (select distinct unnest(array[$1, lower($1)]) collate \"C\" as prefix) p,
               lateral (select id, key, session_id from sessions where key >= p.prefix and key < p.prefix || '~' order by key limit 4) s
               left join threads t on t.session = s.id and t.agent_id is null
               where $1 <> '' order by s.key";
    let mut found: Vec<SessionRef> = sqlx::query_as(sql).bind(&key).fetch_all(db).await?;
    if let Some(exact) = found.iter().position(|session| session.session_id.key() == key) {
        return Ok(found.swap_remove(exact));
    }
    let typed = one_line(typed, 80);
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|session| session.session_id.as_str()).collect();
        return Err(ApiError::conflict(format!(
            "{typed} starts several sessions' ids, such as {}; type more of it",
            ids.join(", ")
        )));
    }
    found.pop().ok_or_else(|| {
        ApiError::not_found(format!("there is no session {typed}; `kcap sessions --all --repo all` lists them"))
    })
}

/// A thread of a stored session.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct ThreadRef {
    pub id: i32,
    pub agent_id: Option<AgentId>,
    pub agent_type: Option<String>,
    pub next_event: i32,
}

/// A session's threads: the main one, then its subagents' in the order they started.
pub async fn threads(app: &App, session: &SessionRef) -> Result<Vec<ThreadRef>> {
    let sql = "select * from threads where session = $1 and next_event > 0 order by agent_id is not null, started_at, agent_id";
    Ok(sqlx::query_as(sql).bind(session.id).fetch_all(&app.db).await?)
}
