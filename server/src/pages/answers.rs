//! Answering a page, closing it, and waiting for either.

use std::time::Duration;

use kcap_api::{
    Time,
    pages::{Answer, Closing, LONGEST_WAIT_SECONDS, Results, WaitOutcome, WaitQuery, Waited},
};
use sqlx::types::Json;
use tokio::{sync::Notify, time::Instant};

use super::{fields, read};
use crate::{ApiError, App, Result};

/// Some page was answered, closed or deleted.
pub(super) static CHANGED: Notify = Notify::const_new();

/// Of one version, by default the latest.
pub async fn results(app: &App, id: &str, version: Option<i32>) -> Result<Results> {
    let sql = "select page_id as artefact_id, version, coalesce(fields, '[]') as fields, answers, answered_at, closed, closes_at
               from page_view where page_id = $1 and version = coalesce($2, latest_version)";
    let results: Results = sqlx::query_as(sql)
        .bind(id)
        .bind(version)
        .fetch_optional(&app.db)
        .await?
        .ok_or_else(|| read::missing(id, version))?;
    if results.fields.is_empty() {
        return Err(ApiError::conflict("this page asks nothing; publish it with a response schema"));
    }
    Ok(results)
}

/// Replaces the version's answer.
pub(super) async fn answer(app: &App, id: &str, given: Answer) -> Result<Results> {
    let asked = results(app, id, Some(given.version)).await?;
    let replies = fields::checked_replies(app, &asked.fields, given.answers)?;
    let sql = "update page_versions set answers = $3, answered_at = now()
               where page_id = $1 and version = $2 and coalesce(closes_at > now(), true)";
    if sqlx::query(sql).bind(id).bind(asked.version).bind(Json(replies)).execute(&app.db).await?.rows_affected() == 0 {
        return Err(ApiError::conflict("this version is closed to answers; reopen it first"));
    }
    CHANGED.notify_waiters();
    results(app, id, Some(asked.version)).await
}

pub(super) async fn close(app: &App, id: &str, closing: Closing) -> Result<Results> {
    let version = results(app, id, closing.version).await?.version;
    let sql = "update page_versions set closes_at = case when $3 then least(closes_at, now()) end where page_id = $1 and version = $2";
    sqlx::query(sql).bind(id).bind(version).bind(closing.closed.unwrap_or(true)).execute(&app.db).await?;
    CHANGED.notify_waiters();
    results(app, id, Some(version)).await
}

pub(super) async fn wait(app: &App, id: &str, mut query: WaitQuery) -> Result<Waited> {
    let until = Instant::now() + Duration::from_secs(query.timeout_s.unwrap_or(300).min(LONGEST_WAIT_SECONDS));
    loop {
        // Made before the read, so that an answer just after it is not missed.
        let changed = CHANGED.notified();
        let results = results(app, id, query.version).await?;
        query.version = Some(results.version);
        let outcome = match (&results.answers, results.closed) {
            (Some(_), _) => WaitOutcome::Answered,
            (None, true) => WaitOutcome::Closed,
            (None, false) => WaitOutcome::TimedOut,
        };
        let left = until.saturating_duration_since(Instant::now());
        if outcome != WaitOutcome::TimedOut || left.is_zero() || app.stopping.is_cancelled() {
            return Ok(Waited { outcome, results });
        }
        let to_deadline =
            results.closes_at.map(|end| Duration::from_millis((end.millis() - Time::now().millis()).max(50) as u64));
        tokio::select! {
            () = changed => {}
            () = app.stopping.cancelled() => {}
            () = tokio::time::sleep(left.min(to_deadline.unwrap_or(left))) => {}
        }
    }
}
