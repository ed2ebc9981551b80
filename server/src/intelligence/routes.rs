//! The choice of a model over HTTP.

use axum::{Json, extract::State};
use kcap_api::{
    intelligence::{Choice, Intelligence, WhatsDone},
    status::Scope,
};
use serde_json::{Value, json};
use utoipa_axum::routes;

use crate::{App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(status))
        .add(Scope::Owner, routes!(choose, turn_off))
        .add(Scope::Record, routes!(whats_done))
}

/// Says which model kcap asks, and what that has cost. It never returns a key.
#[utoipa::path(get, path = "/api/intelligence", responses((status = 200, body = Intelligence)))]
async fn status(State(app): State<App>) -> Result<Json<Intelligence>> {
    Ok(Json(super::status(&app).await?))
}

/// Chooses a provider, after trying it with one call, or changes its limits.
#[utoipa::path(put, path = "/api/intelligence", responses((status = 200, body = Intelligence)))]
async fn choose(State(app): State<App>, Json(choice): Json<Choice>) -> Result<Json<Intelligence>> {
    Ok(Json(super::choose(&app, choice).await?))
}

/// Stops calling a model, and forgets its key.
#[utoipa::path(delete, path = "/api/intelligence", responses((status = 200, body = Intelligence)))]
async fn turn_off(State(app): State<App>) -> Result<Json<Intelligence>> {
    Ok(Json(super::turn_off(&app).await?))
}

/// Takes a summary of what a session achieved.
#[utoipa::path(post, path = "/hooks/whats-done", responses((status = 200, body = Object)))]
async fn whats_done(State(app): State<App>, Json(done): Json<WhatsDone>) -> Result<Json<Value>> {
    super::describe::set_outcome(&app, done).await?;
    Ok(Json(json!({})))
}
