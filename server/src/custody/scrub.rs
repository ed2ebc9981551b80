//! Erasing what was deleted from the files in which its bytes linger: snapshots, index segments, tables and Postgres's log.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgExecutor};
use tokio::time::{sleep, timeout};

use super::snapshots;
use crate::{App, Result, search};

/// Postgres can only rewrite whole tables, and nothing else can use one meanwhile. Up to this size that takes a moment.
const SMALL_DATABASE_BYTES: i64 = 32 << 20;
/// Past this, as when a backup or a new index holds it up, a scrub goes on without its caller.
const PATIENCE: Duration = Duration::from_secs(10);

/// Notes that something was deleted. The server scrubs when it next starts or is at rest, once for all that it owes.
pub async fn owe(db: impl PgExecutor<'_>) -> Result<()> {
    sqlx::query("update archive set scrubs_owed = scrubs_owed + 1").execute(db).await?;
    Ok(())
}

pub async fn owed(db: impl PgExecutor<'_>) -> Result<i64> {
    Ok(sqlx::query_scalar("select scrubs_owed from archive").fetch_one(db).await?)
}

/// Scrubs now if that is quick, and says whether it has. Either way no search finds what was deleted.
pub async fn if_quick(app: &App) -> Result<bool> {
    let attempt = async |app: App| -> Result<bool> {
        forget(&app).await?;
        let bytes: i64 = sqlx::query_scalar("select pg_database_size(current_database())").fetch_one(&app.db).await?;
        if bytes > SMALL_DATABASE_BYTES { Ok(false) } else { run(app).await.map(|()| true) }
    };
    timeout(PATIENCE, tokio::spawn(attempt(app.clone()))).await.unwrap_or(Ok(Ok(false)))?
}

/// Does nothing unless a scrub is owed. What is deleted meanwhile is still owed afterwards.
pub async fn run(app: App) -> Result<()> {
    let _alone = app.custody.scrubbing.lock().await;
    let owed = owed(&app.db).await?;
    if owed == 0 {
        return Ok(());
    }
    forget(&app).await?;
    search::drop_unused_vectors(&app, true).await?;
    outlast_readers(&app).await?;
    let (purged, rewritten) = tokio::join!(tokio::spawn(search::purge(app.clone())), rewrite_tables(&app));
    purged?.and(rewritten)?;
    sqlx::query("update archive set scrubs_owed = scrubs_owed - $1").bind(owed).execute(&app.db).await?;
    Ok(())
}

/// The part that takes no longer in a larger archive.
async fn forget(app: &App) -> Result<()> {
    app.shown.forget();
    snapshots::drop_stale(app).await?;
    search::settle(app).await
}

/// A rewritten table keeps the deleted rows that an older transaction, such as a backup's, can still see.
async fn outlast_readers(app: &App) -> Result<()> {
    let now: String = sqlx::query_scalar("select pg_current_xact_id()::xid::text").fetch_one(&app.db).await?;
    let sql = "select exists (
                   select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()
                     and greatest(age(backend_xmin), age(backend_xid)) > age($1::xid))";
    while sqlx::query_scalar(sql).bind(&now).fetch_one(&app.db).await? {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Writes every table anew, with its live rows alone, and has Postgres drop its log of the old ones.
pub async fn rewrite_tables(app: &App) -> Result<()> {
    let sql = "select quote_ident(tablename) from pg_tables where schemaname = current_schema() order by tablename";
    for table in sqlx::query_scalar::<_, String>(sql).fetch_all(&app.db).await? {
        // The planner's statistics quote values, and are replaced only by analysing again.
        sqlx::raw_sql(AssertSqlSafe(format!("vacuum (full, analyze) {table}"))).execute(&app.db).await?;
    }
    // Analysing an empty table keeps the statistics that it had.
    let forget = "delete from pg_statistic where starelid in (
                      select oid from pg_class
                      where reltuples = 0 and relnamespace = to_regnamespace(quote_ident(current_schema())))";
    let switch = "select pg_switch_wal()";
    let mut refusal = None;
    // A database's owner may do some of these, and only a superuser the others.
    for sql in [forget, "vacuum full pg_statistic", switch, "checkpoint", switch, "checkpoint"] {
        refusal = refusal.or(sqlx::raw_sql(sql).execute(&app.db).await.err());
    }
    if let Some(error) = refusal {
        tracing::warn!("deleted text stays in Postgres's log until that is recycled: {error}");
    }
    Ok(())
}
