//! Sessions over HTTP.

use axum::{
    Json,
    body::Body,
    extract::{FromRequestParts, Path, Query, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use kcap_api::{
    Annotation, Deleted, ExportFormat, RecapEntry, RepoRecap, Session, SessionId, SessionPage, SessionQuery, SetTitle,
    Summary, TitleSet, ToolError, Transcript, TranscriptQuery, Turn, TurnTrace, status::Scope,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::SessionRef;
use crate::{ApiError, App, Result, Routes, http::quick_json};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(list))
        .add(Scope::Agent, routes!(list_in_repo))
        .add(Scope::Agent, routes!(repo_recaps))
        .add(Scope::Agent, routes!(get))
        .add(Scope::Agent, routes!(summary))
        .add(Scope::Agent, routes!(transcript))
        .add(Scope::Agent, routes!(turns))
        .add(Scope::Agent, routes!(turn))
        .add(Scope::Agent, routes!(recap))
        .add(Scope::Agent, routes!(errors))
        .add(Scope::Agent, routes!(export))
        .add(Scope::Agent, routes!(set_title))
        .add(Scope::Agent, routes!(annotate))
        .add(Scope::Owner, routes!(delete))
}

/// The `{id}` of a route under `/api/sessions`. Name it in a route's `params` to document it.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct SessionPath {
    /// A session's id, with or without dashes, or a prefix that only one has.
    id: String,
}

/// A handler that takes a `SessionRef` gets the session that the path's `{id}` names.
impl FromRequestParts<App> for SessionRef {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::<SessionPath>::from_request_parts(parts, app).await;
        super::find(app, &path.map_err(|refusal| ApiError::bad_request(refusal.body_text()))?.id).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct TurnPath {
    /// Counts from 0.
    turn: i32,
}

#[derive(Deserialize, IntoParams)]
struct Chain {
    /// Also covers the sessions that this one was forked from.
    chain: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
struct Limit {
    limit: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
struct Format {
    /// `md` by default.
    format: Option<ExportFormat>,
    /// With `raw`, also spilled results, titles, hook events and git facts.
    side_files: Option<bool>,
}

/// Lists sessions.
#[utoipa::path(get, path = "/api/sessions/listing", params(SessionQuery), responses((status = 200, body = SessionPage)))]
async fn list(State(app): State<App>, Query(query): Query<SessionQuery>) -> Result<Response> {
    quick_json(&super::list(&app, query).await?)
}

/// Lists one repository's sessions.
#[utoipa::path(get, path = "/api/repositories/{repo}/sessions", params(("repo" = String, Path), SessionQuery), responses((status = 200, body = SessionPage)))]
async fn list_in_repo(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<SessionQuery>,
) -> Result<Json<SessionPage>> {
    Ok(Json(super::list(&app, SessionQuery { repo: Some(repo), ..query }).await?))
}

/// Summarises a repository's latest sessions.
#[utoipa::path(get, path = "/api/repositories/{repo}/recaps", params(("repo" = String, Path), Limit), responses((status = 200, body = Vec<RepoRecap>)))]
async fn repo_recaps(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(page): Query<Limit>,
) -> Result<Json<Vec<RepoRecap>>> {
    Ok(Json(super::repo_recaps(&app, repo, page.limit).await?))
}

/// Returns a session as a list shows it.
#[utoipa::path(get, path = "/api/sessions/{id}", params(SessionPath), responses((status = 200, body = Session)))]
async fn get(State(app): State<App>, session: SessionRef) -> Result<Json<Session>> {
    Ok(Json(super::get(&app, &session).await?))
}

/// Returns a session with its first prompt, last reply, changed files and subagents.
#[utoipa::path(get, path = "/api/sessions/{id}/summary", params(SessionPath), responses((status = 200, body = Summary)))]
async fn summary(State(app): State<App>, session: SessionRef) -> Result<Json<Summary>> {
    Ok(Json(super::summary(&app, &session).await?))
}

/// Returns one page of a thread's events.
#[utoipa::path(get, path = "/api/sessions/{id}/transcript", params(SessionPath, TranscriptQuery), responses((status = 200, body = Transcript)))]
async fn transcript(
    State(app): State<App>,
    session: SessionRef,
    Query(query): Query<TranscriptQuery>,
) -> Result<Response> {
    quick_json(&super::transcript(&app, &session, query).await?)
}

/// Outlines a session's turns.
#[utoipa::path(get, path = "/api/sessions/{id}/turns", params(SessionPath), responses((status = 200, body = Vec<Turn>)))]
async fn turns(State(app): State<App>, session: SessionRef) -> Result<Json<Vec<Turn>>> {
    Ok(Json(super::turns(&app, &session).await?))
}

/// Returns every event of one turn.
#[utoipa::path(get, path = "/api/sessions/{id}/turns/{turn}", params(SessionPath, TurnPath), responses((status = 200, body = TurnTrace)))]
async fn turn(State(app): State<App>, session: SessionRef, Path(path): Path<TurnPath>) -> Result<Json<TurnTrace>> {
    Ok(Json(super::trace(&app, &session, path.turn).await?))
}

/// Returns a session's summary, prompts, replies and edits.
#[utoipa::path(get, path = "/api/sessions/{id}/recap", params(SessionPath, Chain), responses((status = 200, body = Vec<RecapEntry>)))]
async fn recap(
    State(app): State<App>,
    session: SessionRef,
    Path(asked): Path<SessionPath>,
    Query(query): Query<Chain>,
) -> Result<Response> {
    let mut entries = super::recap(&app, &session, query.chain == Some(true)).await?;
    // The stock client asks without dashes, and looks for that spelling in the answer.
    if let Ok(spelling) = asked.id.parse::<SessionId>() {
        let own = entries.iter_mut().filter(|entry| entry.session_id.key() == spelling.as_str());
        own.for_each(|entry| entry.session_id = spelling.clone());
    }
    quick_json(&entries)
}

/// Lists a session's failures.
#[utoipa::path(get, path = "/api/sessions/{id}/errors", params(SessionPath, Chain), responses((status = 200, body = Vec<ToolError>)))]
async fn errors(
    State(app): State<App>,
    session: SessionRef,
    Query(query): Query<Chain>,
) -> Result<Json<Vec<ToolError>>> {
    Ok(Json(super::errors(&app, &session, query.chain == Some(true)).await?))
}

/// Downloads a whole session.
#[utoipa::path(get, path = "/api/sessions/{id}/export", params(SessionPath, Format), responses((status = 200, body = kcap_api::Export)))]
async fn export(State(app): State<App>, session: SessionRef, Query(query): Query<Format>) -> impl IntoResponse {
    let format = query.format.unwrap_or(ExportFormat::Md);
    let (media_type, extension) = match format {
        ExportFormat::Md => ("text/markdown; charset=utf-8", "md"),
        ExportFormat::Json => ("application/json", "json"),
        ExportFormat::Raw => ("application/x-ndjson", "jsonl"),
    };
    let disposition = format!("attachment; filename=\"{}.{extension}\"", session.session_id);
    let headers = [(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)];
    (headers, Body::from_stream(super::export(app, session, format, query.side_files == Some(true))))
}

/// Renames a session.
#[utoipa::path(post, path = "/hooks/set-title", responses((status = 200, body = TitleSet)))]
async fn set_title(State(app): State<App>, Json(request): Json<SetTitle>) -> Result<Json<TitleSet>> {
    Ok(Json(super::set_title(&app, request).await?))
}

/// Stars, tags or annotates a session.
#[utoipa::path(patch, path = "/api/sessions/{id}", params(SessionPath), responses((status = 200, body = Session)))]
async fn annotate(
    State(app): State<App>,
    session: SessionRef,
    Json(change): Json<Annotation>,
) -> Result<Json<Session>> {
    Ok(Json(super::annotate(&app, &session, change).await?))
}

/// Deletes a session everywhere, and never records it again.
#[utoipa::path(delete, path = "/api/sessions/{id}", params(SessionPath), responses((status = 200, body = Deleted)))]
async fn delete(State(app): State<App>, Path(id): Path<SessionId>) -> Result<Json<Deleted>> {
    Ok(Json(super::delete(&app, id).await?))
}
