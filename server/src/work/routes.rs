//! Work items, loose ends, next work and handoffs over HTTP.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use kcap_api::{
    status::Scope,
    work::{
        Attachment, Breakdown, Chain, Completion, Continuation, Detachment, Dismissal, Handoff, HandoffRequest,
        Incomplete, ItemDeclaration, LooseEnd, LooseEndChange, LooseEndDeclaration, LooseEndStep, Merge, NextQuery,
        NextWork, Relation, Takeover, Topology, WorkItem, WorkPage, WorkQuery,
    },
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    handoff, items, loose_ends, next,
    structure::{self, Edit},
};
use crate::{
    App, Result, Routes,
    access::Caller,
    sessions::{SessionPath, SessionRef},
};

pub(crate) fn routes(api: Routes) -> Routes {
    let for_agents = [
        routes!(list_items),
        routes!(declare_item),
        routes!(items_of),
        routes!(topology),
        routes!(break_down),
        routes!(retract_breakdown),
        routes!(relate),
        routes!(retract_relation),
        routes!(merge),
        routes!(detach),
        routes!(declare_incomplete),
        routes!(set_done),
        routes!(list_loose_ends),
        routes!(declare_loose_end),
        routes!(change_loose_end),
        routes!(next_work),
        routes!(dismiss),
        routes!(restore),
        routes!(continue_session),
        routes!(open_handoff),
        routes!(chain),
    ];
    for_agents.into_iter().fold(api, |api, route| api.add(Scope::Agent, route))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Item {
    /// A work item's id, or one of its keys.
    id: String,
}

/// Lists work items with their sessions' cost.
#[utoipa::path(get, path = "/api/work-items", params(WorkQuery), responses((status = 200, body = WorkPage<WorkItem>)))]
async fn list_items(State(app): State<App>, Query(query): Query<WorkQuery>) -> Result<Json<WorkPage<WorkItem>>> {
    Ok(Json(items::list(&app, query).await?))
}

/// Attaches a session, and those that it continues, to a work item.
#[utoipa::path(post, path = "/api/work-items/declare", responses((status = 200, body = WorkItem)))]
async fn declare_item(State(app): State<App>, Json(asked): Json<ItemDeclaration>) -> Result<Json<WorkItem>> {
    Ok(Json(items::declare(&app, asked).await?))
}

/// Returns a session's work items, its primary one first.
#[utoipa::path(get, path = "/api/work-items/session/{id}", params(SessionPath), responses((status = 200, body = Vec<Attachment>)))]
async fn items_of(State(app): State<App>, session: SessionRef) -> Result<Json<Vec<Attachment>>> {
    Ok(Json(items::of_session(&app, &session).await?))
}

/// Returns a work item with its parent, parts, blockers, sessions and cost.
#[utoipa::path(get, path = "/api/work-items/{id}/topology", params(Item), responses((status = 200, body = Topology)))]
async fn topology(State(app): State<App>, Path(item): Path<Item>) -> Result<Json<Topology>> {
    Ok(Json(items::topology(&app, &item.id).await?))
}

/// Makes other items parts of this one.
#[utoipa::path(post, path = "/api/work-items/{id}/breakdown", params(Item), responses((status = 200, body = WorkItem)))]
async fn break_down(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Breakdown>,
) -> Result<Json<WorkItem>> {
    Ok(Json(structure::break_down(&app, &item.id, &asked.part_ids, Edit::Declare).await?))
}

/// Takes parts away from an item.
#[utoipa::path(post, path = "/api/work-items/{id}/breakdown/retract", params(Item), responses((status = 200, body = WorkItem)))]
async fn retract_breakdown(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Breakdown>,
) -> Result<Json<WorkItem>> {
    Ok(Json(structure::break_down(&app, &item.id, &asked.part_ids, Edit::Retract).await?))
}

/// Records that an item blocks another, or is blocked by it.
#[utoipa::path(post, path = "/api/work-items/{id}/relations", params(Item), responses((status = 200, body = WorkItem)))]
async fn relate(State(app): State<App>, Path(item): Path<Item>, Json(asked): Json<Relation>) -> Result<Json<WorkItem>> {
    Ok(Json(structure::relate(&app, &item.id, &asked, Edit::Declare).await?))
}

/// Takes a relation back.
#[utoipa::path(post, path = "/api/work-items/{id}/relations/retract", params(Item), responses((status = 200, body = WorkItem)))]
async fn retract_relation(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Relation>,
) -> Result<Json<WorkItem>> {
    Ok(Json(structure::relate(&app, &item.id, &asked, Edit::Retract).await?))
}

/// Merges a duplicate into another item, and returns that one.
#[utoipa::path(post, path = "/api/work-items/{id}/merge", params(Item), responses((status = 200, body = WorkItem)))]
async fn merge(State(app): State<App>, Path(item): Path<Item>, Json(asked): Json<Merge>) -> Result<Json<WorkItem>> {
    Ok(Json(structure::merge(&app, &item.id, &asked.target_id).await?))
}

/// Detaches a session from an item until it declares the item again.
#[utoipa::path(post, path = "/api/work-items/{id}/detach", params(Item), responses((status = 200, body = WorkItem)))]
async fn detach(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Detachment>,
) -> Result<Json<WorkItem>> {
    Ok(Json(items::detach(&app, &item.id, &asked.session_id).await?))
}

/// Records that a session's work on an item is unfinished.
#[utoipa::path(post, path = "/api/work-items/{id}/incomplete", params(Item), responses((status = 200, body = WorkItem)))]
async fn declare_incomplete(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Incomplete>,
) -> Result<Json<WorkItem>> {
    Ok(Json(items::declare_incomplete(&app, &item.id, asked).await?))
}

/// Marks an item done, or open again.
#[utoipa::path(post, path = "/api/work-items/{id}/done", params(Item), responses((status = 200, body = WorkItem)))]
async fn set_done(
    State(app): State<App>,
    Path(item): Path<Item>,
    Json(asked): Json<Completion>,
) -> Result<Json<WorkItem>> {
    Ok(Json(items::set_done(&app, &item.id, asked.is_done).await?))
}

/// Lists loose ends.
#[utoipa::path(get, path = "/api/loose-ends", params(WorkQuery), responses((status = 200, body = WorkPage<LooseEnd>)))]
async fn list_loose_ends(State(app): State<App>, Query(query): Query<WorkQuery>) -> Result<Json<WorkPage<LooseEnd>>> {
    Ok(Json(loose_ends::list(&app, query).await?))
}

/// Records a piece of work that a session leaves undone.
#[utoipa::path(post, path = "/api/loose-ends/declare", responses((status = 200, body = LooseEnd)))]
async fn declare_loose_end(State(app): State<App>, Json(asked): Json<LooseEndDeclaration>) -> Result<Json<LooseEnd>> {
    Ok(Json(loose_ends::declare(&app, asked).await?))
}

/// Claims, releases, closes or reopens a loose end.
#[utoipa::path(post, path = "/api/loose-ends/{step}", params(("step" = LooseEndStep, Path)), responses((status = 200, body = LooseEnd)))]
async fn change_loose_end(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(step): Path<LooseEndStep>,
    Json(asked): Json<LooseEndChange>,
) -> Result<Json<LooseEnd>> {
    Ok(Json(loose_ends::change(&app, step, asked, caller.scope == Scope::Owner).await?))
}

/// Ranks waiting sessions, loose ends, unfinished plans and unfinished work items.
#[utoipa::path(get, path = "/api/next-work", params(NextQuery), responses((status = 200, body = NextWork)))]
async fn next_work(State(app): State<App>, Query(query): Query<NextQuery>) -> Result<Json<NextWork>> {
    Ok(Json(next::list(&app, query).await?))
}

/// Stops suggesting something, and returns what is suggested instead.
#[utoipa::path(post, path = "/api/next-work/dismiss", responses((status = 200, body = NextWork)))]
async fn dismiss(State(app): State<App>, Json(asked): Json<Dismissal>) -> Result<Json<NextWork>> {
    Ok(Json(next::dismiss(&app, asked).await?))
}

/// Undoes a dismissal.
#[utoipa::path(post, path = "/api/next-work/restore", responses((status = 200, body = NextWork)))]
async fn restore(State(app): State<App>, Json(asked): Json<Dismissal>) -> Result<Json<NextWork>> {
    Ok(Json(next::restore(&app, asked).await?))
}

/// Gives this session's plans, work items and claims to another. Answers 423 while this one may still be running.
#[utoipa::path(post, path = "/api/sessions/{id}/continue", params(SessionPath), responses((status = 200, body = Takeover)))]
async fn continue_session(
    State(app): State<App>,
    session: SessionRef,
    Json(asked): Json<Continuation>,
) -> Result<Json<Takeover>> {
    Ok(Json(handoff::continue_session(&app, &session, asked).await?))
}

/// Writes the first prompt of a session that is to continue this one. Answers 423 while this one is working.
#[utoipa::path(post, path = "/api/sessions/{id}/handoffs", params(SessionPath), responses((status = 200, body = Handoff)))]
async fn open_handoff(
    State(app): State<App>,
    session: SessionRef,
    Json(asked): Json<HandoffRequest>,
) -> Result<Json<Handoff>> {
    Ok(Json(handoff::open(&app, &session, asked).await?))
}

/// Returns the sessions that this one comes from, and those that continue it.
#[utoipa::path(get, path = "/api/sessions/{id}/chain", params(SessionPath), responses((status = 200, body = Chain)))]
async fn chain(State(app): State<App>, session: SessionRef) -> Result<Json<Chain>> {
    Ok(Json(handoff::chain(&app, &session).await?))
}
