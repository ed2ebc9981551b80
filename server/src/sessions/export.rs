//! A whole session as one download, written a page at a time so that its size does not matter.

use std::io;

use futures_util::{Stream, TryStreamExt};
use kcap_api::{Export, ExportFormat, Session};
use tokio::sync::mpsc;

use super::{
    SessionRef,
    events::{self, Span},
    markdown,
};
use crate::{ApiError, App, Result, archive};

/// With `side_files`, a raw export also holds spilled results, titles, hook events and git facts.
pub fn export(
    app: App,
    session: SessionRef,
    format: ExportFormat,
    side_files: bool,
) -> impl Stream<Item = io::Result<String>> {
    let (pieces, mut receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        let out = Download { app, session, pieces };
        let written =
            if format == ExportFormat::Raw { out.records(side_files).await } else { out.events(format).await };
        if let Err(error) = written {
            // Breaks the connection, so that half an export never looks like a whole one.
            let _ = out.pieces.send(Err(io::Error::other(error))).await;
        }
    });
    futures_util::stream::poll_fn(move |context| receiver.poll_recv(context))
}

struct Download {
    app: App,
    session: SessionRef,
    pieces: mpsc::Sender<io::Result<String>>,
}

impl Download {
    async fn send(&self, piece: String) -> Result<()> {
        self.pieces.send(Ok(piece)).await.map_err(|_| ApiError::bad_request("the reader has gone"))
    }

    async fn records(&self, side_files: bool) -> Result<()> {
        let sql = "select id from (
                       select *, min(precedence) over (partition by kind, replace(agent_id, '-', '')) as best from sources where session = $1
                   ) s where $2 or kind = 'transcript' and precedence = best order by kind <> 'transcript', agent_id nulls first, id";
        for source in sqlx::query_scalar(sql).bind(self.session.id).bind(side_files).fetch_all(&self.app.db).await? {
            let mut walk = archive::Walk::of(source);
            while let Some(blocks) = walk.next(&self.app.db).await? {
                for block in &blocks {
                    self.send(block.unpack()?).await?;
                }
            }
        }
        Ok(())
    }

    async fn events(&self, format: ExportFormat) -> Result<()> {
        let (app, is_json) = (&self.app, format == ExportFormat::Json);
        let Session {
            session_id,
            vendor,
            title,
            cwd,
            branch,
            repo,
            started_at,
            last_activity_at,
            forked_from,
            spend,
            ..
        } = super::get(app, &self.session).await?;
        let (subagents, events) = (super::subagents(app, &self.session).await?, Vec::new());
        let head = Export {
            session_id,
            vendor,
            title,
            cwd,
            branch,
            repo,
            started_at,
            last_activity_at,
            forked_from,
            spend,
            subagents,
            events,
        };
        // `events` is the last field, so the object can be left open there.
        self.send(if is_json {
            serde_json::to_string(&head)?.trim_end_matches("]}").into()
        } else {
            markdown::head(&head)
        })
        .await?;
        let mut separator = "";
        for thread in super::threads(app, &self.session).await? {
            if !is_json {
                self.send(markdown::thread(&thread)).await?;
            }
            let pages = Span::pages(thread.id, thread.next_event).map(|page| vec![page]).collect();
            let mut pages = events::read_ahead(app, pages, &[]);
            while let Some(page) = pages.try_next().await? {
                let mut piece = String::new();
                for found in page {
                    if is_json {
                        piece.extend([std::mem::replace(&mut separator, ","), &serde_json::to_string(&found.event)?]);
                    } else {
                        piece.push_str(&markdown::event(&found));
                    }
                }
                self.send(piece).await?;
            }
        }
        if is_json { self.send("]}\n".into()).await } else { Ok(()) }
    }
}
