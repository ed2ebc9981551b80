//! Plans over HTTP.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use kcap_api::{
    plans::{
        ChangedTask, Declaration, Declared, Plan, PlanArtifacts, PlanPage, PlanQuery, PlanText, TaskChange, TaskList,
    },
    status::Scope,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::{
    ApiError, App, Result, Routes,
    sessions::{self, SessionPath, SessionRef},
};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(declare))
        .add(Scope::Agent, routes!(get))
        .add(Scope::Agent, routes!(set_tasks))
        .add(Scope::Agent, routes!(update_task))
        .add(Scope::Agent, routes!(list))
        .add(Scope::Agent, routes!(of_session))
        .add(Scope::Agent, routes!(artifacts))
        .add(Scope::Agent, routes!(declare_text))
}

#[derive(Deserialize, IntoParams)]
struct Asker {
    /// Whose plan `current` is.
    session_id: Option<String>,
}

#[derive(Deserialize, IntoParams)]
struct Chain {
    /// Also covers the sessions that this one was forked from.
    chain: Option<bool>,
}

/// A route's `{plan}` is a plan's id, or `current`.
fn named(plan: &str) -> Option<&str> {
    (plan != "current").then_some(plan)
}

/// Declares a document that a session works from.
#[utoipa::path(post, path = "/api/plans/documents", responses((status = 200, body = Declared)))]
async fn declare(State(app): State<App>, Json(asked): Json<Declaration>) -> Result<Json<Declared>> {
    Ok(Json(super::declare(&app, asked).await?))
}

/// Returns a plan by its id, or a session's `current` one.
#[utoipa::path(get, path = "/api/plans/{plan}", params(("plan" = String, Path), Asker), responses((status = 200, body = Plan)))]
async fn get(State(app): State<App>, Path(plan): Path<String>, Query(asker): Query<Asker>) -> Result<Json<Plan>> {
    if let Some(plan_id) = named(&plan) {
        return Ok(Json(super::get(&app, plan_id).await?));
    }
    let session = asker.session_id.ok_or_else(|| ApiError::bad_request("pass a `session_id` or a `plan_id`"))?;
    let plan = super::current(&app, &sessions::find(&app, &session).await?).await?;
    plan.map(Json).ok_or_else(|| ApiError::not_found("this session has no plan; call set_plan_tasks first"))
}

/// Replaces a plan's task list.
#[utoipa::path(post, path = "/api/plans/{plan}/tasks", params(("plan" = String, Path)), responses((status = 200, body = Plan)))]
async fn set_tasks(State(app): State<App>, Path(plan): Path<String>, Json(list): Json<TaskList>) -> Result<Json<Plan>> {
    Ok(Json(super::set_tasks(&app, named(&plan), list).await?))
}

/// Records the transition of one task, named by its id or its ordinal.
#[utoipa::path(post, path = "/api/plans/{plan}/tasks/{task}", params(("plan" = String, Path), ("task" = String, Path)), responses((status = 200, body = ChangedTask)))]
async fn update_task(
    State(app): State<App>,
    Path((plan, task)): Path<(String, String)>,
    Json(change): Json<TaskChange>,
) -> Result<Json<ChangedTask>> {
    Ok(Json(super::update_task(&app, named(&plan), &task, change).await?))
}

/// Lists a repository's plans.
#[utoipa::path(get, path = "/api/repositories/{repo}/plans", params(("repo" = String, Path), PlanQuery), responses((status = 200, body = PlanPage)))]
async fn list(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<PlanQuery>,
) -> Result<Json<PlanPage>> {
    Ok(Json(super::list(&app, &repo, query).await?))
}

/// Returns every plan that a session wrote to, its current one first.
#[utoipa::path(get, path = "/api/sessions/{id}/plans", params(SessionPath), responses((status = 200, body = Vec<Plan>)))]
async fn of_session(State(app): State<App>, session: SessionRef) -> Result<Json<Vec<Plan>>> {
    Ok(Json(super::of_session(&app, &session).await?))
}

/// Returns a session's plan documents and its current task list.
#[utoipa::path(get, path = "/api/sessions/{id}/plan-artifacts", params(SessionPath, Chain), responses((status = 200, body = PlanArtifacts)))]
async fn artifacts(
    State(app): State<App>,
    session: SessionRef,
    Query(query): Query<Chain>,
) -> Result<Json<PlanArtifacts>> {
    Ok(Json(super::artifacts(&app, &session, query.chain == Some(true)).await?))
}

/// Stores a plan that an agent showed its user.
#[utoipa::path(post, path = "/api/sessions/{id}/plan", params(SessionPath), responses((status = 200, body = Declared)))]
async fn declare_text(
    State(app): State<App>,
    session: SessionRef,
    Json(text): Json<PlanText>,
) -> Result<Json<Declared>> {
    Ok(Json(super::declare_text(&app, &session.session_id, &text.plan_content).await?))
}
