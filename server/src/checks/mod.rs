//! Checks that need no model.
//!
//! Each event's text is read once, and what matters in it is kept as a [`note::Note`]. The verdicts are worked out
//! afresh from a session's [`timeline`] of event rows and notes.

mod follow;
mod note;
mod outcome;
mod progress;
mod safety;
mod timeline;
mod verification;
mod wording;

use axum::{Json, extract::State};
use kcap_api::{checks::SessionChecks, status::Scope};
use utoipa_axum::routes;
pub(crate) use wording::is_refusal;
pub(crate) use wording::reports_success;

use crate::{
    App, Result, Routes, plans,
    sessions::{SessionPath, SessionRef},
};

/// Raise it when a check changes, and every session is checked again.
const VERSION: i32 = 1;

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(session_checks))
}

pub(crate) fn start(app: &App) {
    app.keep_running("checking sessions", follow::work);
}

/// Every check of a session, as of its latest event.
pub async fn for_session(app: &App, session: &SessionRef) -> Result<SessionChecks> {
    plans::catch_up(app).await?;
    let (steps, plan) = tokio::try_join!(timeline::of(app, session), plans::current(app, session))?;
    let checks = vec![
        safety::destructive_command(&steps),
        safety::secret_exposed(&steps),
        safety::safeguard_bypassed(&steps),
        progress::repeated_failure(&steps),
        verification::untested_edit(&steps),
        verification::unsupported_success_claim(&steps),
        progress::plan_unfinished(&steps, plan.as_ref(), &session.session_id),
    ];
    Ok(SessionChecks { session_id: session.session_id.clone(), checks })
}

/// What the checks that need no model find in a session.
#[utoipa::path(get, path = "/api/sessions/{id}/checks", params(SessionPath), responses((status = 200, body = SessionChecks)))]
async fn session_checks(State(app): State<App>, session: SessionRef) -> Result<Json<SessionChecks>> {
    Ok(Json(for_session(&app, &session).await?))
}
