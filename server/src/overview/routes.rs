//! The dashboard's figures over HTTP.

use axum::{
    Json,
    extract::{Query, State},
};
use kcap_api::{
    AgentId,
    overview::{Choices, DiskUse, EditedFile, FileQuery, Heatmap, Outline, Overview, Repository, Revision, ToolRecord},
    status::Scope,
    usage::UsageQuery,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::{
    App, Result, Routes,
    sessions::{SessionPath, SessionRef, events},
    usage,
};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(overview))
        .add(Scope::Agent, routes!(repositories))
        .add(Scope::Agent, routes!(choices))
        .add(Scope::Agent, routes!(edited_files))
        .add(Scope::Agent, routes!(file_history))
        .add(Scope::Agent, routes!(tools))
        .add(Scope::Agent, routes!(heatmap))
        .add(Scope::Agent, routes!(disk_use))
        .add(Scope::Agent, routes!(outline))
}

#[derive(Deserialize, IntoParams)]
struct Zone {
    /// An IANA zone, in which days begin. The server's by default.
    tz: Option<String>,
}

#[derive(Deserialize, IntoParams)]
struct Thread {
    /// A subagent's thread instead of the main one.
    agent_id: Option<AgentId>,
}

/// Says what is open, what failed lately, and what today has cost.
#[utoipa::path(get, path = "/api/overview", params(Zone), responses((status = 200, body = Overview)))]
async fn overview(State(app): State<App>, Query(zone): Query<Zone>) -> Result<Json<Overview>> {
    Ok(Json(super::overview(&app, &usage::zone(zone.tz.as_deref())?).await?))
}

/// Lists repositories with their sessions and spend.
#[utoipa::path(get, path = "/api/overview/repositories", responses((status = 200, body = Vec<Repository>)))]
async fn repositories(State(app): State<App>) -> Result<Json<Vec<Repository>>> {
    Ok(Json(super::repositories(&app).await?))
}

/// Lists the values by which sessions can be filtered.
#[utoipa::path(get, path = "/api/overview/choices", responses((status = 200, body = Choices)))]
async fn choices(State(app): State<App>) -> Result<Json<Choices>> {
    Ok(Json(super::choices(&app).await?))
}

/// Lists the most edited files.
#[utoipa::path(get, path = "/api/overview/files", params(FileQuery), responses((status = 200, body = Vec<EditedFile>)))]
async fn edited_files(State(app): State<App>, Query(query): Query<FileQuery>) -> Result<Json<Vec<EditedFile>>> {
    Ok(Json(super::edited_files(&app, &query).await?))
}

/// Lists one file's edits across sessions.
#[utoipa::path(get, path = "/api/overview/file-history", params(FileQuery), responses((status = 200, body = Vec<Revision>)))]
async fn file_history(State(app): State<App>, Query(query): Query<FileQuery>) -> Result<Json<Vec<Revision>>> {
    Ok(Json(super::file_history(&app, &query).await?))
}

/// Counts each tool's calls and failures.
#[utoipa::path(get, path = "/api/overview/tools", params(UsageQuery), responses((status = 200, body = Vec<ToolRecord>)))]
async fn tools(State(app): State<App>, Query(query): Query<UsageQuery>) -> Result<Json<Vec<ToolRecord>>> {
    Ok(Json(super::tools(&app, &query).await?))
}

/// Counts model calls by day of the week and hour.
#[utoipa::path(get, path = "/api/overview/heatmap", params(UsageQuery), responses((status = 200, body = Heatmap)))]
async fn heatmap(State(app): State<App>, Query(query): Query<UsageQuery>) -> Result<Json<Heatmap>> {
    Ok(Json(super::heatmap(&app, query).await?))
}

/// Says how much disk the archive and its indexes take.
#[utoipa::path(get, path = "/api/overview/disk", responses((status = 200, body = DiskUse)))]
async fn disk_use(State(app): State<App>) -> Result<Json<DiskUse>> {
    Ok(Json(super::disk_use(&app).await?))
}

/// Locates a thread's prompts and failures.
#[utoipa::path(get, path = "/api/sessions/{id}/outline", params(SessionPath, Thread), responses((status = 200, body = Outline)))]
async fn outline(State(app): State<App>, session: SessionRef, Query(query): Query<Thread>) -> Result<Json<Outline>> {
    let (thread, _) = events::thread_of(&app, &session, query.agent_id.as_ref()).await?;
    Ok(Json(super::outline(&app, thread).await?))
}
