//! The lines of a transcript, which the stock client sends in any order and more than once.

use std::collections::BTreeMap;

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
    http::StatusCode,
};
use kcap_api::{
    AgentId, SessionId, Time, Vendor,
    ingest::{Receipt, Shipment, SourceKind},
    status::Scope,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{SENDER, claude, with_dashes};
use crate::{
    ApiError, App, Result, Routes,
    archive::Precedence,
    changes::Write,
    ingest::{self, Parcel, store_in},
    projection::rebuild,
    sessions,
};

/// The types of the lines that the client sends in place of one it could not.
const PLACEHOLDERS: [&str; 3] = ["redacted_oversize_line", "redacted_unparsable_line", "kcap_capture_loss"];

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Record, routes!(transcript)).add(Scope::Record, routes!(last_line))
}

fn transcript_key(session: &SessionId, agent: Option<&AgentId>) -> String {
    format!("{SENDER}/transcript/{}/{}", session.key(), agent.map(AgentId::key).unwrap_or_default())
}

#[derive(Deserialize, ToSchema)]
pub struct Batch {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    /// `claude` by default.
    pub vendor: Option<Vendor>,
    /// The agent's own lines.
    pub lines: Vec<String>,
    /// Each line's place in its file, from 0. Without them, the lines follow those already stored.
    pub line_numbers: Option<Vec<i32>>,
    /// Asks for a refusal if a line is not understood. It is stored all the same.
    pub strict: Option<bool>,
}

/// Which lines of a file are stored. It is kept as the source's cursor.
#[derive(Default, Serialize, Deserialize)]
struct Held {
    /// Runs of line numbers: the first of each, and its last.
    runs: BTreeMap<i32, i32>,
    placeholders: Vec<i32>,
}

impl Held {
    async fn load(db: impl sqlx::PgExecutor<'_>, key: &str) -> Result<Self> {
        let cursor: Option<String> =
            sqlx::query_scalar("select cursor from sources where key = $1").bind(key).fetch_optional(db).await?;
        Ok(cursor.and_then(|cursor| serde_json::from_str(&cursor).ok()).unwrap_or_default())
    }

    fn last(&self) -> i32 {
        self.runs.last_key_value().map_or(-1, |(_, last)| *last)
    }

    /// Whether a line is new, or the real one in place of a placeholder. It then counts as held.
    fn admit(&mut self, number: i32, line: &str) -> bool {
        let is_placeholder = line.len() < 1000
            && serde_json::from_str::<Value>(line)
                .is_ok_and(|record| PLACEHOLDERS.iter().any(|kind| record["type"] == *kind));
        match self.runs.range_mut(..=number).next_back() {
            Some((_, last)) if number <= *last => {
                let replaces = !is_placeholder && self.placeholders.contains(&number);
                self.placeholders.retain(|held| !(replaces && *held == number));
                return replaces;
            }
            Some((_, last)) if number - 1 == *last => *last = number,
            _ => drop(self.runs.insert(number, number)),
        }
        self.placeholders.extend(is_placeholder.then_some(number));
        true
    }
}

/// Stores each line once, whatever the order, and returns how many were not understood.
pub async fn store_lines(app: &App, batch: Batch) -> Result<i32> {
    if batch
        .line_numbers
        .as_ref()
        .is_some_and(|numbers| numbers.len() != batch.lines.len() || numbers.iter().any(|n| !(0..1 << 30).contains(n)))
    {
        return Err(ApiError::bad_request("line_numbers needs one number, from 0 up, for each line"));
    }
    let key = transcript_key(&batch.session_id, batch.agent_id.as_ref());
    let mut write = Write::begin(app).await?;
    let mut held = Held::load(write.db(), &key).await?;
    let last = held.last();
    let numbers = batch.line_numbers.unwrap_or_else(|| (last + 1..).take(batch.lines.len()).collect());
    let fresh: BTreeMap<i32, &String> =
        numbers.into_iter().zip(&batch.lines).filter(|(number, line)| held.admit(*number, line)).collect();
    let Some(&first) = fresh.keys().next() else { return Ok(0) };
    let text: String =
        fresh.values().flat_map(|line| [line.trim_end_matches(['\r', '\n']).replace('\n', " "), "\n".into()]).collect();
    let shipment = Shipment {
        key,
        kind: SourceKind::Transcript,
        vendor: batch.vendor.unwrap_or_else(claude),
        session_id: with_dashes(batch.session_id.clone()),
        agent_id: batch.agent_id,
        at: None,
        records: fresh.len(),
        modified_at: Time::now(),
        stamp: String::new(),
        cursor: serde_json::to_string(&held)?,
    };
    let mut parcel = block_in_place(|| Parcel::new(app, shipment, &text))?;
    (parcel.precedence, parcel.lines) = (Precedence::StockClient, Some(fresh.into_keys().collect()));
    let Some(Receipt::Stored { unread }) = store_in(app, &mut write, vec![parcel]).await?.pop() else { return Ok(0) };
    if first <= last {
        let session = sessions::find_in(write.db(), batch.session_id.as_str()).await?;
        rebuild::session(app, &mut write, session.id).await?;
    }
    write.commit().await?;
    Ok(unread)
}

/// The number of the last stored line of a thread; -1 if there is none.
pub async fn last_line_number(app: &App, session: &SessionId, agent: Option<&AgentId>) -> Result<i32> {
    Ok(Held::load(&app.db, &transcript_key(session, agent)).await?.last())
}

/// Stores lines of a transcript, each once.
#[utoipa::path(post, path = "/hooks/transcript", request_body = Batch, responses((status = 200, body = Object)))]
async fn transcript(State(app): State<App>, body: Body) -> Result<Json<Value>> {
    let (body, _slot) = ingest::admit(&app, body).await?;
    let batch: Batch = serde_json::from_slice(&body)
        .map_err(|cause| ApiError::bad_request(format!("the batch is not valid: {cause}")))?;
    drop(body);
    let strict = batch.strict.unwrap_or_default();
    match store_lines(&app, batch).await? {
        unread if strict && unread > 0 => Err(ApiError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!("the lines are stored, but {unread} were not understood"),
        )),
        unread => Ok(Json(json!({ "unread": unread }))),
    }
}

#[derive(Deserialize, IntoParams)]
struct Thread {
    #[serde(rename = "agentId")]
    agent_id: Option<AgentId>,
}

/// Says after which line a thread's upload should go on.
#[utoipa::path(get, path = "/api/sessions/{id}/last-line", params(("id" = String, Path), Thread), responses((status = 200, body = Object)))]
async fn last_line(
    State(app): State<App>,
    Path(id): Path<SessionId>,
    Query(thread): Query<Thread>,
) -> Result<Json<Value>> {
    let sql = "select exists (select from sessions where key = $1)";
    if !sqlx::query_scalar::<_, bool>(sql).bind(id.key()).fetch_one(&app.db).await? {
        return Err(ApiError::not_found(format!("there is no session {id}")));
    }
    Ok(Json(json!({ "last_line_number": last_line_number(&app, &id, thread.agent_id.as_ref()).await? })))
}
