//! Keeping each session's stored verdicts current, for trends.

use std::time::{Duration, Instant};

use kcap_api::checks::Check;
use tokio::time::sleep;

use super::VERSION;
use crate::{App, Result, changes, sessions::SessionRef};

const QUIET: Duration = Duration::from_secs(2);
/// A server that is never quiet still does a spell of work this often.
const AT_LEAST_EVERY: Duration = Duration::from_secs(20);
const SPELL: Duration = Duration::from_millis(200);

pub async fn work(app: App) -> Result<()> {
    let mut head = app.head.subscribe();
    loop {
        app.traffic.lull(QUIET, AT_LEAST_EVERY).await;
        let latest = *head.borrow_and_update();
        queue_changed(&app, latest).await?;
        let began = Instant::now();
        while !check_for_a_spell(&app).await? {
            app.traffic.lull(QUIET, AT_LEAST_EVERY).await;
        }
        // However often a long session changes, checking it takes a small share of the time.
        sleep((began.elapsed() * 50).min(AT_LEAST_EVERY)).await;
        head.changed().await.map_err(anyhow::Error::from)?;
    }
}

/// Queues the sessions that changed up to `latest` and their forks, or all of them if the log does not say which.
async fn queue_changed(app: &App, latest: i64) -> Result<()> {
    let (version, cursor): (i32, String) =
        sqlx::query_as("select version, cursor from checks_progress").fetch_one(&app.db).await?;
    let since = changes::resume_point(app, &cursor).await?.filter(|_| version == VERSION);
    let sql = "with changed as (select distinct session from changes where id > $1 and id <= $2),
               plans_changed as (select other.session from plan_sessions own join plan_sessions other using (plan)
                                 where own.session in (select session from changed)),
               queued as (
                   insert into checks_due select id from sessions
                   where $1 is null or id in (select session from changed) or origin in (select session from changed)
                      or id in (select session from plans_changed)
                   for key share on conflict do nothing
               )
               update checks_progress set version = $3, cursor = $4";
    sqlx::query(sql).bind(since).bind(latest).bind(VERSION).bind(changes::cursor(app, latest)).execute(&app.db).await?;
    Ok(())
}

/// Whether the queue is empty now.
async fn check_for_a_spell(app: &App) -> Result<bool> {
    let began = Instant::now();
    while began.elapsed() < SPELL {
        let sql = "select s.id, s.session_id, t.id as main_thread, coalesce(t.next_event, 0) as main_events
                   from (select session from checks_due order by session desc limit 1) due
                   join sessions s on s.id = due.session left join threads t on t.session = s.id and t.agent_id is null";
        let Some(session) = sqlx::query_as::<_, SessionRef>(sql).fetch_optional(&app.db).await? else {
            return Ok(true);
        };
        let checks = match super::for_session(app, &session).await {
            Ok(found) => found.checks,
            // One damaged session must not hold up the rest.
            Err(error) if error.status != axum::http::StatusCode::SERVICE_UNAVAILABLE => {
                tracing::warn!("cannot check the session {}: {error}", session.session_id);
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        store(app, &session, &checks).await?;
    }
    Ok(false)
}

async fn store(app: &App, session: &SessionRef, checks: &[Check]) -> Result<()> {
    let sql = "with done as (delete from checks_due where session = $1)
               insert into checks select s.id, c.* from (select id from sessions where id = $1 for key share) s,
                   unnest($2::text[], $3::text[], $4::integer[]) c
               on conflict (session, id) do update set verdict = excluded.verdict, findings = excluded.findings
               where (checks.verdict, checks.findings) <> (excluded.verdict, excluded.findings)";
    sqlx::query(sql)
        .bind(session.id)
        .bind(checks.iter().map(|check| <&str>::from(check.id)).collect::<Vec<_>>())
        .bind(checks.iter().map(|check| <&str>::from(check.verdict)).collect::<Vec<_>>())
        .bind(checks.iter().map(|check| check.finding_count as i32).collect::<Vec<_>>())
        .execute(&app.db)
        .await?;
    Ok(())
}
