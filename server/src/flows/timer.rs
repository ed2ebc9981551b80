//! What happens at a set time: wake-ups, and closing flows that their drivers forgot. With neither ahead, it only waits.

use std::{fs, future, time::Duration};

use kcap_api::{FlowId, Time};
use tokio::task::block_in_place;

use super::{reviewer::INTERRUPTED, rounds, snapshot, wakeups};
use crate::{ApiError, App, Result};

/// A timer stands still while a laptop sleeps, so a long wait looks at the clock this often.
const LONGEST_NAP: Duration = Duration::from_secs(300);

pub(super) async fn work(app: App) -> Result<()> {
    let sql = "update flow_rounds set outcome = 'failed', report = $2, ended_at = now()
               where outcome = 'running' and started_at < $1";
    sqlx::query(sql).bind(app.started_at).bind(INTERRUPTED).execute(&app.db).await?;
    super::announce(&app);
    let mut changed = app.flows.changed.subscribe();
    loop {
        let next = [wakeups::deliver(&app).await?, tidy(&app).await?].into_iter().flatten().min();
        tokio::select! {
            changed = changed.changed() => changed.map_err(ApiError::internal)?,
            () = until(next) => {}
        }
    }
}

async fn until(time: Option<Time>) {
    let Some(time) = time else { return future::pending().await };
    while let Ok(left) = Duration::try_from(time.0.duration_since(Time::now().0)) {
        tokio::time::sleep(left.min(LONGEST_NAP)).await;
    }
}

/// Closes flows that have had no round for a day, and returns when the next will have.
async fn tidy(app: &App) -> Result<Option<Time>> {
    let turn = app.flows.reviews.lock().await;
    let sql = "select flow_run_id, used_at + interval '1 day' from flows where closed_at is null order by 2";
    let open: Vec<(FlowId, Time)> = sqlx::query_as(sql).fetch_all(&app.db).await?;
    // A crash, a restore or a deleted session can leave a snapshot without its flow.
    for snapshot in fs::read_dir(snapshot::all(app)).into_iter().flatten().flatten() {
        if open.iter().all(|(id, _)| snapshot.file_name() != id.as_str())
            && let Err(error) = block_in_place(|| snapshot::remove(&snapshot.path()))
        {
            tracing::warn!("cannot remove {}: {error}", snapshot.path().display());
        }
    }
    drop(turn);
    for (id, expiry) in open {
        if expiry > Time::now() {
            return Ok(Some(expiry));
        }
        rounds::close(app.clone(), id).await?;
    }
    Ok(None)
}
