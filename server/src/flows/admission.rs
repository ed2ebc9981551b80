//! The limit on how many agents flows launch in an hour. It holds whoever asks, so no loop of agents gets round it.

use axum::http::StatusCode;
use kcap_api::HostedId;
use sqlx::PgConnection;

use crate::{ApiError, Result};

const MOST_IN_AN_HOUR: i64 = 30;

/// Counts one more launch, and returns the id that the agent is to have. A reviewer has no depth.
pub(super) async fn admit(db: &mut PgConnection, depth: Option<i32>) -> Result<HostedId> {
    let agent: HostedId = super::new_id()?;
    let sql = "insert into flow_launches (agent, depth) select $1, $2
               where (select count(*) from flow_launches where launched_at > now() - interval '1 hour') < $3";
    if sqlx::query(sql).bind(&agent).bind(depth).bind(MOST_IN_AN_HOUR).execute(db).await?.rows_affected() == 0 {
        let message =
            format!("flows have started {MOST_IN_AN_HOUR} agents and rounds in the last hour; try again later");
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
    }
    Ok(agent)
}
