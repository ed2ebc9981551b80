//! A session's write to the ledger.

use kcap_api::SessionId;

use super::read::{self, Row};
use crate::{
    App, Result,
    changes::{ChangeKind, Write},
    sessions::{self, SessionRef},
};

pub(super) struct Writer {
    pub write: Write,
    pub session: SessionRef,
}

/// A declared plan.
pub(super) struct Target {
    pub id: i32,
    pub plan_id: String,
}

pub(super) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}

impl Writer {
    pub async fn begin(app: &App, id: &SessionId) -> Result<Self> {
        let session = sessions::find_soon(app, id).await?;
        Ok(Self { write: Write::begin(app).await?, session })
    }

    /// The plan of this id, or without one the session's current plan.
    pub async fn plan(&mut self, plan_id: Option<&str>) -> Result<Option<Row>> {
        match plan_id {
            Some(plan_id) => read::find(self.write.db(), plan_id).await.map(Some),
            None => Ok(read::rows_of(self.write.db(), self.session.id).await?.into_iter().next()),
        }
    }

    /// The declared plan to write to: `known`, or a new one. Only its transcript changes a plan that was read from one, so
    /// a declared plan takes over its id and its session.
    pub async fn target(&mut self, known: Option<&Row>) -> Result<Target> {
        let plan_id = known.map_or_else(new_id, |row| row.plan_id.clone());
        match known {
            Some(row) if row.read_from.is_none() => return Ok(Target { id: row.id, plan_id }),
            Some(row) => {
                let sql = "update plans set plan_id = $2 where id = $1";
                sqlx::query(sql).bind(row.id).bind(new_id()).execute(self.write.db()).await?;
            }
            None => {}
        }
        let sql = "with plan as (insert into plans (plan_id, source) values ($1, 'mcp') returning id),
                   taken as (insert into plan_sessions select id, session, wrote_at from plan, plan_sessions w where w.plan = $2)
                   select id from plan";
        let id =
            sqlx::query_scalar(sql).bind(&plan_id).bind(known.map(|row| row.id)).fetch_one(self.write.db()).await?;
        Ok(Target { id, plan_id })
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
