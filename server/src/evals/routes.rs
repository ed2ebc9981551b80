//! Evals over HTTP.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use kcap_api::{
    evals::{EvalQuery, EvalRequest, EvalRun, Question, RunId, RunSummary, TrendRow},
    status::Scope,
};
use utoipa_axum::routes;

use super::trends::CategoryTrends;
use crate::{
    App, Result, Routes,
    sessions::{SessionPath, SessionRef},
};

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(begin, runs_of))
        .add(Scope::Agent, routes!(progress))
        .add(Scope::Agent, routes!(chosen_questions))
        .add(Scope::Agent, routes!(run))
        .add(Scope::Agent, routes!(runs))
        .add(Scope::Agent, routes!(trends))
        .add(Scope::Agent, routes!(category_trends))
}

/// Queues an eval of a session.
#[utoipa::path(post, path = "/api/sessions/{id}/evals", params(SessionPath), responses((status = 200, body = EvalRun)))]
async fn begin(State(app): State<App>, session: SessionRef, Json(request): Json<EvalRequest>) -> Result<Json<EvalRun>> {
    Ok(Json(super::begin(&app, &session, request).await?))
}

/// Lists a session's evals.
#[utoipa::path(get, path = "/api/sessions/{id}/evals", params(SessionPath), responses((status = 200, body = Vec<RunSummary>)))]
async fn runs_of(State(app): State<App>, session: SessionRef) -> Result<Json<Vec<RunSummary>>> {
    Ok(Json(super::runs_of(&app, &session).await?))
}

/// Returns a session's latest eval, or 204 if it has had none.
#[utoipa::path(get, path = "/api/sessions/{id}/eval-progress", params(SessionPath), responses((status = 200, body = EvalRun), (status = 204)))]
async fn progress(State(app): State<App>, session: SessionRef) -> Result<Response> {
    Ok(super::latest(&app, &session)
        .await?
        .map_or(StatusCode::NO_CONTENT.into_response(), |run| Json(run).into_response()))
}

/// Lists the questions that a request would ask.
#[utoipa::path(post, path = "/api/eval/questions", responses((status = 200, body = Vec<Question>)))]
async fn chosen_questions(State(app): State<App>, Json(request): Json<EvalRequest>) -> Result<Json<Vec<Question>>> {
    Ok(Json(super::questions(&app, &request)?))
}

/// Returns one eval.
#[utoipa::path(get, path = "/api/eval/runs/{run}", params(("run" = String, Path)), responses((status = 200, body = EvalRun)))]
async fn run(State(app): State<App>, Path(id): Path<RunId>) -> Result<Json<EvalRun>> {
    Ok(Json(super::run(&app, &id).await?))
}

/// Lists the latest evals.
#[utoipa::path(get, path = "/api/eval/runs", params(EvalQuery), responses((status = 200, body = Vec<RunSummary>)))]
async fn runs(State(app): State<App>, Query(query): Query<EvalQuery>) -> Result<Json<Vec<RunSummary>>> {
    Ok(Json(super::runs(&app, &query).await?))
}

/// Compares scores and failing checks by repository, agent, model or week.
#[utoipa::path(get, path = "/api/eval/trends", params(EvalQuery), responses((status = 200, body = Vec<TrendRow>)))]
async fn trends(State(app): State<App>, Query(query): Query<EvalQuery>) -> Result<Json<Vec<TrendRow>>> {
    Ok(Json(super::trends(&app, &query).await?))
}

/// Returns each category's scores in a repository's sessions.
#[utoipa::path(get, path = "/api/repositories/{repo}/eval-trends", params(("repo" = String, Path), EvalQuery), responses((status = 200, body = CategoryTrends)))]
async fn category_trends(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<EvalQuery>,
) -> Result<Json<CategoryTrends>> {
    Ok(Json(super::trends::by_category(&app, &EvalQuery { repo: Some(repo), ..query }).await?))
}
