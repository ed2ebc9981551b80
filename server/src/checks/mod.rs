//! Checks that need no model.
//!
//! Each event's text is read once, and what matters in it is kept as a [`note::Note`]. The verdicts are worked out
//! from a session's [`timeline`] of event rows and notes, and those [`results`] are kept until the session changes.

mod follow;
mod note;
mod outcome;
mod progress;
mod results;
mod safety;
mod stretch;
mod timeline;
mod verification;
mod wording;

use axum::{Json, extract::State};
use kcap_api::{
    checks::{Check, SessionChecks},
    status::Scope,
};
use utoipa_axum::routes;
pub(crate) use wording::{is_refusal, reports_success};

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
    let checks = with_plan(app, session, results::current(app, session).await?).await?;
    Ok(SessionChecks { session_id: session.session_id.clone(), checks })
}

/// The checks that can be had at once: a long session's may be some minutes old, or not there yet.
pub async fn at_hand(app: &App, session: &SessionRef) -> Result<Option<Vec<Check>>> {
    match results::at_hand(app, session).await? {
        Some(results) => with_plan(app, session, results).await.map(Some),
        None => Ok(None),
    }
}

async fn with_plan(app: &App, session: &SessionRef, mut results: results::Results) -> Result<Vec<Check>> {
    let plan = plans::current(app, session).await?;
    results.checks.push(progress::plan_unfinished(results.ending, plan.as_ref(), &session.session_id));
    Ok(results.checks)
}

/// What the checks that need no model find in a session.
#[utoipa::path(get, path = "/api/sessions/{id}/checks", params(SessionPath), responses((status = 200, body = SessionChecks)))]
async fn session_checks(State(app): State<App>, session: SessionRef) -> Result<Json<SessionChecks>> {
    Ok(Json(for_session(&app, &session).await?))
}
