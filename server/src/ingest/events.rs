//! The route by which any program records sessions, in the neutral event format.

use std::collections::BTreeMap;

use axum::{Json, body::Body, extract::State};
use kcap_api::{
    Repo, Time,
    ingest::{Receipt, Shipment, SourceKind, Workspace},
    status::Scope,
};
use kcap_transcript::{NeutralEvent, NeutralType};
use serde::Serialize;
use tokio::task::block_in_place;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Parcel, routes::admit};
use crate::{ApiError, App, Result, Routes};

const SENDER: &str = "events";
const MOST_SESSIONS: usize = 10_000;

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Record, routes!(post_events))
}

#[derive(Serialize, ToSchema)]
struct EventsReceipt {
    stored: usize,
    /// Those of sessions that were deleted, and take no more.
    refused: usize,
}

/// What one request holds of one session.
struct Batch {
    shipment: Shipment,
    records: String,
    workspace: Option<Workspace>,
}

/// Stores events, one on each line, in one transaction. If any line is not valid, nothing is stored.
#[utoipa::path(
    post,
    path = "/api/events",
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, body = EventsReceipt))
)]
async fn post_events(State(app): State<App>, body: Body) -> Result<Json<EventsReceipt>> {
    let (body, _slot) = admit(&app, body).await?;
    let batches = block_in_place(|| by_session(&String::from_utf8_lossy(&body)))?;
    let pack = || -> Result<Vec<Parcel>> {
        let events = batches.iter().map(|batch| Parcel::new(&app, batch.shipment.clone(), &batch.records));
        let places = batches.iter().filter_map(|Batch { shipment, workspace, .. }| {
            let session = (&shipment.vendor, &shipment.session_id);
            Some(Parcel::of_record(&app, SENDER, SourceKind::Workspace, session, workspace.as_ref()?))
        });
        events.chain(places).collect()
    };
    let receipts = super::store(&app, block_in_place(pack)?).await?;
    let count = |deleted: bool| {
        let wanted =
            batches.iter().zip(&receipts).filter(|(_, receipt)| matches!(receipt, Receipt::Deleted) == deleted);
        wanted.map(|(batch, _)| batch.shipment.records).sum()
    };
    Ok(Json(EventsReceipt { stored: count(false), refused: count(true) }))
}

fn by_session(body: &str) -> Result<Vec<Batch>> {
    let mut batches = BTreeMap::new();
    for (line, number) in
        body.trim_start_matches('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty())
    {
        let refuse = |why: &str| ApiError::bad_request(format!("line {number}: {why}; nothing was stored"));
        let event = NeutralEvent::parse(line).map_err(|why| refuse(&why))?;
        let batch = batches.entry(event.session_id.key()).or_insert_with_key(|session| Batch {
            shipment: Shipment {
                key: format!("{SENDER}/{session}"),
                kind: SourceKind::Transcript,
                vendor: event.agent.clone(),
                session_id: event.session_id.clone(),
                agent_id: None,
                at: None,
                records: 0,
                modified_at: Time::now(),
                stamp: String::new(),
                cursor: String::new(),
            },
            records: String::new(),
            workspace: None,
        });
        batch.shipment.records += 1;
        batch.records.extend([&event.to_record(), "\n"]);
        let repo = event.repo.as_deref().and_then(|repo| repo.rsplit_once('/'));
        if let Some((owner, name)) = repo.filter(|_| event.r#type == NeutralType::Session) {
            batch.workspace = Some(Workspace { repo: Some(Repo::new(owner, name)), ..Workspace::default() });
        }
        if batches.len() > MOST_SESSIONS {
            return Err(refuse(&format!("a request holds at most {MOST_SESSIONS} sessions")));
        }
    }
    Ok(batches.into_values().collect())
}
