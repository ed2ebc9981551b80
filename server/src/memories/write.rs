//! Saving, changing, moving and retiring memories.

use kcap_api::memories::{Audience, Form, Memory, MemoryChange, NewMemory, Rescope, SavedMemory};

use super::{
    MemoryRef,
    limits::{self, LONGEST_LINE},
    search,
};
use crate::{ApiError, App, Result, changes::Write, custody::scrub, sessions};

fn content(app: &App, form: Form, text: &str) -> Result<String> {
    match form {
        Form::Note if text.trim().is_empty() => Err(ApiError::bad_request("a memory needs some `content`")),
        Form::Note => limits::block(app, "content", text, 64),
        Form::Log => limits::block(app, "header", text, 8),
    }
}

fn or_taken(error: sqlx::Error, slug: &str) -> ApiError {
    if error.as_database_error().is_some_and(|cause| cause.is_unique_violation()) {
        return ApiError::conflict(format!(
            "there is a memory {slug} there already; update it, or choose another slug"
        ));
    }
    error.into()
}

pub async fn save(app: &App, new: NewMemory) -> Result<SavedMemory> {
    limits::no_project(new.project.as_deref())?;
    let (slug, form) = (limits::slug(app, &new.slug)?, new.form.unwrap_or(Form::Note));
    let session = sessions::find(app, new.source_session_id.as_deref().unwrap_or_default()).await.ok();
    let sql = "insert into memories (slug, repo_hash, machine_tag, audience, kind, form, description, content, session)
               values ($1, $2, $3, $4, $5, $6, $7, $8, $9) returning id, slug, form, false as is_archived";
    let query = sqlx::query_as(sql)
        .bind(&slug)
        .bind(new.repo_hash.as_deref().map(limits::repo_hash).transpose()?)
        .bind(new.machine_tag.map(|tag| limits::line(app, "machine_tag", &tag, 200)).transpose()?)
        .bind(new.audience.unwrap_or(Audience::User))
        .bind(new.kind)
        .bind(form)
        .bind(limits::line(app, "description", &new.description, LONGEST_LINE)?)
        .bind(content(app, form, &new.content)?)
        .bind(session.map(|session| session.id));
    let saved: MemoryRef = query.fetch_one(&app.db).await.map_err(|error| or_taken(error, &slug))?;
    let near_duplicates = search::near_duplicates(app, &saved).await?;
    Ok(SavedMemory { memory: super::get(app, &saved).await?, near_duplicates })
}

pub(super) fn require_live(memory: &MemoryRef) -> Result<()> {
    if memory.is_archived {
        return Err(ApiError::conflict(format!("{} is archived; restore it first, or save a new memory", memory.slug)));
    }
    Ok(())
}

pub async fn update(app: &App, memory: &MemoryRef, change: MemoryChange) -> Result<Memory> {
    require_live(memory)?;
    let text = match (memory.form, change.content, change.header) {
        (Form::Log, Some(_), _) => {
            return Err(ApiError::bad_request("this is a log: pass `header`, or add to it with append_memory_entry"));
        }
        (Form::Note, _, Some(_)) => return Err(ApiError::bad_request("only a log has a `header`; pass `content`")),
        (_, content, header) => content.or(header),
    };
    if text.is_none() && change.description.is_none() && change.kind.is_none() {
        return Err(ApiError::bad_request("pass a new `description`, `content` or `kind`"));
    }
    let sql = "update memories set description = coalesce($2, description), content = coalesce($3, content),
                   kind = coalesce($4, kind), updated_at = now(), vector_model = null, vector = null where id = $1";
    let description =
        change.description.map(|text| limits::line(app, "description", &text, LONGEST_LINE)).transpose()?;
    let text = text.map(|text| content(app, memory.form, &text)).transpose()?;
    sqlx::query(sql).bind(memory.id).bind(description).bind(text).bind(change.kind).execute(&app.db).await?;
    super::get(app, memory).await
}

pub async fn rescope(app: &App, memory: &MemoryRef, to: Rescope) -> Result<Memory> {
    require_live(memory)?;
    limits::no_project(to.project.as_deref())?;
    let (repo_hash, is_global) = (to.repo_hash.as_deref().map(limits::repo_hash).transpose()?, to.global == Some(true));
    if repo_hash.is_some() && is_global || repo_hash.is_none() && !is_global && to.audience.is_none() {
        return Err(ApiError::bad_request("pass either `repo_hash` or `global: true`"));
    }
    let sql = "update memories set repo_hash = case when not $2 then coalesce($3, repo_hash) end,
                   audience = coalesce($4, audience), updated_at = now() where id = $1";
    let query = sqlx::query(sql).bind(memory.id).bind(is_global).bind(repo_hash).bind(to.audience);
    query.execute(&app.db).await.map_err(|error| or_taken(error, &memory.slug))?;
    super::get(app, memory).await
}

/// Takes it out of the index and of searches, and frees its slug.
pub async fn archive(app: &App, memory: &MemoryRef) -> Result<Memory> {
    let sql = "update memories set archived_at = coalesce(archived_at, now()) where id = $1";
    sqlx::query(sql).bind(memory.id).execute(&app.db).await?;
    super::get(app, memory).await
}

pub async fn restore(app: &App, memory: &MemoryRef) -> Result<Memory> {
    let query = sqlx::query("update memories set archived_at = null where id = $1").bind(memory.id);
    query.execute(&app.db).await.map_err(|error| or_taken(error, &memory.slug))?;
    super::get(app, memory).await
}

/// Deletes it for good. Its bytes leave the disk soon after.
pub async fn erase(app: &App, memory: &MemoryRef) -> Result<()> {
    let mut write = Write::begin(app).await?;
    sqlx::query("delete from memories where id = $1").bind(memory.id).execute(write.db()).await?;
    scrub::owe(write.db()).await?;
    write.commit().await
}
