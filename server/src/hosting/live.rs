//! The WebSockets. Each reader pulls at its own pace, so an agent never notices one that is slow or gone.

use std::time::Duration;

use axum::{
    extract::{
        WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use kcap_api::HostedId;
use serde::Serialize;
use tokio::sync::watch;

use crate::{ApiError, App, Result, access::Caller};

/// Finds readers that have gone or been revoked.
const PING_EVERY: Duration = Duration::from_secs(30);

/// Follows one agent's feed from an item on, or without one the list of agents.
pub(super) fn serve(app: App, caller: Caller, upgrade: WebSocketUpgrade, feed: Option<(HostedId, i32)>) -> Response {
    upgrade.max_message_size(4096).read_buffer_size(4096).on_upgrade(async move |socket| {
        let changes =
            feed.as_ref().map_or_else(|| super::changes(&app), |(id, _)| app.hosting.slot(id).changed.subscribe());
        let reader = Reader { app: app.clone(), caller, socket, changes, last: String::new() };
        if let Some(Err(error)) = app.stopping.run_until_cancelled(reader.follow(feed)).await {
            tracing::debug!("a live feed ended: {error}");
        }
    })
}

struct Reader {
    app: App,
    caller: Caller,
    socket: WebSocket,
    changes: watch::Receiver<()>,
    /// The last frame sent.
    last: String,
}

impl Reader {
    async fn follow(mut self, mut feed: Option<(HostedId, i32)>) -> Result<()> {
        while self.app.keys.is_live(&self.caller.token_id) {
            self.changes.mark_unchanged();
            let mut more = false;
            if let Some((id, from)) = &mut feed {
                let page = super::feed(&self.app, id, *from).await?;
                (*from, more) = (page.next, page.more);
                self.send(page).await?;
            } else {
                let agents = super::list(&self.app).await?;
                self.send(agents).await?;
            }
            if !more && !self.wait().await? {
                break;
            }
        }
        Ok(())
    }

    async fn send(&mut self, frame: impl Serialize) -> Result<()> {
        let frame = serde_json::to_string(&frame)?;
        if frame != self.last {
            self.socket.send(Message::text(&frame)).await.map_err(ApiError::internal)?;
            self.last = frame;
        }
        Ok(())
    }

    /// Waits for a change. False once the reader has gone or been revoked.
    async fn wait(&mut self) -> Result<bool> {
        while self.app.keys.is_live(&self.caller.token_id) {
            tokio::select! {
                changed = self.changes.changed() => return Ok(changed.is_ok()),
                message = self.socket.recv() => if !matches!(message, Some(Ok(_))) { break },
                () = tokio::time::sleep(PING_EVERY) => self.socket.send(Message::Ping(Default::default())).await.map_err(ApiError::internal)?,
            }
        }
        Ok(false)
    }
}
