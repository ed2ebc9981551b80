//! Steering an agent: answering it, changing a setting, cancelling, stopping and resuming.

use std::time::Duration;

use kcap_api::{
    HostedId,
    hosting::{Answer, Environment, Hosted, HostedState, Role, SettingChange},
};
use tokio::sync::oneshot;

use super::{
    journal::Journal,
    life,
    machine::ensure_on,
    row::{self, Row},
    settings,
    slot::{Extras, Live, Order, Reply},
    waiting,
};
use crate::{ApiError, App, Result};

const PATIENCE: Duration = Duration::from_secs(30);

async fn order(live: Live, order: impl FnOnce(Reply) -> Order) -> Result<()> {
    let (reply, replied) = oneshot::channel();
    let _ = live.orders.send(order(reply));
    match tokio::time::timeout(PATIENCE, replied).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(ApiError::conflict("the agent has just ended")),
        Err(_) => Err(ApiError::conflict("the agent does not respond; `kcap agent stop` ends it")),
    }
}

/// Fails for an agent that another feature steers.
pub(super) async fn ensure_steerable(app: &App, id: &HostedId) -> Result<()> {
    match Row::load(app, id).await?.role {
        Role::Worker => Ok(()),
        Role::ReadOnly => {
            Err(ApiError::conflict(format!("{id} is a reviewer; it can be watched and stopped, not steered")))
        }
    }
}

pub async fn answer(app: &App, id: &HostedId, ask: i32, answer: Answer) -> Result<Hosted> {
    ensure_on(app).await?;
    let live = app.hosting.slot(id).live().ok_or_else(waiting::no_longer_open)?;
    order(live, |reply| Order::Answer(ask, answer, reply)).await?;
    row::get(app, id).await
}

/// Changes a setting, now and whenever the agent is resumed.
pub async fn set(app: &App, id: &HostedId, change: SettingChange) -> Result<Hosted> {
    ensure_on(app).await?;
    let slot = app.hosting.slot(id);
    let turn = slot.turn.lock().await;
    let (row, live) = Row::settled(app, id).await?;
    let change = settings::checked(&row.settings, &change.id, &change.value)?;
    if let Some(live) = live {
        drop(turn);
        order(live, |reply| Order::Set(change, reply)).await?;
    } else {
        let mut journal = Journal::new(app, row);
        settings::assign(&mut journal.row.settings, &change.id, &change.value);
        journal.row.chosen.insert(change.id, change.value);
        journal.flush(None).await?;
    }
    row::get(app, id).await
}

/// Asks the agent to end its turn. Queued messages follow as usual.
pub async fn cancel(app: &App, id: &HostedId) -> Result<Hosted> {
    if let Some(live) = app.hosting.slot(id).live() {
        order(live, Order::Cancel).await?;
    }
    row::get(app, id).await
}

/// Returns once its processes are gone. Its worktree and its queued messages stay.
pub async fn stop(app: &App, id: &HostedId) -> Result<Hosted> {
    let slot = app.hosting.slot(id);
    let _turn = slot.turn.lock().await;
    life::end(&slot, HostedState::Stopped).await;
    let row = Row::load(app, id).await?;
    if row.state != HostedState::Stopped && row.is_resumable() {
        let mut journal = Journal::new(app, row);
        journal.close(None, HostedState::Stopped, None);
        journal.flush(None).await?;
    }
    // Its keys are no longer needed.
    slot.held().environment = None;
    row::get(app, id).await
}

/// Gives an agent a process again, and returns once its session is open.
pub async fn resume(
    app: &App,
    id: &HostedId,
    environment: Option<Environment>,
    extras: Option<Extras>,
) -> Result<Hosted> {
    ensure_on(app).await?;
    let slot = app.hosting.slot(id);
    let turn = slot.turn.lock().await;
    let (row, None) = Row::settled(app, id).await? else { return row::get(app, id).await };
    {
        let mut held = slot.held();
        (held.environment, held.extras) = (environment.or(held.environment.take()), extras.or(held.extras.take()));
    }
    if !row.can_wake(app) {
        return Err(row.cannot_resume());
    }
    let opened = life::wake(app, row, life::seat(app).await?).await?;
    drop(turn);
    opened.await.map_err(ApiError::internal)??;
    row::get(app, id).await
}
