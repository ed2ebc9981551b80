//! Provenance and review over HTTP.

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query, State},
    http::{StatusCode, request::Parts},
};
use kcap_api::{
    Transcript, TranscriptQuery,
    provenance::{
        Origin, PullRequest, RepoWork, Review, ReviewQuery, ReviewSearch, ReviewedFile, ReviewedSession, SessionLinks,
        Subject, Why, WhyQuestion,
    },
    search::Hit,
    status::Scope as Access,
    text::one_line,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    links,
    review::{self, Scope},
};
use crate::{
    ApiError, App, Result, Routes,
    sessions::{self, SessionPath, SessionRef},
};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Access::Agent, routes!(why))
        .add(Access::Agent, routes!(session_links))
        .add(Access::Agent, routes!(repo_work, note_pulls))
        .add(Access::Agent, routes!(summary))
        .add(Access::Agent, routes!(reviewed_sessions))
        .add(Access::Agent, routes!(files))
        .add(Access::Agent, routes!(file_context))
        .add(Access::Agent, routes!(search))
        .add(Access::Agent, routes!(transcript))
}

/// Finds the turns that wrote some lines.
#[utoipa::path(post, path = "/api/why", responses((status = 200, body = Why)))]
async fn why(State(app): State<App>, Json(question): Json<WhyQuestion>) -> Result<Json<Why>> {
    Ok(Json(super::why(&app, question).await?))
}

/// Lists a session's commits, branches and pull requests.
#[utoipa::path(get, path = "/api/sessions/{id}/links", params(SessionPath), responses((status = 200, body = SessionLinks)))]
async fn session_links(State(app): State<App>, session: SessionRef) -> Result<Json<SessionLinks>> {
    Ok(Json(links::of_session(&app, &session).await?))
}

/// Lists a repository's pull requests and branches, with their cost.
#[utoipa::path(get, path = "/api/repositories/{repo}/pulls", params(("repo" = String, Path)), responses((status = 200, body = RepoWork)))]
async fn repo_work(State(app): State<App>, Path(repo): Path<String>) -> Result<Json<RepoWork>> {
    Ok(Json(links::of_repo(&app, &repo).await?))
}

/// Keeps what a forge says about a repository's pull requests.
#[utoipa::path(post, path = "/api/repositories/{repo}/pulls", params(("repo" = String, Path)), responses((status = 204)))]
async fn note_pulls(
    State(app): State<App>,
    Path(repo): Path<String>,
    Json(pulls): Json<Vec<PullRequest>>,
) -> Result<StatusCode> {
    links::note_pulls(&app, &links::repo_hash(&app, &repo).await?, pulls).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Reviewed {
    owner: String,
    repo: String,
    subject: Subject,
    /// A pull request's number, or a branch with its slashes escaped.
    name: String,
}

impl FromRequestParts<App> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::<Reviewed>::from_request_parts(parts, app).await;
        let Path(Reviewed { owner, repo, subject, name }) =
            path.map_err(|refusal| ApiError::bad_request(refusal.body_text()))?;
        let query = Query::try_from_uri(&parts.uri).map_err(|refusal| ApiError::bad_request(refusal.body_text()))?;
        Self::of(app, &format!("{owner}/{repo}"), subject, &name, &query).await
    }
}

/// Returns the intent, decisions, tests and risks behind a pull request or a branch.
#[utoipa::path(get, path = "/api/review/{owner}/{repo}/{subject}/{name}", params(Reviewed, ReviewQuery), responses((status = 200, body = Review)))]
async fn summary(State(app): State<App>, scope: Scope) -> Result<Json<Review>> {
    Ok(Json(review::review(&app, scope).await?))
}

/// Lists the sessions that worked on it.
#[utoipa::path(get, path = "/api/review/{owner}/{repo}/{subject}/{name}/sessions", params(Reviewed, ReviewQuery), responses((status = 200, body = Vec<ReviewedSession>)))]
async fn reviewed_sessions(scope: Scope) -> Json<Vec<ReviewedSession>> {
    Json(scope.sessions)
}

/// Lists the files that they changed.
#[utoipa::path(get, path = "/api/review/{owner}/{repo}/{subject}/{name}/files", params(Reviewed, ReviewQuery), responses((status = 200, body = Vec<ReviewedFile>)))]
async fn files(State(app): State<App>, scope: Scope) -> Result<Json<Vec<ReviewedFile>>> {
    Ok(Json(review::files(&app, &scope).await?))
}

#[derive(Deserialize)]
struct FilePath {
    path: String,
}

/// Tells why each turn changed one file.
#[utoipa::path(get, path = "/api/review/{owner}/{repo}/{subject}/{name}/files/{*path}", params(Reviewed, ("*path" = String, Path), ReviewQuery), responses((status = 200, body = Vec<Origin>)))]
async fn file_context(State(app): State<App>, scope: Scope, Path(file): Path<FilePath>) -> Result<Json<Vec<Origin>>> {
    Ok(Json(review::file_context(&app, &scope, &file.path).await?))
}

/// Searches the turns that worked on it.
#[utoipa::path(post, path = "/api/review/{owner}/{repo}/{subject}/{name}/search", params(Reviewed, ReviewQuery), responses((status = 200, body = Vec<Hit>)))]
async fn search(State(app): State<App>, scope: Scope, Json(asked): Json<ReviewSearch>) -> Result<Json<Vec<Hit>>> {
    Ok(Json(review::search(&app, &scope, &asked.query).await?))
}

#[derive(Deserialize, IntoParams)]
struct Excerpt {
    /// Starts at the turn that first edited this file.
    file_path: Option<String>,
    skip: Option<i32>,
    /// 50 by default.
    take: Option<i32>,
}

/// Returns a page of a session's events, each cut short.
#[utoipa::path(get, path = "/api/review/sessions/{id}/transcript", params(SessionPath, Excerpt), responses((status = 200, body = Transcript)))]
async fn transcript(
    State(app): State<App>,
    session: SessionRef,
    Query(asked): Query<Excerpt>,
) -> Result<Json<Transcript>> {
    let (mut agent_id, mut start) = (None, 0);
    if let Some(path) = &asked.file_path {
        let sql = "select t.agent_id, (select min(seq) from events_of_turn(t.id, d.turn))
                   from threads t join applied_edits d on d.thread = t.id
                   where t.session = $1 and right('/' || d.path, length($2) + 1) = '/' || $2 order by d.at limit 1";
        let found =
            sqlx::query_as(sql).bind(session.id).bind(path.trim_start_matches("./")).fetch_optional(&app.db).await?;
        (agent_id, start) =
            found.ok_or_else(|| ApiError::not_found(format!("that session did not edit {}", one_line(path, 200))))?;
    }
    let offset = Some(asked.skip.unwrap_or(0).max(0).saturating_add(start));
    let query =
        TranscriptQuery { agent_id, offset, limit: asked.take, max_bytes: Some(2000), ..TranscriptQuery::default() };
    Ok(Json(sessions::transcript(&app, &session, query).await?))
}
