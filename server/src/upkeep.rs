//! Work that waits for a quiet moment: repacking, pruning, vacuuming, erasing what was deleted, and giving memory back.

use std::time::{Duration, Instant};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use sqlx::AssertSqlSafe;
use tokio::{sync::watch, task::block_in_place, time::sleep};

use crate::{App, Result, archive::repack, custody::scrub, search};

/// After this long without a request, the server counts as at rest.
const REST: Duration = Duration::from_secs(15);
/// A server that is never at rest is tidied this often.
const AT_LEAST_EVERY: Duration = Duration::from_secs(120);

/// When the server was last asked for something.
pub(crate) struct Traffic {
    last_request: watch::Sender<Instant>,
    /// An import counts as under way until then.
    importing_until: watch::Sender<Instant>,
}

impl Default for Traffic {
    fn default() -> Self {
        let now = || watch::Sender::new(Instant::now());
        Self { last_request: now(), importing_until: now() }
    }
}

impl Traffic {
    /// Holds background work back for a moment, however long it has waited. It would do the same work many times over.
    /// Returns whether an import has just begun.
    pub fn note_import(&self) -> bool {
        let now = Instant::now();
        self.last_request.send_replace(now);
        self.importing_until.send_replace(now + Duration::from_millis(750)) <= now
    }

    pub fn is_importing(&self) -> bool {
        *self.importing_until.borrow() > Instant::now()
    }

    /// Waits until no request has come for `quiet`, but no longer than `at_most` unless an import is under way.
    pub async fn lull(&self, quiet: Duration, at_most: Duration) {
        let began = Instant::now();
        let remaining = || {
            let until_quiet = quiet.saturating_sub(self.last_request.borrow().elapsed());
            let until_imported = self.importing_until.borrow().saturating_duration_since(Instant::now());
            until_quiet.min(at_most.saturating_sub(began.elapsed())).max(until_imported)
        };
        while !remaining().is_zero() {
            sleep(remaining()).await;
        }
    }
}

pub(crate) async fn note_request(State(app): State<App>, request: Request, next: Next) -> Response {
    // Watching the progress of background work must not hold it back.
    if !matches!(request.uri().path(), "/healthz" | "/api/status" | "/metrics") {
        app.traffic.last_request.send_replace(Instant::now());
    }
    next.run(request).await
}

/// Tidies after each spell of activity, and sleeps until the next.
pub(crate) async fn work(app: App) -> Result<()> {
    let (mut head, mut requests) = (app.head.subscribe(), app.traffic.last_request.subscribe());
    let (mut tidied, mut compacted) = (None, None);
    scrub::run(app.clone()).await?;
    loop {
        app.traffic.lull(REST, AT_LEAST_EVERY).await;
        requests.mark_unchanged();
        let latest = *head.borrow_and_update();
        scrub::run(app.clone()).await?;
        if tidied.replace(latest) != Some(latest) {
            repack::run(&app).await?;
            prune(&app).await?;
            search::drop_unused_vectors(&app, false).await?;
            vacuum(&app).await?;
        }
        if app.traffic.last_request.borrow().elapsed() < REST {
            kcap_memory::release();
            continue;
        }
        if compacted.replace(latest) != Some(latest) {
            compact(&app).await?;
        }
        block_in_place(|| search::rest(&app));
        app.shown.forget();
        kcap_memory::release();
        tokio::select! {
            _ = head.changed() => sleep(REST).await,
            _ = requests.changed() => {}
        }
    }
}

/// Keeps a week of the change log, up to 100,000 changes, and whatever the keyword index has yet to take.
async fn prune(app: &App) -> Result<()> {
    let sql = "with kept as (
                   select id from changes
                   where at > now() - interval '7 days' and id > (select last_change - 100000 from archive) or id >= $1
                   order by id limit 1
               ), pruned as (delete from changes where id < (select id from kept) returning id)
               update archive set pruned_through = (select max(id) from pruned) where exists (select from pruned)";
    sqlx::query(sql).bind(search::index_resumes_at(app)).execute(&app.db).await?;
    Ok(())
}

/// Postgres reuses the room that repacked blocks leave, but after a long spell of live recording there is too much of it.
async fn compact(app: &App) -> Result<()> {
    let sql = "select pg_total_relation_size('blocks') > 1.25 * coalesce(sum(length(data) + 200), 0) + (16 << 20) from blocks";
    if sqlx::query_scalar(sql).fetch_one(&app.db).await? {
        scrub::rewrite_tables(app).await?;
        vacuum(app).await?;
    }
    Ok(())
}

/// Vacuums and analyses the tables that have changed much, and then has Postgres shrink its log.
async fn vacuum(app: &App) -> Result<()> {
    // No page of a table that was just rewritten is marked as visible, and marking one logs the whole of it.
    let sql = "select string_agg(quote_ident(c.relname), ', ') from pg_stat_user_tables join pg_class c on c.oid = relid
               where schemaname = current_schema()
                 and (greatest(n_mod_since_analyze, n_dead_tup) > 50 + n_live_tup / 11 or relallvisible = 0 and relpages > 1)";
    if let Some(grown) = sqlx::query_scalar::<_, Option<String>>(sql).fetch_one(&app.db).await? {
        sqlx::raw_sql(AssertSqlSafe(format!("vacuum (analyze) {grown}"))).execute(&app.db).await?;
    }
    // Only a superuser may, and on somebody else's Postgres the log is theirs to mind.
    let sql = "select pg_current_wal_lsn() - redo_lsn > 8 << 20 from pg_control_checkpoint()";
    if sqlx::query_scalar(sql).fetch_one(&app.db).await.unwrap_or(false) {
        let _ = sqlx::raw_sql("checkpoint").execute(&app.db).await;
    }
    Ok(())
}
