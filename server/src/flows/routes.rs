//! Flows over HTTP.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode, header},
};
use kcap_api::{
    FlowId, WakeupId,
    flows::{
        Asker, Catalog, Definition, Flow, FlowQuery, LONGEST_WAIT_SECONDS, NewAgent, NewFlow, NewRound, NewWakeup,
        ReviewResult, StartOptions, StartedAgent, Switch, Wait, Wakeup,
    },
    status::{IssuedToken, Scope},
};
use utoipa_axum::routes;

use super::{definitions, read, reviewer, rounds, starting, switch, to_the_end, wakeups};
use crate::{App, Result, Routes, access::Caller};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Owner, routes!(is_on, switch_on, switch_off))
        .add(Scope::Flows, routes!(catalog))
        .add(Scope::Flows, routes!(definition))
        .add(Scope::Flows, routes!(list, open))
        .add(Scope::Flows, routes!(get))
        .add(Scope::Flows, routes!(add_round))
        .add(Scope::Flows, routes!(close))
        .add(Scope::Review, routes!(submit))
        .add(Scope::Flows, routes!(start_options, start_agent))
        .add(Scope::Flows, routes!(schedule))
        .add(Scope::Flows, routes!(own_wakeups))
        .add(Scope::Flows, routes!(cancel_own_wakeup))
        .add(Scope::Owner, routes!(all_wakeups))
        .add(Scope::Owner, routes!(cancel_wakeup))
}

/// The address by which the driver came, which its reviewer can use too. The guard has checked that the name is ours.
fn own_url(app: &App, headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let public = app.settings.public_url.as_ref().filter(|public| public.authority().eq_ignore_ascii_case(host));
    public.map_or_else(|| format!("http://{host}"), ToString::to_string)
}

/// Says whether agents may use flows.
#[utoipa::path(get, path = "/api/flow-switch", responses((status = 200, body = Switch)))]
async fn is_on(State(app): State<App>) -> Result<Json<Switch>> {
    Ok(Json(Switch { on: switch::is_on(&app).await? }))
}

/// Issues the flows server's token, and revokes any earlier one.
#[utoipa::path(post, path = "/api/flow-switch", responses((status = 200, body = IssuedToken)))]
async fn switch_on(State(app): State<App>) -> Result<Json<IssuedToken>> {
    Ok(Json(switch::on(&app).await?))
}

/// Revokes the flows server's token, closes every flow and drops every wake-up.
#[utoipa::path(delete, path = "/api/flow-switch", responses((status = 200, body = Switch)))]
async fn switch_off(State(app): State<App>) -> Result<Json<Switch>> {
    to_the_end(&app, switch::off(app.clone())).await?;
    Ok(Json(Switch { on: false }))
}

/// Lists the kinds of review, and what is wrong with any file that defines one.
#[utoipa::path(get, path = "/api/flow-definitions", responses((status = 200, body = Catalog)))]
async fn catalog(State(app): State<App>) -> Json<Catalog> {
    Json(definitions::catalog(&app))
}

/// Reads one kind of review.
#[utoipa::path(get, path = "/api/flow-definitions/{id}", responses((status = 200, body = Definition)))]
async fn definition(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Definition>> {
    Ok(Json(definitions::find(&app, &id)?))
}

/// Lists flows: open ones first, and then the newest.
#[utoipa::path(get, path = "/api/flows", params(FlowQuery), responses((status = 200, body = Vec<Flow>)))]
async fn list(State(app): State<App>, Query(query): Query<FlowQuery>) -> Result<Json<Vec<Flow>>> {
    Ok(Json(read::list(&app, &query).await?))
}

/// Opens a flow, and returns with its first round running.
#[utoipa::path(post, path = "/api/flows", responses((status = 200, body = Flow)))]
async fn open(State(app): State<App>, headers: HeaderMap, Json(new): Json<NewFlow>) -> Result<Json<Flow>> {
    Ok(Json(to_the_end(&app, rounds::open(app.clone(), new, own_url(&app, &headers))).await?))
}

/// Reads a flow, and can wait for its round to end.
#[utoipa::path(get, path = "/api/flows/{id}", params(Wait), responses((status = 200, body = Flow)))]
async fn get(State(app): State<App>, Path(id): Path<FlowId>, Query(wait): Query<Wait>) -> Result<Json<Flow>> {
    Ok(Json(read::settled(&app, &id, Duration::from_secs(wait.wait_seconds.min(LONGEST_WAIT_SECONDS))).await?))
}

/// Starts another round, on a fresh snapshot.
#[utoipa::path(post, path = "/api/flows/{id}/rounds", responses((status = 200, body = Flow)))]
async fn add_round(
    State(app): State<App>,
    Path(id): Path<FlowId>,
    headers: HeaderMap,
    Json(new): Json<NewRound>,
) -> Result<Json<Flow>> {
    Ok(Json(to_the_end(&app, rounds::add(app.clone(), id, new, own_url(&app, &headers))).await?))
}

/// Closes a flow, stops its reviewer and removes its snapshot.
#[utoipa::path(post, path = "/api/flows/{id}/close", responses((status = 200, body = Flow)))]
async fn close(State(app): State<App>, Path(id): Path<FlowId>) -> Result<Json<Flow>> {
    Ok(Json(to_the_end(&app, rounds::close(app.clone(), id)).await?))
}

/// Takes the result of the round that the token was made for.
#[utoipa::path(post, path = "/api/flow-result", responses((status = 204)))]
async fn submit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Json(result): Json<ReviewResult>,
) -> Result<StatusCode> {
    reviewer::submit(&app, &caller.token_id, result).await.map(|()| StatusCode::NO_CONTENT)
}

/// Says which agents an agent may start, and how many.
#[utoipa::path(get, path = "/api/flow-agents", responses((status = 200, body = StartOptions)))]
async fn start_options(State(app): State<App>) -> Result<Json<StartOptions>> {
    Ok(Json(starting::options(&app).await?))
}

/// Starts a hosted agent for another agent.
#[utoipa::path(post, path = "/api/flow-agents", responses((status = 200, body = StartedAgent)))]
async fn start_agent(State(app): State<App>, Json(new): Json<NewAgent>) -> Result<Json<StartedAgent>> {
    Ok(Json(to_the_end(&app, starting::start(app.clone(), new)).await?))
}

/// Schedules a prompt for the hosted agent that asks.
#[utoipa::path(post, path = "/api/flow-wakeups", responses((status = 200, body = Wakeup)))]
async fn schedule(State(app): State<App>, Json(new): Json<NewWakeup>) -> Result<Json<Wakeup>> {
    Ok(Json(wakeups::schedule(&app, new).await?))
}

/// Lists the wake-ups of the hosted agent that asks.
#[utoipa::path(post, path = "/api/flow-wakeups/list", responses((status = 200, body = Vec<Wakeup>)))]
async fn own_wakeups(State(app): State<App>, Json(asker): Json<Asker>) -> Result<Json<Vec<Wakeup>>> {
    Ok(Json(wakeups::wakeups(&app, Some(&wakeups::owner(&app, &asker).await?)).await?))
}

/// Cancels a wake-up of the hosted agent that asks.
#[utoipa::path(post, path = "/api/flow-wakeups/{id}/cancel", responses((status = 200, body = Wakeup)))]
async fn cancel_own_wakeup(
    State(app): State<App>,
    Path(id): Path<WakeupId>,
    Json(asker): Json<Asker>,
) -> Result<Json<Wakeup>> {
    Ok(Json(wakeups::cancel(&app, &id, Some(&wakeups::owner(&app, &asker).await?)).await?))
}

/// Lists the wake-ups that are pending, or were settled in the last day.
#[utoipa::path(get, path = "/api/wakeups", responses((status = 200, body = Vec<Wakeup>)))]
async fn all_wakeups(State(app): State<App>) -> Result<Json<Vec<Wakeup>>> {
    Ok(Json(wakeups::wakeups(&app, None).await?))
}

/// Cancels any agent's wake-up.
#[utoipa::path(delete, path = "/api/wakeups/{id}", responses((status = 200, body = Wakeup)))]
async fn cancel_wakeup(State(app): State<App>, Path(id): Path<WakeupId>) -> Result<Json<Wakeup>> {
    Ok(Json(wakeups::cancel(&app, &id, None).await?))
}
