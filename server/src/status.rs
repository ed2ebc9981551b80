//! The server's own state.

use axum::{Json, extract::State};
use kcap_api::status::{Health, RebuildProgress, Scope, ServerStatus, Unread};
use utoipa_axum::routes;

use crate::{App, Result, Routes, projection::rebuild, search};

pub(crate) fn routes(api: Routes) -> Routes {
    let api = api.open(routes!(health)).add(Scope::Agent, routes!(get_status));
    api.add(Scope::Agent, routes!(get_unread)).add(Scope::Owner, routes!(reindex))
}

pub async fn status(app: &App) -> Result<ServerStatus> {
    let sql = "select count(*) filter (where listed), coalesce(sum(event_count), 0), (select coalesce(sum(count), 0) from unread) from sessions";
    let (sessions, events, unread_records) = sqlx::query_as(sql).fetch_one(&app.db).await?;
    let sql = "select vendor, count(*) as sessions, max(last_activity_at) as last_recorded_at from sessions where listed group by vendor order by vendor";
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        started_at: app.started_at,
        sessions,
        events,
        archive_bytes: sqlx::query_scalar("select coalesce(sum(length(data)), 0) from blocks")
            .fetch_one(&app.db)
            .await?,
        // Before `pending`, so that a rebuild's last session is counted in one or the other.
        rebuild: rebuild::progress(app).await?,
        pending: search::pending(app).await?,
        embeddings: search::embeddings(app).await?,
        agents: sqlx::query_as(sql).fetch_all(&app.db).await?,
        unread_records,
    })
}

/// The commonest reasons for which records were not understood, by source.
pub async fn unread(app: &App) -> Result<Vec<Unread>> {
    let sql = "select s.session_id, o.vendor, o.key as source, u.reason, u.count, u.first_record + 1 as first_record
               from unread u join sources o on o.id = u.source join sessions s on s.id = o.session
               order by u.count desc, o.key, u.reason limit 1000";
    Ok(sqlx::query_as(sql).fetch_all(&app.db).await?)
}

/// Shows that the server is up.
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Health)))]
async fn health(State(app): State<App>) -> Json<Health> {
    let installation_id = app.settings.installation_id.clone();
    Json(Health { service: "kcap".into(), version: env!("CARGO_PKG_VERSION").into(), installation_id })
}

/// Says what is stored, and what is still to be indexed.
#[utoipa::path(get, path = "/api/status", responses((status = 200, body = ServerStatus)))]
async fn get_status(State(app): State<App>) -> Result<Json<ServerStatus>> {
    Ok(Json(status(&app).await?))
}

/// Lists records that are in the archive but were not understood.
#[utoipa::path(get, path = "/api/unread", responses((status = 200, body = Vec<Unread>)))]
async fn get_unread(State(app): State<App>) -> Result<Json<Vec<Unread>>> {
    Ok(Json(unread(&app).await?))
}

/// Starts deriving everything again from the archive. `/api/status` shows the progress.
#[utoipa::path(post, path = "/api/reindex", responses((status = 200, body = RebuildProgress)))]
async fn reindex(State(app): State<App>) -> Result<Json<RebuildProgress>> {
    rebuild::request(&app).await?;
    Ok(Json(rebuild::progress(&app).await?.unwrap_or_default()))
}
