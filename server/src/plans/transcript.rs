//! Following the change log for the agents' own plans. Each is derived whole, so reading twice adds nothing.

use std::{collections::HashMap, time::Duration};

use kcap_api::{SessionId, Time};

use super::{declare::Stored, native::NativePlan, writer::new_id};
use crate::{
    App, Result,
    changes::{self, ChangeKind, Write},
    sessions::events::{self, PAGE, Span},
};

/// How often the place in the log is stored while nothing in it is about a plan.
const SAVE_EVERY: i64 = 50;

pub(super) async fn follow(app: App) -> Result<()> {
    let mut head = app.head.subscribe();
    loop {
        head.mark_unchanged();
        catch_up(&app).await?;
        if head.changed().await.is_err() {
            return Ok(());
        }
        app.traffic.lull(Duration::from_millis(150), Duration::from_secs(2)).await;
    }
}

/// Brings the plans that are read from transcripts up to date with everything stored.
pub(crate) async fn catch_up(app: &App) -> Result<()> {
    static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _alone = ALONE.lock().await;
    let stored: String = sqlx::query_scalar("select cursor from plan_reading").fetch_one(&app.db).await?;
    let (cursor, latest) = (changes::resume_point(app, &stored).await?, *app.head.borrow());
    let sessions = stale(app, cursor, latest).await?;
    for &session in &sessions {
        derive(app, session).await?;
    }
    if !sessions.is_empty() || cursor.is_none_or(|saved| latest - saved >= SAVE_EVERY) {
        sqlx::query("update plan_reading set cursor = $1").bind(changes::cursor(app, latest)).execute(&app.db).await?;
    }
    Ok(())
}

/// The sessions whose plan may have changed after `cursor`; all that have one, if the log no longer reaches back to it.
async fn stale(app: &App, cursor: Option<i64>, latest: i64) -> Result<Vec<i32>> {
    let sql = "
        with lost as (select coalesce($1 < pruned_through, true) as is_lost from archive)
        select c.session from changes c
        where c.id > $1 and c.id <= $2 and case
            when c.kind in ('appended', 'revised') then exists (
                select from events p
                where p.thread = c.thread and p.action = 'plan' and p.seq <= c.last_event and (
                    p.seq >= c.first_event
                    or exists (select from events where thread = p.thread and key = ~p.key and seq >= c.first_event offset 0)
                )
            )
            when c.kind in ('retracted', 'cleared') then exists (select from plans where read_from = c.session)
        end
        union select t.session from lost, threads t where is_lost and t.id in (select thread from events where action = 'plan')
        union select read_from from lost, plans where is_lost and read_from is not null";
    Ok(sqlx::query_scalar(sql).bind(cursor).bind(latest).fetch_all(&app.db).await?)
}

/// What the planning calls of a session's main thread come to, and the times of the first and the last.
async fn fold(app: &App, session: i32) -> Result<(NativePlan, Option<(Time, Time)>)> {
    let sql = "select e.thread, e.seq from threads t join events e on e.thread = t.id and e.action = 'plan'
               where t.session = $1 and t.agent_id is null order by e.seq";
    let calls: Vec<(i32, i32)> = sqlx::query_as(sql).bind(session).fetch_all(&app.db).await?;
    let (mut plan, mut span) = (NativePlan::default(), None);
    for page in calls.chunks(PAGE as usize) {
        let spans: Vec<_> = page.iter().map(|&(thread, index)| Span::one(thread, index)).collect();
        let mut calls = events::read(app, &spans, &[]).await?;
        calls.retain(|call| !call.event.outcome.is_some_and(|outcome| outcome.is_error));
        // Only its result says which number a new task got.
        let creations = calls.iter().filter(|call| call.event.tool.as_deref() == Some("TaskCreate"));
        let spans: Vec<_> =
            creations.filter_map(|call| Some(Span::one(call.thread, call.event.outcome?.result_index))).collect();
        let results = events::read(app, &spans, &[]).await?.into_iter();
        let results: HashMap<_, _> = results.map(|result| (result.event.invocation_index, result.event.text)).collect();
        for call in calls.iter().map(|call| &call.event) {
            plan.take(call, results.get(&Some(call.index)).map(String::as_str));
            span = Some((span.map_or(call.timestamp, |(first, _)| first), call.timestamp));
        }
    }
    Ok((plan, span))
}

async fn derive(app: &App, session: i32) -> Result<()> {
    let (native, span) = fold(app, session).await?;
    let mut write = Write::begin(app).await?;
    let sql = "select session_id from sessions where id = $1";
    let Some(id) = sqlx::query_scalar::<_, SessionId>(sql).bind(session).fetch_optional(write.db()).await? else {
        return Ok(());
    };
    sqlx::query("delete from plans where read_from = $1").bind(session).execute(write.db()).await?;
    if let Some((first, last)) = span.filter(|_| native.document.is_some() || !native.list.items.is_empty()) {
        // Its id is the same each time, unless a declared plan has taken that over.
        let sql = "with plan as (
                       insert into plans (plan_id, source, read_from, declared_at)
                       select case when exists (select from plans where plan_id = own) then $4 else own end, 'adapter:' || vendor, id, $2
                       from sessions, left(encode(sha256(key::bytea), 'hex'), 12) own where id = $1
                       returning id
                   )
                   insert into plan_sessions select id, $1, $3 from plan returning plan";
        let plan: i32 =
            sqlx::query_scalar(sql).bind(session).bind(first).bind(last).bind(new_id()).fetch_one(write.db()).await?;
        native.list.save(write.db(), plan, session).await?;
        if let Some((path, text, at)) = native.document {
            Stored::plan_mode(&id, path, &text, at).save(write.db(), plan, session).await?;
        }
    }
    write.session_changed(ChangeKind::Session, session);
    write.commit().await
}
