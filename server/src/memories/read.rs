//! Finding and reading memories.

use kcap_api::{
    SessionId,
    memories::{EntryQuery, EntryState, Form, Memory, MemoryHead, MemoryQuery, Viewpoint},
    text::one_line,
};
use sqlx::AssertSqlSafe;

use crate::{ApiError, App, Result};

/// The columns of a [`MemoryHead`].
pub(super) const HEAD: &str = "memory_id, slug, audience, kind, form, description, repo_hash, repo, machine_tag, open_entries, updated_at, archived_at";

/// A stored memory.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct MemoryRef {
    pub id: i32,
    pub slug: String,
    pub form: Form,
    pub is_archived: bool,
}

/// Finds a memory by its id, or by its slug: that of the caller's repository and machine before a wider one.
pub async fn find(app: &App, id_or_slug: &str, from: &Viewpoint) -> Result<MemoryRef> {
    let sql = "select id, slug, form, archived_at is not null as is_archived from memories
               where memory_id = $1 or id in (select id from memories_from($2, $3) where slug = $1 and archived_at is null)
               order by memory_id = $1 desc, repo_hash is null, machine_tag is null limit 2";
    let typed = id_or_slug.trim().to_lowercase();
    let query = sqlx::query_as(sql).bind(&typed).bind(&from.repo).bind(&from.machine);
    let (found, typed): (Vec<MemoryRef>, _) = (query.fetch_all(&app.db).await?, one_line(&typed, 80));
    if found.len() > 1 && from.repo.as_deref() == Some("all") {
        return Err(ApiError::conflict(format!("several repositories have a memory {typed}; name it by its id")));
    }
    let missing =
        || ApiError::not_found(format!("there is no memory {typed} here; search for it, or name it by its id"));
    found.into_iter().next().ok_or_else(missing)
}

pub async fn get(app: &App, memory: &MemoryRef) -> Result<Memory> {
    #[derive(sqlx::FromRow)]
    struct Row {
        #[sqlx(flatten)]
        head: MemoryHead,
        content: String,
        source_session_id: Option<SessionId>,
    }
    let sql = format!("select {HEAD}, content, source_session_id from memory_view where id = $1");
    let Row { head, content, source_session_id } =
        sqlx::query_as(AssertSqlSafe(sql)).bind(memory.id).fetch_one(&app.db).await?;
    let mut whole =
        Memory { head, content, source_session_id, entries: Vec::new(), open_next: None, settled_next: None };
    if memory.form == Form::Log {
        let latest = |state, limit| EntryQuery { state: Some(state), before: None, limit: Some(limit) };
        let open = super::entries(app, memory, latest(EntryState::Open, 20)).await?;
        let settled = super::entries(app, memory, latest(EntryState::Settled, 5)).await?;
        (whole.open_next, whole.settled_next) = (open.next_before, settled.next_before);
        whole.entries = [open.entries, settled.entries].concat();
    }
    Ok(whole)
}

/// The latest changed first.
pub async fn list(app: &App, from: &Viewpoint, query: &MemoryQuery) -> Result<Vec<MemoryHead>> {
    let sql = format!(
        "select {HEAD} from memories_from($1, $2) where (archived_at is not null) = $3 order by updated_at desc limit $4"
    );
    let rows =
        sqlx::query_as(AssertSqlSafe(sql)).bind(&from.repo).bind(&from.machine).bind(query.archived == Some(true));
    Ok(rows.bind(query.limit.unwrap_or(200).min(10_000) as i64).fetch_all(&app.db).await?)
}

/// The hash and the name of each repository that has a session.
pub async fn repositories(app: &App) -> Result<Vec<(String, String)>> {
    let sql = "select repo_hash, min(project_of(s)) from sessions s where repo_hash is not null group by 1 order by 2";
    Ok(sqlx::query_as(sql).fetch_all(&app.db).await?)
}
