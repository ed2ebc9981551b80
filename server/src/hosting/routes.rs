//! The routes of hosting. Every one is the owner's, since steering an agent runs code as the user.

use axum::{
    Extension, Json,
    extract::{Path, Query, State, WebSocketUpgrade},
    response::Response,
};
use kcap_api::{
    MessageId,
    hosting::{
        Accepted, Answer, Diff, Feed, FeedQuery, Hosted, Hosting, NewMessage, RemoveQuery, Resume, Role, SettingChange,
        Start,
    },
    status::Scope,
};
use utoipa_axum::routes;

use super::{Extras, live, messages, row, row::resolve, steer};
use crate::{App, Result, Routes, access::Caller};

pub(crate) fn routes(api: Routes) -> Routes {
    let routes = [
        routes!(overview),
        routes!(list, start),
        routes!(follow_all),
        routes!(get, remove),
        routes!(feed),
        routes!(follow),
        routes!(send),
        routes!(withdraw),
        routes!(answer),
        routes!(set),
        routes!(cancel),
        routes!(stop),
        routes!(resume),
        routes!(diff),
    ];
    routes.into_iter().fold(api, |api, route| api.add(Scope::Owner, route))
}

/// Runs to its end even if the client hangs up.
async fn whole<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Json<T>> {
    Ok(Json(tokio::spawn(work).await??))
}

/// Whether agents can be started, and which.
#[utoipa::path(get, path = "/api/hosting", responses((status = 200, body = Hosting)))]
async fn overview(State(app): State<App>) -> Result<Json<Hosting>> {
    Ok(Json(super::overview(&app).await?))
}

/// Every hosted agent, newest first.
#[utoipa::path(get, path = "/api/hosted", responses((status = 200, body = Vec<Hosted>)))]
async fn list(State(app): State<App>) -> Result<Json<Vec<Hosted>>> {
    Ok(Json(super::list(&app).await?))
}

/// Starts an agent, and answers once its session is open.
#[utoipa::path(post, path = "/api/hosted", responses((status = 200, body = Hosted)))]
async fn start(State(app): State<App>, Json(start): Json<Start>) -> Result<Json<Hosted>> {
    whole(async move { super::launch(&app, start, Role::Worker, Extras::default()).await }).await
}

/// Upgrades to a WebSocket that sends the list of agents, and again whenever it changes.
#[utoipa::path(get, path = "/api/hosted/live", responses((status = 101, body = Vec<Hosted>)))]
async fn follow_all(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    upgrade: WebSocketUpgrade,
) -> Response {
    live::serve(app, caller, upgrade, None)
}

/// One hosted agent.
#[utoipa::path(get, path = "/api/hosted/{id}", params(("id" = String, Path, description = "The agent's id, its session's, or a unique prefix of either")), responses((status = 200, body = Hosted)))]
async fn get(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Hosted>> {
    Ok(Json(super::find(&app, &id).await?))
}

/// Stops an agent, removes its worktree and takes it off the list. Its session stays. Answers with what it was.
#[utoipa::path(delete, path = "/api/hosted/{id}", params(("id" = String, Path), RemoveQuery), responses((status = 200, body = Hosted)))]
async fn remove(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<RemoveQuery>,
) -> Result<Json<Hosted>> {
    let hosted = super::find(&app, &id).await?;
    whole(async move { super::remove(&app, &hosted.id, query.force).await.map(|()| hosted) }).await
}

/// A page of an agent's feed.
#[utoipa::path(get, path = "/api/hosted/{id}/feed", params(("id" = String, Path), FeedQuery), responses((status = 200, body = Feed)))]
async fn feed(State(app): State<App>, Path(id): Path<String>, Query(query): Query<FeedQuery>) -> Result<Json<Feed>> {
    Ok(Json(super::feed(&app, &resolve(&app, &id).await?, query.from.unwrap_or_default()).await?))
}

/// Upgrades to a WebSocket of pages of an agent's feed, as it grows.
#[utoipa::path(get, path = "/api/hosted/{id}/live", params(("id" = String, Path), FeedQuery), responses((status = 101, body = Feed)))]
async fn follow(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Query(query): Query<FeedQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let id = resolve(&app, &id).await?;
    Ok(live::serve(app, caller, upgrade, Some((id, query.from.unwrap_or_default()))))
}

/// Queues a message. Sending the same id again changes nothing.
#[utoipa::path(post, path = "/api/hosted/{id}/messages", params(("id" = String, Path)), responses((status = 200, body = Accepted)))]
async fn send(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(message): Json<NewMessage>,
) -> Result<Json<Accepted>> {
    let id = resolve(&app, &id).await?;
    steer::ensure_steerable(&app, &id).await?;
    whole(async move { super::send(&app, &id, message).await }).await
}

/// Takes back a queued message.
#[utoipa::path(delete, path = "/api/hosted/{id}/messages/{message}", params(("id" = String, Path), ("message" = String, Path)), responses((status = 200, body = Hosted)))]
async fn withdraw(State(app): State<App>, Path((id, message)): Path<(String, MessageId)>) -> Result<Json<Hosted>> {
    let id = resolve(&app, &id).await?;
    messages::withdraw(&app, &id, &message).await?;
    Ok(Json(row::get(&app, &id).await?))
}

/// Answers a permission or a question. The first answer counts, and a later one gets 409.
#[utoipa::path(post, path = "/api/hosted/{id}/asks/{ask}", params(("id" = String, Path), ("ask" = i32, Path)), responses((status = 200, body = Hosted)))]
async fn answer(
    State(app): State<App>,
    Path((id, ask)): Path<(String, i32)>,
    Json(answer): Json<Answer>,
) -> Result<Json<Hosted>> {
    Ok(Json(steer::answer(&app, &resolve(&app, &id).await?, ask, answer).await?))
}

/// Changes one of an agent's settings, such as its model or mode.
#[utoipa::path(post, path = "/api/hosted/{id}/settings", params(("id" = String, Path)), responses((status = 200, body = Hosted)))]
async fn set(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(change): Json<SettingChange>,
) -> Result<Json<Hosted>> {
    let id = resolve(&app, &id).await?;
    steer::ensure_steerable(&app, &id).await?;
    whole(async move { steer::set(&app, &id, change).await }).await
}

/// Asks an agent to end its turn.
#[utoipa::path(post, path = "/api/hosted/{id}/cancel", params(("id" = String, Path)), responses((status = 200, body = Hosted)))]
async fn cancel(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Hosted>> {
    Ok(Json(super::cancel(&app, &resolve(&app, &id).await?).await?))
}

/// Ends an agent's processes.
#[utoipa::path(post, path = "/api/hosted/{id}/stop", params(("id" = String, Path)), responses((status = 200, body = Hosted)))]
async fn stop(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Hosted>> {
    let id = resolve(&app, &id).await?;
    whole(async move { super::stop(&app, &id).await }).await
}

/// Gives an agent a process again.
#[utoipa::path(post, path = "/api/hosted/{id}/resume", params(("id" = String, Path)), responses((status = 200, body = Hosted)))]
async fn resume(State(app): State<App>, Path(id): Path<String>, Json(resume): Json<Resume>) -> Result<Json<Hosted>> {
    let id = resolve(&app, &id).await?;
    whole(async move { super::resume(&app, &id, resume.environment, None).await }).await
}

/// What has changed in an agent's folder.
#[utoipa::path(get, path = "/api/hosted/{id}/diff", params(("id" = String, Path)), responses((status = 200, body = Diff)))]
async fn diff(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Diff>> {
    Ok(Json(super::diff(&app, &resolve(&app, &id).await?).await?))
}
