//! Keeping each session's stored verdicts current, for trends.

use std::time::{Duration, Instant};

use kcap_api::checks::Check;
use tokio::time::timeout;

use crate::{
    App, Result,
    changes::{Changed, Follower, Pace, Write},
    sessions::SessionRef,
};

const QUIET: Duration = Duration::from_secs(2);
/// A server that is never quiet still does a spell of work this often.
const AT_LEAST_EVERY: Duration = Duration::from_secs(20);
const SPELL: Duration = Duration::from_millis(200);

/// It only queues sessions, since a long one has to wait for its turn.
static FOLLOWER: Follower =
    Follower::new("checks", Pace { quiet: QUIET, at_most: AT_LEAST_EVERY, sessions: usize::MAX }, |app, changed| {
        Box::pin(queue(app, changed))
    });

pub async fn work(app: App) -> Result<()> {
    let sql = "insert into checks_due select s.id from check_results r join sessions s on s.id = r.session
               where not starts_with(r.stamp, $1::text || ' ') for key share of s on conflict do nothing";
    sqlx::query(sql).bind(super::VERSION).execute(&app.db).await?;
    let (mut head, mut had_backlog) = (app.head.subscribe(), false);
    loop {
        app.traffic.lull(QUIET, AT_LEAST_EVERY).await;
        head.mark_unchanged();
        FOLLOWER.catch_up(&app).await?;
        if !check_for_a_spell(&app).await? {
            had_backlog = true;
            continue;
        }
        // After a large import this ends later than the server's other work.
        if std::mem::take(&mut had_backlog) {
            kcap_memory::release();
        }
        let sql = "select extract(epoch from min(rests_until) - now())::float8 from checks_due join check_results using (session)";
        match sqlx::query_scalar::<_, Option<f64>>(sql).fetch_one(&app.db).await? {
            Some(rest) => _ = timeout(Duration::from_secs_f64(rest.max(0.0)), head.changed()).await,
            None => head.changed().await.map_err(anyhow::Error::from)?,
        }
    }
}

/// Queues the sessions that changed, their forks, and those that share a plan with them.
async fn queue(app: &App, changed: &Changed) -> Result<()> {
    let sql = "insert into checks_due select id from sessions where unhurried() and id in (
                   select unnest($1::integer[])
                   union select id from sessions where origin = any($1)
                   union select other.session from plan_sessions own join plan_sessions other using (plan) where own.session = any($1)
               ) on conflict do nothing";
    // Its foreign key locks many sessions, which beside another writer could deadlock.
    let mut write = Write::begin(app).await?;
    sqlx::query(sql).bind(&changed.sessions).execute(write.db()).await?;
    write.commit().await
}

/// Whether every session that is still queued is resting.
async fn check_for_a_spell(app: &App) -> Result<bool> {
    let began = Instant::now();
    while began.elapsed() < SPELL {
        let sql = "select s.id, s.session_id, t.id as main_thread, coalesce(t.next_event, 0) as main_events
                   from (
                       select session from checks_due d
                       where not exists (select from check_results where session = d.session and rests_until > now() offset 0)
                       order by session desc limit 1
                   ) due
                   join sessions s on s.id = due.session left join threads t on t.session = s.id and t.agent_id is null";
        let Some(session) = sqlx::query_as::<_, SessionRef>(sql).fetch_optional(&app.lookups).await? else {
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
               insert into checks select s.id, c.* from (select id from sessions where id = $1 and unhurried() for key share) s,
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
