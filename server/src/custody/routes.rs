//! Checks, redaction, machines and metrics over HTTP.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::header,
    response::IntoResponse,
};
use kcap_api::{
    custody::{Bearer, Machine, MachineToken, NewMachine, NewRedaction, Redacted, RedactionRule, Verification},
    status::Scope,
};
use utoipa_axum::routes;

use super::{machines, redaction};
use crate::{App, Result, Routes, access::Caller};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Record, routes!(bearer))
        .add(Scope::Agent, routes!(metrics))
        .add(Scope::Owner, routes!(verify))
        .add(Scope::Owner, routes!(list_redactions, redact))
        .add(Scope::Owner, routes!(forget_redaction))
        .add(Scope::Owner, routes!(list_machines, create_machine))
        .add(Scope::Owner, routes!(revoke_machine))
}

/// Says what the caller's token may do, and which machine's it is.
#[utoipa::path(get, path = "/api/me/token", responses((status = 200, body = Bearer)))]
async fn bearer(Extension(caller): Extension<Caller>) -> Json<Bearer> {
    Json(Bearer { scope: caller.scope, machine: caller.machine })
}

/// Reports the server's numbers to Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "text/plain")))]
async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], super::metrics::metrics(&app).await?))
}

/// Checks every block of the archive.
#[utoipa::path(post, path = "/api/verify", responses((status = 200, body = Verification)))]
async fn verify(State(app): State<App>) -> Result<Json<Verification>> {
    Ok(Json(super::verify::verify(&app).await?))
}

/// Removes secrets from everything that is stored, and keeps them out from now on.
#[utoipa::path(post, path = "/api/redactions", responses((status = 200, body = Redacted)))]
async fn redact(State(app): State<App>, Json(new): Json<NewRedaction>) -> Result<Json<Redacted>> {
    // A task of its own, so that a caller who hangs up does not leave it half done.
    Ok(Json(tokio::spawn(async move { redaction::add(&app, new).await }).await??))
}

/// Lists the user's redaction rules. A secret is not among what is known of it.
#[utoipa::path(get, path = "/api/redactions", responses((status = 200, body = Vec<RedactionRule>)))]
async fn list_redactions(State(app): State<App>) -> Result<Json<Vec<RedactionRule>>> {
    Ok(Json(redaction::list(&app).await?))
}

/// Stops applying a rule to what is stored from now on.
#[utoipa::path(delete, path = "/api/redactions/{id}", responses((status = 200, body = RedactionRule)))]
async fn forget_redaction(State(app): State<App>, Path(id): Path<String>) -> Result<Json<RedactionRule>> {
    Ok(Json(redaction::forget(&app, &id).await?))
}

/// Lists the machines that have been given a token.
#[utoipa::path(get, path = "/api/machines", responses((status = 200, body = Vec<Machine>)))]
async fn list_machines(State(app): State<App>) -> Result<Json<Vec<Machine>>> {
    Ok(Json(machines::list(&app).await?))
}

/// Issues a machine's token.
#[utoipa::path(post, path = "/api/machines", responses((status = 200, body = MachineToken)))]
async fn create_machine(State(app): State<App>, Json(new): Json<NewMachine>) -> Result<Json<MachineToken>> {
    Ok(Json(machines::create(&app, new).await?))
}

/// Revokes a machine's token, from its next request.
#[utoipa::path(delete, path = "/api/machines/{name}", responses((status = 200, body = Machine)))]
async fn revoke_machine(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Machine>> {
    Ok(Json(machines::revoke(&app, &name).await?))
}
