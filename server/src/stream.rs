//! The live stream. Each reader pulls from the change log at its own pace, so a slow one holds nothing up.

use std::time::Duration;

use axum::{
    Extension,
    extract::{
        Query, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use kcap_api::{
    SessionId,
    status::Scope,
    stream::{Frame, FrameKind, StreamQuery},
};
use utoipa_axum::routes;

use crate::{
    ApiError, App, Result, Routes,
    access::Caller,
    changes::{self, Change, ChangeKind},
    sessions::{
        self,
        events::{self, Span},
    },
};

/// Keeps proxies from closing a quiet connection, and finds readers that have gone or been revoked.
const PING_EVERY: Duration = Duration::from_secs(30);

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(stream))
}

/// Upgrades to a WebSocket of frames, each a change to a session or its events.
#[utoipa::path(get, path = "/api/stream", params(StreamQuery), responses((status = 101, body = Frame)))]
async fn stream(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<StreamQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    // An id that is not stored yet may be a session that is about to start.
    let only = match &query.session_id {
        Some(id) => {
            Some(sessions::find(&app, id.as_str()).await.map_or_else(|_| id.key(), |session| session.session_id.key()))
        }
        None => None,
    };
    let resumed = match &query.cursor {
        Some(cursor) => changes::resume_point(&app, cursor).await?,
        None => Some(*app.head.borrow()),
    };
    let (first, after) = resumed.map_or((FrameKind::Reset, *app.head.borrow()), |after| (FrameKind::Ready, after));
    let upgrade = upgrade.max_message_size(4096).read_buffer_size(4096);
    Ok(upgrade.on_upgrade(async move |socket| {
        let reader = Reader { app: app.clone(), caller, socket, query, only, after };
        if let Some(Err(error)) = app.stopping.run_until_cancelled(reader.follow(first)).await {
            tracing::debug!("a stream ended: {error}");
        }
    }))
}

struct Reader {
    app: App,
    caller: Caller,
    socket: WebSocket,
    query: StreamQuery,
    /// The key of the one session to follow.
    only: Option<String>,
    /// The last change dealt with.
    after: i64,
}

impl Reader {
    async fn follow(mut self, first: FrameKind) -> Result<()> {
        let mut head = self.app.head.subscribe();
        self.send(self.frame(first, None)).await?;
        while self.app.keys.is_live(&self.caller.token_id) {
            if self.after < *head.borrow_and_update() {
                self.catch_up().await?;
                continue;
            }
            tokio::select! {
                _ = head.changed() => {}
                message = self.socket.recv() => if !matches!(message, Some(Ok(_))) { break },
                () = tokio::time::sleep(PING_EVERY) => self.socket.send(Message::Ping(Default::default())).await.map_err(ApiError::internal)?,
            }
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        let changes = changes::after(&self.app.db, self.after, 200).await?;
        if changes.first().is_none_or(|next| next.id != self.after + 1) {
            // The log was pruned while this reader lagged.
            self.after = *self.app.head.borrow();
            return self.send(self.frame(FrameKind::Reset, None)).await;
        }
        let mut ids: Vec<i32> = changes.iter().map(|change| change.session).collect();
        ids.dedup();
        let sessions = sessions::by_ids(&self.app, &ids).await?;
        for change in changes {
            self.after = change.id;
            let session = sessions.get(&change.session);
            let Some(id) = change.session_id.as_ref().or(session.map(|session| &session.session_id)) else { continue };
            if self.only.as_ref().is_some_and(|only| *only != id.key()) {
                continue;
            }
            let frame = match change.kind {
                ChangeKind::Session | ChangeKind::Described => {
                    Some(Frame { session: session.cloned(), ..self.frame(FrameKind::Session, Some(id)) })
                }
                ChangeKind::Deleted => Some(self.frame(FrameKind::Deleted, Some(id))),
                ChangeKind::Cleared => Some(self.frame(FrameKind::Cleared, Some(id))),
                _ if self.query.events == Some(false) => None,
                ChangeKind::Appended | ChangeKind::Revised => self.events(&change, id).await?,
                ChangeKind::Retracted => self.retraction(&change, id).await?,
                ChangeKind::Reindex => None,
            };
            if let Some(frame) = frame {
                self.send(frame).await?;
            }
        }
        Ok(())
    }

    fn events(&self, change: &Change, id: &SessionId) -> impl Future<Output = Result<Option<Frame>>> + use<> {
        let (app, frame, max_bytes) = (self.app.clone(), self.frame(FrameKind::Events, Some(id)), self.query.max_bytes);
        let span = Span { thread: change.thread, first: change.first_event, last: change.last_event };
        async move {
            let events = events::read_shortened(&app, &[span], max_bytes).await?;
            Ok(events.first().map(|first| first.agent_id.clone()).map(|agent_id| Frame { agent_id, events, ..frame }))
        }
    }

    fn retraction(&self, change: &Change, id: &SessionId) -> impl Future<Output = Result<Option<Frame>>> + use<> {
        let (app, thread) = (self.app.clone(), change.thread);
        let frame = Frame {
            indexes: (change.first_event..=change.last_event).collect(),
            ..self.frame(FrameKind::Retracted, Some(id))
        };
        async move {
            let agent = sqlx::query_scalar("select agent_id from threads where id = $1")
                .bind(thread)
                .fetch_optional(&app.db)
                .await?;
            Ok(agent.map(|agent_id| Frame { agent_id, ..frame }))
        }
    }

    fn frame(&self, kind: FrameKind, session: Option<&SessionId>) -> Frame {
        let (cursor, session_id) = (changes::cursor(&self.app, self.after), session.cloned());
        Frame { cursor, kind, session_id, session: None, agent_id: None, events: Vec::new(), indexes: Vec::new() }
    }

    async fn send(&mut self, frame: Frame) -> Result<()> {
        self.socket.send(Message::text(serde_json::to_string(&frame)?)).await.map_err(ApiError::internal)
    }
}
