//! Reading flows, and waiting for a round to end.

use std::time::Duration;

use kcap_api::{
    FlowId,
    flows::{Flow, FlowQuery, FlowStatus, Round},
};
use tokio::time::{Instant, timeout_at};

use super::asker;
use crate::{ApiError, App, Result};

#[derive(sqlx::FromRow)]
struct RoundRow {
    flow_run_id: FlowId,
    #[sqlx(flatten)]
    round: Round,
}

/// Open flows first, and then the newest.
pub async fn list(app: &App, query: &FlowQuery) -> Result<Vec<Flow>> {
    select(app, None, query).await
}

pub async fn get(app: &App, id: &FlowId) -> Result<Flow> {
    let found = select(app, Some(id), &FlowQuery::default()).await?.pop();
    found.ok_or_else(|| ApiError::not_found(format!("there is no flow {id}; `kcap flows list --all` lists them")))
}

async fn select(app: &App, id: Option<&FlowId>, query: &FlowQuery) -> Result<Vec<Flow>> {
    let folder = query.folder.as_deref().map(asker::project).transpose()?.map(|(top, _)| top.display().to_string());
    // One view of both tables, so that a status never disagrees with its last round.
    let mut tx = app.db.begin_with("begin isolation level repeatable read, read only").await?;
    let sql = "select f.*, s.session_id,
                      case when closed_at is not null then 'closed' when outcome = 'running' then 'running'
                           when outcome = 'findings' then 'waiting' when outcome = 'clean' then 'completed'
                           else 'failed' end as status
               from flows f left join sessions s on s.id = f.session
               left join lateral (
                   select outcome from flow_rounds where flow_run_id = f.flow_run_id order by number desc limit 1
               ) latest on true
               where ($1::text is null or flow_run_id = $1) and ($2::text is null or f.folder = $2)
                 and (closed_at is null or not $3)
               order by closed_at is not null, f.created_at desc limit $4";
    let select = sqlx::query_as(sql).bind(id).bind(folder).bind(query.open).bind(i64::from(query.limit.unwrap_or(50)));
    let mut flows: Vec<Flow> = select.fetch_all(&mut *tx).await?;
    let ids: Vec<_> = flows.iter().map(|flow| flow.flow_run_id.as_str()).collect();
    let sql = "select * from flow_rounds where flow_run_id = any($1) order by number";
    let rounds: Vec<RoundRow> = sqlx::query_as(sql).bind(ids).fetch_all(&mut *tx).await?;
    tx.commit().await?;
    for RoundRow { flow_run_id, round } in rounds {
        if let Some(flow) = flows.iter_mut().find(|flow| flow.flow_run_id == flow_run_id) {
            flow.rounds.push(round);
        }
    }
    Ok(flows)
}

/// The flow once no round is running, or as it is when `patience` runs out.
pub(super) async fn settled(app: &App, id: &FlowId, patience: Duration) -> Result<Flow> {
    let (mut changed, deadline) = (app.flows.changed.subscribe(), Instant::now() + patience);
    loop {
        let flow = get(app, id).await?;
        let change = app.stopping.run_until_cancelled(timeout_at(deadline, changed.changed()));
        if flow.status != FlowStatus::Running || !matches!(change.await, Some(Ok(_))) {
            return Ok(flow);
        }
    }
}
