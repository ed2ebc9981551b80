//! The server's part in approving tool calls: the record of decisions, the model judge, and replaying a draft.
//!
//! Rules are applied by the hook, with no server. See [`kcap_policy`].

mod decisions;
mod judge;
mod replay;

use axum::{Json, extract::State};
pub use decisions::{decisions, record};
pub use judge::consult;
use kcap_api::{
    approvals::{Consultation, Decision, Replay, ReplayRequest, SessionDecisions},
    status::Scope,
};
use utoipa_axum::routes;

use crate::{
    App, Result, Routes,
    sessions::{SessionPath, SessionRef},
};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(session_decisions))
        .add(Scope::Agent, routes!(consult_judge))
        .add(Scope::Agent, routes!(replay_policy))
}

/// What the approval policy decided about a session's tool calls.
#[utoipa::path(get, path = "/api/sessions/{id}/approvals", params(SessionPath), responses((status = 200, body = SessionDecisions)))]
async fn session_decisions(State(app): State<App>, session: SessionRef) -> Result<Json<SessionDecisions>> {
    Ok(Json(decisions(&app, &session).await?))
}

/// Puts a tool call to the model judge, and records its answer.
#[utoipa::path(post, path = "/api/sessions/{id}/approvals/judge", params(SessionPath), responses((status = 200, body = Decision)))]
async fn consult_judge(
    State(app): State<App>,
    session: SessionRef,
    Json(asked): Json<Consultation>,
) -> Result<Json<Decision>> {
    Ok(Json(consult(&app, &session, asked).await?))
}

/// What a draft policy would have decided about recorded tool calls.
#[utoipa::path(post, path = "/api/approvals/replay", responses((status = 200, body = Replay)))]
async fn replay_policy(State(app): State<App>, Json(asked): Json<ReplayRequest>) -> Result<Json<Replay>> {
    Ok(Json(replay::replay(&app, asked).await?))
}
