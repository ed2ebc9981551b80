//! A session's write to the ledger.

use std::time::Duration;

use axum::http::StatusCode;
use kcap_api::SessionId;

use super::read::{self, Row};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::{self, SessionRef},
};

/// An agent's first tool call can arrive before the recorder has stored its session.
const WAIT_FOR_SESSION: Duration = Duration::from_secs(2);

pub(super) struct Writer {
    pub write: Write,
    pub session: SessionRef,
}

/// A declared plan.
pub(super) struct Target {
    pub id: i32,
    pub plan_id: String,
}

impl Target {
    /// `None` for a plan that was read from a transcript, which only that transcript changes.
    pub fn of(row: &Row) -> Option<Self> {
        row.read_from.is_none().then(|| Self { id: row.id, plan_id: row.plan_id.clone() })
    }
}

impl Writer {
    pub async fn begin(app: &App, id: &SessionId) -> Result<Self> {
        let (mut head, deadline) = (app.head.subscribe(), tokio::time::Instant::now() + WAIT_FOR_SESSION);
        let session = loop {
            match sessions::find(app, id.as_str()).await {
                Err(error) if error.status == StatusCode::NOT_FOUND => {}
                found => break found?,
            }
            if tokio::time::timeout_at(deadline, head.changed()).await.is_err() || deadline.elapsed() > Duration::ZERO {
                return Err(ApiError::not_found(format!(
                    "the session {id} is not being recorded, so it cannot have a plan; see `kcap status`"
                )));
            }
        };
        Ok(Self { write: Write::begin(app).await?, session })
    }

    /// The plan of this id, or without one the session's current plan.
    pub async fn plan(&mut self, plan_id: Option<&str>) -> Result<Option<Row>> {
        match plan_id {
            Some(plan_id) => read::find(self.write.db(), plan_id).await.map(Some),
            None => Ok(read::rows_of(self.write.db(), self.session.id).await?.into_iter().next()),
        }
    }

    pub async fn or_new(&mut self, known: Option<Target>) -> Result<Target> {
        if let Some(known) = known {
            return Ok(known);
        }
        let plan_id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
        let sql = "insert into plans (plan_id, source) values ($1, 'mcp') returning id";
        Ok(Target { id: sqlx::query_scalar(sql).bind(&plan_id).fetch_one(self.write.db()).await?, plan_id })
    }

    /// Makes it the session's current plan.
    pub async fn attach(&mut self, plan: &Target) -> Result<()> {
        let sql = "insert into plan_sessions values ($1, $2, clock_timestamp())
                   on conflict (plan, session) do update set wrote_at = excluded.wrote_at";
        sqlx::query(sql).bind(plan.id).bind(self.session.id).execute(self.write.db()).await?;
        Ok(())
    }

    pub async fn commit(mut self, plan: &Target) -> Result<()> {
        let sql = "select session from plan_sessions where plan = $1";
        for session in sqlx::query_scalar(sql).bind(plan.id).fetch_all(self.write.db()).await? {
            self.write.session_changed(ChangeKind::Session, session);
        }
        self.write.commit().await
    }
}
