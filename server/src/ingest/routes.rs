//! The routes that kcap's own recorder uses.

use axum::{
    Json,
    body::{Body, Bytes},
    extract::State,
    http::StatusCode,
    response::Response,
};
use futures_util::TryStreamExt;
use kcap_api::{
    ingest::{MAX_BATCH_BYTES, Receipt, SourceCursor, SourceStamp, Stamps},
    status::{Pending, Scope},
};
use tokio::task::block_in_place;
use utoipa_axum::routes;

use super::Parcel;
use crate::{ApiError, App, Result, Routes, db, http::quick_json, search};

/// A request of more bytes or shipments is part of an import. Live recording never waits for the index.
const BULK_BYTES: usize = 1 << 20;
const BULK_SHIPMENTS: usize = 200;

pub(crate) fn routes(api: Routes) -> Routes {
    let api = super::events::routes(api).add(Scope::Record, routes!(ingest)).add(Scope::Record, routes!(stamps));
    api.add(Scope::Record, routes!(cursors))
        .add(Scope::Record, routes!(count_empty))
        .add(Scope::Record, routes!(settle))
}

/// Reads a body of records. Only a few are held at once, so that many senders cannot exhaust memory.
pub(crate) async fn admit(app: &App, body: Body) -> Result<(Bytes, tokio::sync::SemaphorePermit<'_>)> {
    let too_large = || {
        let message = format!("a request holds at most {} MiB of records; nothing was stored", MAX_BATCH_BYTES >> 20);
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    // Room that is never written to costs nothing, while growing would hold a large body several times over.
    let room = axum::body::HttpBody::size_hint(&body).exact().map_or(MAX_BATCH_BYTES, |announced| announced as usize);
    if room > MAX_BATCH_BYTES {
        return Err(too_large());
    }
    let permit = app.ingest_slots.acquire().await.map_err(ApiError::internal)?;
    let read = async {
        let (mut pieces, mut whole) = (body.into_data_stream(), Vec::with_capacity(room));
        while let Some(piece) =
            pieces.try_next().await.map_err(|_| ApiError::bad_request("the records were cut short"))?
        {
            if whole.len() + piece.len() > room {
                return Err(too_large());
            }
            whole.extend_from_slice(&piece);
        }
        Ok(Bytes::from(whole))
    };
    let read = tokio::time::timeout(std::time::Duration::from_secs(120), read).await;
    let body =
        read.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the records took too long to arrive"))??;
    app.custody.counters.received_bytes.fetch_add(body.len() as u64, std::sync::atomic::Ordering::Relaxed);
    Ok((body, permit))
}

/// Stores shipments of records in one transaction. The body is lines: a shipment, its records, the next shipment.
#[utoipa::path(
    post,
    path = "/api/ingest",
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, body = Vec<Receipt>))
)]
async fn ingest(State(app): State<App>, body: Body) -> Result<Json<Vec<Receipt>>> {
    let (body, _slot) = admit(&app, body).await?;
    // Checking is several times faster than converting, and nearly every body needs no conversion.
    let text = std::str::from_utf8(&body).map_or_else(|_| String::from_utf8_lossy(&body), Into::into);
    let parcels = block_in_place(|| Parcel::parse_all(&app, &text))?;
    let is_bulk = body.len() > BULK_BYTES || parcels.len() > BULK_SHIPMENTS;
    drop(text);
    drop(body);
    if is_bulk {
        if app.traffic.note_import() {
            db::close_idle(&app.db).await;
        }
        search::keep_pace(&app).await;
    }
    Ok(Json(super::store(&app, parcels).await?))
}

/// Lists every source's stamp, and the sessions that were deleted.
#[utoipa::path(get, path = "/api/ingest/stamps", responses((status = 200, body = Stamps)))]
async fn stamps(State(app): State<App>) -> Result<Response> {
    let sql = "select coalesce(array_agg(key), '{}'), coalesce(array_agg(stamp), '{}'), array(select session_key from tombstones) from sources";
    let (keys, stamps, deleted): (Vec<String>, Vec<String>, _) = sqlx::query_as(sql).fetch_one(&app.db).await?;
    let sources = keys.into_iter().zip(stamps).map(|(key, stamp)| SourceStamp(key.into(), stamp.into())).collect();
    quick_json(&Stamps { sources, deleted, indexed: search::is_settled(&app) })
}

/// Returns the cursors of those sources, named by key, that are stored.
#[utoipa::path(post, path = "/api/ingest/cursors", responses((status = 200, body = Vec<SourceCursor>)))]
async fn cursors(State(app): State<App>, Json(keys): Json<Vec<String>>) -> Result<Json<Vec<SourceCursor>>> {
    let sql = "select key, generation, position, cursor from sources where key = any($1)";
    Ok(Json(sqlx::query_as(sql).bind(keys).fetch_all(&app.db).await?))
}

/// Counts those of the sessions, named by id without dashes, that are stored and hold no message, and so are not listed.
#[utoipa::path(post, path = "/api/ingest/empty", responses((status = 200, body = i64)))]
async fn count_empty(State(app): State<App>, Json(keys): Json<Vec<String>>) -> Result<Json<i64>> {
    let sql = "select count(*) from sessions where not listed and key = any($1)";
    Ok(Json(sqlx::query_scalar(sql).bind(keys).fetch_one(&app.db).await?))
}

/// Answers once everything stored so far is found by keyword.
#[utoipa::path(post, path = "/api/ingest/settle", responses((status = 200, body = Pending)))]
async fn settle(State(app): State<App>) -> Result<Json<Pending>> {
    tokio::try_join!(search::settle(&app), crate::plans::catch_up(&app))?;
    Ok(Json(search::pending(&app).await?))
}
