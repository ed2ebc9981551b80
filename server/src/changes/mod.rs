//! The change log, which feeds the live stream and the indexes, and the transaction that appends to it.

mod follower;

use std::ops::RangeInclusive;

pub(crate) use follower::{Changed, Follower, Pace};
use kcap_api::SessionId;
use sqlx::{PgConnection, PgExecutor, PgPool, Postgres, Transaction};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::{App, Result, db::Rows};

/// So that one change is one modest frame of the stream.
pub(crate) const MOST_EVENTS_IN_CHANGE: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum ChangeKind {
    /// Something about the session itself: its state, totals, plan or anything else that its page shows.
    Session,
    /// Its title, note, tags or outcome, which are searched too.
    Described,
    Appended,
    Revised,
    Retracted,
    /// Its events are about to be derived again.
    Cleared,
    Deleted,
    /// Old events that a new keyword index lacks.
    Reindex,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Change {
    pub id: i64,
    pub kind: ChangeKind,
    pub session: i32,
    pub thread: i32,
    pub first_event: i32,
    pub last_event: i32,
    pub session_id: Option<SessionId>,
}

/// The changes after `cursor`, oldest first.
pub async fn after(db: impl PgExecutor<'_>, cursor: i64, limit: i64) -> Result<Vec<Change>> {
    let sql = "select * from changes where id > $1 order by id limit $2";
    Ok(sqlx::query_as(sql).bind(cursor).bind(limit).fetch_all(db).await?)
}

/// Reads a cursor, if it is from this archive and the log still holds every change after it.
pub(crate) async fn resume_point(app: &App, cursor: &str) -> Result<Option<i64>> {
    let (oldest, newest): (i64, i64) =
        sqlx::query_as("select pruned_through, last_change from archive").fetch_one(&app.db).await?;
    let id = cursor.strip_prefix(&app.epoch).and_then(|rest| rest.strip_prefix('.')?.parse().ok());
    Ok(id.filter(|id| (oldest..=newest).contains(id)))
}

pub(crate) fn cursor(app: &App, id: i64) -> String {
    format!("{}.{id}", app.epoch)
}

/// The one transaction at a time that may change the archive or what is derived from it.
pub struct Write {
    tx: Transaction<'static, Postgres>,
    last_change: i64,
    last_id: i32,
    changes: Rows,
    head: watch::Sender<i64>,
    turn: OwnedMutexGuard<PgPool>,
}

impl Write {
    pub async fn begin(app: &App) -> Result<Self> {
        let turn = app.writer.clone().lock_owned().await;
        let mut tx = turn.begin().await?;
        let (last_change, last_id) =
            sqlx::query_as("select last_change, last_id from archive for update").fetch_one(&mut *tx).await?;
        let changes = Rows::of("changes (id, kind, session, thread, first_event, last_event, session_id)");
        Ok(Self { tx, last_change, last_id, changes, head: app.head.clone(), turn })
    }

    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.tx
    }

    pub(crate) fn new_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    /// The number of the latest change, this transaction's included.
    pub fn last_change(&self) -> i64 {
        self.last_change
    }

    pub fn session_changed(&mut self, kind: ChangeKind, session: i32) {
        self.log(kind, session, 0, 0..=0, None);
    }

    pub(crate) fn session_deleted(&mut self, session: i32, id: &SessionId) {
        self.log(ChangeKind::Deleted, session, 0, 0..=0, Some(id));
    }

    /// `events` are in ascending order.
    pub(crate) fn events_changed(&mut self, kind: ChangeKind, session: i32, thread: i32, events: &[i32]) {
        for run in events.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MOST_EVENTS_IN_CHANGE)) {
            self.log(kind, session, thread, run[0]..=run[run.len() - 1], None);
        }
    }

    fn log(
        &mut self,
        kind: ChangeKind,
        session: i32,
        thread: i32,
        events: RangeInclusive<i32>,
        id: Option<&SessionId>,
    ) {
        self.last_change += 1;
        let row = self.changes.row().put(self.last_change).put(kind).put(session).put(thread);
        row.put(events.start()).put(events.end()).put(id);
    }

    pub async fn commit(self) -> Result<()> {
        let Self { mut tx, last_change, last_id, changes, head, turn } = self;
        changes.copy(&mut tx).await?;
        sqlx::query("update archive set last_change = $1, last_id = $2")
            .bind(last_change)
            .bind(last_id)
            .execute(&mut *tx)
            .await?;
        // A task of its own, so that a client who hangs up cannot come between the commit and its announcement.
        tokio::spawn(async move {
            tx.commit().await?;
            head.send_if_modified(|head| std::mem::replace(head, last_change) != last_change);
            drop(turn);
            Ok(())
        })
        .await?
    }
}
