//! Memories over HTTP.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use kcap_api::{
    memories::{
        Entry, EntryPage, EntryQuery, Memory, MemoryChange, MemoryHead, MemoryHits, MemoryQuery, NewEntry, NewMemory,
        Rescope, SavedMemory, Settlement, Viewpoint,
    },
    status::Scope,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::find;
use crate::{App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(save))
        .add(Scope::Agent, routes!(index))
        .add(Scope::Agent, routes!(search))
        .add(Scope::Agent, routes!(get, update, archive))
        .add(Scope::Agent, routes!(rescope))
        .add(Scope::Agent, routes!(restore))
        .add(Scope::Owner, routes!(erase))
        .add(Scope::Agent, routes!(entries, append))
        .add(Scope::Agent, routes!(settle))
        .add(Scope::Agent, routes!(reopen))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct MemoryPath {
    /// An id, or a slug as it is seen from `repo` and `machine`.
    memory: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct EntryPath {
    memory: String,
    entry: i32,
}

/// A body, with the place from which its path's slug is meant.
#[derive(Deserialize, ToSchema)]
struct Placed<T> {
    #[serde(flatten)]
    from: Viewpoint,
    #[serde(flatten)]
    body: T,
}

/// Saves a memory, and reports those that seem to say the same.
#[utoipa::path(post, path = "/api/memories", responses((status = 200, body = SavedMemory)))]
async fn save(State(app): State<App>, Json(new): Json<NewMemory>) -> Result<Json<SavedMemory>> {
    Ok(Json(super::save(&app, new).await?))
}

/// Lists memories without their content, the latest changed first.
#[utoipa::path(get, path = "/api/memories/index", params(Viewpoint, MemoryQuery), responses((status = 200, body = Vec<MemoryHead>)))]
async fn index(
    State(app): State<App>,
    Query(from): Query<Viewpoint>,
    Query(query): Query<MemoryQuery>,
) -> Result<Json<Vec<MemoryHead>>> {
    Ok(Json(super::list(&app, &from, &query).await?))
}

/// Searches memories by words and by meaning.
#[utoipa::path(get, path = "/api/memories/search", params(Viewpoint, MemoryQuery), responses((status = 200, body = MemoryHits)))]
async fn search(
    State(app): State<App>,
    Query(from): Query<Viewpoint>,
    Query(query): Query<MemoryQuery>,
) -> Result<Json<MemoryHits>> {
    Ok(Json(super::search(&app, &from, &query).await?))
}

/// Returns a memory; a log with its latest entries.
#[utoipa::path(get, path = "/api/memories/{memory}", params(MemoryPath, Viewpoint), responses((status = 200, body = Memory)))]
async fn get(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Query(from): Query<Viewpoint>,
) -> Result<Json<Memory>> {
    Ok(Json(super::get(&app, &find(&app, &path.memory, &from).await?).await?))
}

/// Changes a memory's description, content or kind.
#[utoipa::path(put, path = "/api/memories/{memory}", params(MemoryPath), responses((status = 200, body = Memory)))]
async fn update(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Json(asked): Json<Placed<MemoryChange>>,
) -> Result<Json<Memory>> {
    Ok(Json(super::update(&app, &find(&app, &path.memory, &asked.from).await?, asked.body).await?))
}

/// Archives a memory.
#[utoipa::path(delete, path = "/api/memories/{memory}", params(MemoryPath, Viewpoint), responses((status = 200, body = Memory)))]
async fn archive(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Query(from): Query<Viewpoint>,
) -> Result<Json<Memory>> {
    Ok(Json(super::archive(&app, &find(&app, &path.memory, &from).await?).await?))
}

/// Moves a memory to one repository, or to all.
#[utoipa::path(post, path = "/api/memories/{memory}/rescope", params(MemoryPath), responses((status = 200, body = Memory)))]
async fn rescope(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Json(asked): Json<Placed<Rescope>>,
) -> Result<Json<Memory>> {
    Ok(Json(super::rescope(&app, &find(&app, &path.memory, &asked.from).await?, asked.body).await?))
}

/// Brings back an archived memory, named by its id.
#[utoipa::path(post, path = "/api/memories/{memory}/restore", params(MemoryPath), responses((status = 200, body = Memory)))]
async fn restore(State(app): State<App>, Path(path): Path<MemoryPath>) -> Result<Json<Memory>> {
    Ok(Json(super::restore(&app, &find(&app, &path.memory, &Viewpoint::default()).await?).await?))
}

/// Deletes a memory for good.
#[utoipa::path(post, path = "/api/memories/{memory}/erase", params(MemoryPath), responses((status = 204)))]
async fn erase(State(app): State<App>, Path(path): Path<MemoryPath>) -> Result<StatusCode> {
    super::erase(&app, &find(&app, &path.memory, &Viewpoint::default()).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lists a log's open or settled entries.
#[utoipa::path(get, path = "/api/memories/{memory}/entries", params(MemoryPath, Viewpoint, EntryQuery), responses((status = 200, body = EntryPage)))]
async fn entries(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Query(from): Query<Viewpoint>,
    Query(query): Query<EntryQuery>,
) -> Result<Json<EntryPage>> {
    Ok(Json(super::entries(&app, &find(&app, &path.memory, &from).await?, query).await?))
}

/// Adds an entry to a log.
#[utoipa::path(post, path = "/api/memories/{memory}/entries", params(MemoryPath), responses((status = 200, body = Entry)))]
async fn append(
    State(app): State<App>,
    Path(path): Path<MemoryPath>,
    Json(asked): Json<Placed<NewEntry>>,
) -> Result<Json<Entry>> {
    Ok(Json(super::append(&app, &find(&app, &path.memory, &asked.from).await?, asked.body).await?))
}

/// Settles an entry.
#[utoipa::path(post, path = "/api/memories/{memory}/entries/{entry}/settle", params(EntryPath), responses((status = 200, body = Entry)))]
async fn settle(
    State(app): State<App>,
    Path(path): Path<EntryPath>,
    Json(asked): Json<Placed<Settlement>>,
) -> Result<Json<Entry>> {
    Ok(Json(super::settle(&app, &find(&app, &path.memory, &asked.from).await?, path.entry, Some(asked.body)).await?))
}

/// Reopens a settled entry.
#[utoipa::path(post, path = "/api/memories/{memory}/entries/{entry}/reopen", params(EntryPath), responses((status = 200, body = Entry)))]
async fn reopen(
    State(app): State<App>,
    Path(path): Path<EntryPath>,
    Json(from): Json<Viewpoint>,
) -> Result<Json<Entry>> {
    Ok(Json(super::settle(&app, &find(&app, &path.memory, &from).await?, path.entry, None).await?))
}
