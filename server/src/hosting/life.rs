//! Giving agents processes and taking them away: the cap, idle agents, and a restart of the server.

use std::panic::AssertUnwindSafe;

use axum::http::StatusCode;
use futures_util::FutureExt;
use kcap_api::{
    HostedId, MessageId,
    hosting::{Entry, HostedState, TurnEnd},
    text::counted,
};
use tokio::sync::{MutexGuard, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{
    journal::Journal,
    machine::{Switch, ensure_on},
    row::Row,
    run::{self, Interruptions},
    slot::{Live, Slot},
};
use crate::{ApiError, App, Result};

/// The right to start one process.
pub(super) struct Seat<'a> {
    _seating: MutexGuard<'a, ()>,
}

/// Finds room for one more live agent, if need be by releasing the one that has been idle for longest.
pub(super) async fn seat(app: &App) -> Result<Seat<'_>> {
    let (seat, most) = (Seat { _seating: app.hosting.seating.lock().await }, Switch::read(app)?.max_live);
    let sql = "select id from hosted_agents where state = 'idle' order by changed_at";
    let mut idle = sqlx::query_scalar::<_, HostedId>(sql).fetch_all(&app.db).await?.into_iter();
    while app.hosting.live().len() >= most {
        let Some(id) = idle.next() else {
            let (most, advice) = (counted(most, "live agent"), "`kcap config set hosting_max_live N` allows more");
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {most}; stop one, or {advice}"),
            ));
        };
        let slot = app.hosting.slot(&id);
        // Whoever has its turn is about to use it, and may be waiting for a seat.
        if let Ok(_turn) = slot.turn.try_lock() {
            release(app, &id, &slot).await?;
        }
    }
    Ok(seat)
}

pub(super) async fn release_when_free(app: App, id: HostedId) {
    let slot = app.hosting.slot(&id);
    let _turn = slot.turn.lock().await;
    if let Err(error) = release(&app, &id, &slot).await {
        tracing::warn!("cannot release an idle agent: {error}");
    }
}

/// An agent that cannot resume is kept, since its context would be lost. The caller has the slot's turn.
async fn release(app: &App, id: &HostedId, slot: &Slot) -> Result<()> {
    let sql = "select * from hosted_agents a where id = $1 and state = 'idle'
               and not exists (select from hosted_messages where agent = a.id and ended is null)";
    let row: Option<Row> = sqlx::query_as(sql).bind(id).fetch_optional(&app.db).await?;
    if row.is_some_and(|row| row.can_wake(app)) {
        end(slot, HostedState::Released).await;
    }
    Ok(())
}

/// Ends its process, if it has one, and waits until all of it is gone. The caller has the slot's turn.
pub(super) async fn end(slot: &Slot, state: HostedState) {
    if let Some(live) = slot.live() {
        live.end_as.send_replace(Some(state));
        live.ended.cancelled().await;
    }
}

/// Starts a process. The receiver learns whether its session opened. The caller has the slot's turn.
pub(super) async fn wake(app: &App, row: Row, _seat: Seat<'_>) -> Result<oneshot::Receiver<Result<()>>> {
    let mut journal = Journal::new(app, row);
    (journal.row.state, journal.row.reason) = (HostedState::Starting, None);
    journal.flush(None).await?;

    let ((orders, ordered), (end_as, told)) = (mpsc::unbounded_channel(), watch::channel(None));
    let ((opened, outcome), ended) = (oneshot::channel(), CancellationToken::new());
    let (app, slot, id) = (app.clone(), journal.slot.clone(), journal.row.id.clone());
    slot.held().live = Some(Live { orders, end_as, ended: ended.clone(), pid: None });
    app.clone().tasks.spawn(async move {
        let running = run::run(journal, ordered, Interruptions { app: app.clone(), end_as: told }, opened);
        if AssertUnwindSafe(running).catch_unwind().await.is_err() {
            let failed =
                |_: &Row| (TurnEnd::Failed, HostedState::Failed, Some("kcap failed; see `kcap local logs`".into()));
            slot.held().asks.clear();
            let _ = close_abandoned(&app, &id, failed).await;
        }
        slot.held().live = None;
        ended.cancel();
        slot.announce(&app);
    });
    Ok(outcome)
}

/// Closes the books of an agent whose task could not.
async fn close_abandoned(
    app: &App,
    id: &HostedId,
    ending: impl FnOnce(&Row) -> (TurnEnd, HostedState, Option<String>),
) -> Result<()> {
    let sql = "select id from hosted_messages where agent = $1 and not queued and ended is null";
    let turn: Option<MessageId> = sqlx::query_scalar(sql).bind(id).fetch_optional(&app.db).await?;
    let mut journal = Journal::new(app, Row::load(app, id).await?);
    let (end, state, reason) = ending(&journal.row);
    journal.close(turn.map(|message| (message, end)), state, reason);
    journal.flush(None).await
}

/// Runs before the server answers. Only agents with messages to deliver get a process; the others wait for one.
pub(crate) async fn recover(app: &App) -> Result<()> {
    let sql = "select id from hosted_agents where state in ('starting', 'working', 'waiting', 'idle')";
    for id in sqlx::query_scalar::<_, HostedId>(sql).fetch_all(&app.db).await? {
        close_abandoned(app, &id, run::after_server_stop).await?;
    }
    let sql = "update hosted_messages set queued = false, text = null, ended = 'interrupted'
               where queued and (text is null or epoch <> $1) returning agent";
    let mut bereft: Vec<HostedId> = sqlx::query_scalar(sql).bind(&app.epoch).fetch_all(&app.db).await?;
    bereft.sort();
    for dropped in bereft.chunk_by(|a, b| a == b) {
        let mut journal = Journal::new(app, Row::load(app, &dropped[0]).await?);
        if journal.next() > 0 {
            let text = format!("The server stopped, and dropped {}.", counted(dropped.len(), "queued message"));
            journal.push(Entry::Notice { text });
            journal.flush(None).await?;
        }
    }
    let sql = "select * from hosted_agents a
               where state in ('released', 'failed')
                 and exists (select from hosted_messages where agent = a.id and queued)";
    for row in sqlx::query_as::<_, Row>(sql).fetch_all(&app.db).await? {
        if row.can_wake(app)
            && ensure_on(app).await.is_ok()
            && let Ok(seat) = seat(app).await
        {
            wake(app, row, seat).await?;
        }
    }
    Ok(())
}
