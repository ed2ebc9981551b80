//! Background work that follows the change log, and is told which sessions changed and from which event on.

use std::{collections::BTreeMap, time::Duration};

use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use crate::{App, Result};

/// What changed in some sessions, as arrays to bind.
#[derive(Default)]
pub struct Changed {
    pub sessions: Vec<i32>,
    /// Those of them that may have lost events.
    pub shrunk: Vec<i32>,
    /// The threads whose events changed, and the first such event of each.
    pub threads: Vec<i32>,
    pub first_events: Vec<i32>,
}

/// Derives what follows from a change. It may be told of the same one again, after a restart or a failure.
type Digest = for<'a> fn(&'a App, &'a Changed) -> BoxFuture<'a, Result<()>>;

/// How a follower yields to requests.
pub struct Pace {
    /// It waits for this long without a request, but no longer than `at_most`.
    pub quiet: Duration,
    pub at_most: Duration,
    /// How many sessions it then digests.
    pub sessions: usize,
}

pub struct Follower {
    /// Its row in `followers`.
    name: &'static str,
    pace: Pace,
    digest: Digest,
    backlog: Mutex<Backlog>,
}

struct Backlog {
    /// The last change that was taken in. Absent until the stored cursor has been read.
    through: Option<i64>,
    is_saved: bool,
    sessions: BTreeMap<i32, Due>,
}

#[derive(Default)]
struct Due {
    shrunk: bool,
    first_events: BTreeMap<i32, i32>,
}

impl Follower {
    pub const fn new(name: &'static str, pace: Pace, digest: Digest) -> Self {
        let backlog = Mutex::const_new(Backlog { through: None, is_saved: true, sessions: BTreeMap::new() });
        Self { name, pace, digest, backlog }
    }

    /// Digests every change, in quiet moments, until the server stops.
    pub async fn follow(&self, app: App) -> Result<()> {
        let mut head = app.head.subscribe();
        loop {
            app.traffic.lull(self.pace.quiet, self.pace.at_most).await;
            head.mark_unchanged();
            if self.step(&app, None).await? && head.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    /// Digests at once all that is stored. With nothing new, it asks Postgres nothing.
    pub async fn catch_up(&self, app: &App) -> Result<()> {
        while !self.step(app, None).await? {}
        Ok(())
    }

    /// Digests one session ahead of the others.
    pub async fn catch_up_with(&self, app: &App, session: i32) -> Result<()> {
        self.step(app, Some(session)).await.map(drop)
    }

    /// Digests the newest sessions that are due, or `only` one. Returns whether none is left.
    async fn step(&self, app: &App, only: Option<i32>) -> Result<bool> {
        let mut backlog = self.backlog.lock().await;
        backlog.take_in(app, self.name).await?;
        let ids = only.map_or(i32::MIN..=i32::MAX, |id| id..=id);
        let ids: Vec<i32> = backlog.sessions.range(ids).rev().take(self.pace.sessions).map(|(id, _)| *id).collect();
        if !ids.is_empty() && (self.digest)(app, &backlog.changed(&ids)).await.is_err() {
            // One damaged session must not hold up the rest.
            for &id in &ids {
                match (self.digest)(app, &backlog.changed(&[id])).await {
                    Err(error) if error.status == StatusCode::SERVICE_UNAVAILABLE => return Err(error),
                    Err(error) => tracing::warn!("cannot derive the {} of the session in row {id}: {error}", self.name),
                    Ok(()) => {}
                }
            }
        }
        ids.iter().for_each(|id| drop(backlog.sessions.remove(id)));
        if let Some(through) = backlog.through.filter(|_| backlog.sessions.is_empty() && !backlog.is_saved) {
            let sql =
                "insert into followers select $1, $2 where unhurried() on conflict (name) do update set cursor = $2";
            sqlx::query(sql).bind(self.name).bind(super::cursor(app, through)).execute(&app.db).await?;
            backlog.is_saved = true;
        }
        Ok(backlog.sessions.is_empty())
    }
}

impl Backlog {
    /// Adds what the log has gained; or everything, if the log no longer reaches back that far.
    async fn take_in(&mut self, app: &App, name: &str) -> Result<()> {
        if self.through.is_none() {
            let stored = sqlx::query_scalar::<_, String>("select cursor from followers where name = $1").bind(name);
            self.through = super::resume_point(app, &stored.fetch_optional(&app.db).await?.unwrap_or_default()).await?;
        }
        let latest = *app.head.borrow();
        if self.through >= Some(latest) {
            return Ok(());
        }
        let sql = "
            with log as (select coalesce($1 < pruned_through, true) as is_lost from archive)
            select session, nullif(thread, 0), min(first_event), bool_or(kind in ('retracted', 'cleared'))
            from changes where id > $1 and id <= $2 and kind <> 'reindex' group by session, thread
            union all
            select s.id, t.id, 0, true from sessions s left join threads t on t.session = s.id where (select is_lost from log)";
        let news = sqlx::query_as::<_, (i32, Option<i32>, i32, bool)>(sql).bind(self.through).bind(latest);
        for (session, thread, first, shrunk) in news.fetch_all(&app.db).await? {
            let due = self.sessions.entry(session).or_default();
            due.shrunk |= shrunk;
            if let Some(thread) = thread {
                due.first_events.entry(thread).and_modify(|known| *known = first.min(*known)).or_insert(first);
            }
        }
        (self.through, self.is_saved) = (Some(latest), false);
        Ok(())
    }

    fn changed(&self, ids: &[i32]) -> Changed {
        let mut changed = Changed { sessions: ids.to_vec(), ..Changed::default() };
        for (id, due) in ids.iter().map(|id| (id, &self.sessions[id])) {
            changed.shrunk.extend(due.shrunk.then_some(id));
            changed.threads.extend(due.first_events.keys());
            changed.first_events.extend(due.first_events.values());
        }
        changed
    }
}
