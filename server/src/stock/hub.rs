//! As much of a SignalR hub as the stock client's watchers use.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use kcap_api::{AgentId, SessionId, SetTitle, ingest::MAX_BATCH_BYTES, status::Scope};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use utoipa_axum::routes;

use super::lines::{Batch, last_line_number, store_lines};
use crate::{ApiError, App, Result, Routes, access::Caller, sessions};

/// Ends each message, wherever the frames are cut.
const END: u8 = 0x1e;
/// The client gives up after 30 seconds of silence.
const PING_EVERY: Duration = Duration::from_secs(10);
const INVOCATION: u8 = 1;
const COMPLETION: u8 = 3;
const PING: u8 = 6;
const CLOSE: u8 = 7;

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Record, routes!(negotiate)).add(Scope::Record, routes!(connect))
}

/// Offers WebSockets as the hub's one transport.
#[utoipa::path(post, path = "/hubs/sessions/negotiate", responses((status = 200, body = Object)))]
async fn negotiate() -> Json<Value> {
    let id = uuid::Uuid::new_v4();
    let transports = json!([{ "transport": "WebSockets", "transferFormats": ["Text"] }]);
    Json(json!({ "negotiateVersion": 1, "connectionId": id, "connectionToken": id, "availableTransports": transports }))
}

/// Upgrades to the hub, which takes a transcript's lines as they are written.
#[utoipa::path(get, path = "/hubs/sessions", responses((status = 101)))]
async fn connect(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    // The upgrade is a GET, which a browser's cookie alone would pass.
    if !caller.may_write {
        return Err(ApiError::forbidden("the hub needs a bearer token"));
    }
    Ok(upgrade.max_message_size(MAX_BATCH_BYTES).max_frame_size(MAX_BATCH_BYTES).on_upgrade(async move |socket| {
        if let Some(Err(error)) = app.stopping.run_until_cancelled(serve(&app, &caller, socket)).await {
            tracing::debug!("a stock watcher was disconnected: {error}");
        }
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Received<'a> {
    /// Absent in the handshake.
    r#type: Option<u8>,
    protocol: Option<String>,
    invocation_id: Option<String>,
    #[serde(default)]
    target: String,
    #[serde(default, borrow)]
    arguments: Vec<&'a RawValue>,
}

async fn serve(app: &App, caller: &Caller, mut socket: WebSocket) -> anyhow::Result<()> {
    let framed = |message: Value| Message::text(format!("{message}{}", END as char));
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_EVERY, PING_EVERY);
    let mut pending = Vec::new();
    loop {
        let frame = tokio::select! {
            frame = socket.recv() => frame,
            _ = pings.tick() => {
                socket.send(framed(json!({ "type": PING }))).await?;
                continue;
            }
        };
        let data = match frame.transpose()? {
            None | Some(Message::Close(_)) => return Ok(()),
            Some(Message::Ping(_) | Message::Pong(_)) => continue,
            Some(frame) => frame.into_data(),
        };
        anyhow::ensure!(app.keys.is_live(&caller.token_id), "its token was revoked");
        for part in data.split_inclusive(|byte| *byte == END) {
            pending.extend_from_slice(part);
            anyhow::ensure!(pending.len() <= MAX_BATCH_BYTES, "its message was too long");
            if pending.pop_if(|last| *last == END).is_none() {
                continue;
            }
            let message = std::mem::take(&mut pending);
            let received: Received = serde_json::from_slice(&message)?;
            let answer = match received.r#type {
                None if received.protocol.as_deref() == Some("json") => Some(json!({})),
                None => Some(json!({ "error": "this hub speaks only the json protocol" })),
                Some(CLOSE) => return Ok(()),
                Some(INVOCATION) => {
                    let outcome = invoke(app, &received).await;
                    received.invocation_id.map(|id| match outcome {
                        Ok(Value::Null) => json!({ "type": COMPLETION, "invocationId": id }),
                        Ok(result) => json!({ "type": COMPLETION, "invocationId": id, "result": result }),
                        Err(error) => json!({ "type": COMPLETION, "invocationId": id, "error": error.message }),
                    })
                }
                Some(_) => None,
            };
            if let Some(answer) = answer {
                socket.send(framed(answer)).await?;
            }
        }
    }
}

impl Received<'_> {
    fn argument<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        serde_json::from_str(self.arguments.get(index).map_or("null", |raw| raw.get()))
            .map_err(|cause| ApiError::bad_request(format!("argument {index} is not valid: {cause}")))
    }
}

async fn invoke(app: &App, call: &Received<'_>) -> Result<Value> {
    let next_line = async |session: SessionId, agent: Option<AgentId>| {
        Ok::<_, ApiError>(last_line_number(app, &session, agent.as_ref()).await? + 1)
    };
    match call.target.as_str() {
        "WatcherConnect" => Ok(next_line(call.argument(0)?, call.argument(1)?).await?.into()),
        name @ ("SendTranscriptBatch2" | "SendTranscriptBatchAcked") => {
            let _slot = app.ingest_slots.acquire().await.map_err(ApiError::internal)?;
            let batch: Batch = call.argument(0)?;
            let (session, agent) = (batch.session_id.clone(), batch.agent_id.clone());
            store_lines(app, batch).await?;
            Ok(if name.ends_with("Acked") {
                json!({ "next_line_number": next_line(session, agent).await? })
            } else {
                Value::Null
            })
        }
        "UpdateTitle" => {
            sessions::set_title(app, SetTitle { session_id: call.argument(0)?, title: call.argument(1)?, auto: true })
                .await?;
            Ok(Value::Null)
        }
        // The first is the start of the first prompt, which is a session's title until it has a better one anyway.
        "SendTitle" | "WatcherDrainComplete" => Ok(Value::Null),
        other => Err(ApiError::not_found(format!("this hub has no method {}", kcap_api::text::one_line(other, 60)))),
    }
}
