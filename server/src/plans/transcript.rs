//! Following the change log for the agents' own plans. Each is derived whole, so reading twice adds nothing.

use std::{collections::HashMap, time::Duration};

use kcap_api::{SessionId, Time};

use super::{declare::Stored, native::NativePlan, writer::new_id};
use crate::{
    App, Result,
    changes::{ChangeKind, Changed, Follower, Pace, Write},
    sessions::events::{self, PAGE, Span},
};

/// A call that states the whole list makes those before it history, of which this much is read.
const LISTS_READ: i64 = 100;

pub(super) static FOLLOWER: Follower = Follower::new(
    "plans",
    Pace { quiet: Duration::from_millis(150), at_most: Duration::from_secs(2), sessions: 100 },
    |app, changed| Box::pin(digest(app, changed)),
);

async fn digest(app: &App, changed: &Changed) -> Result<()> {
    let sql = "select t.session from unnest($1::integer[], $2::integer[]) n (thread, first) join threads t on t.id = n.thread
               where t.agent_id is null and (select max(seq) from events where thread = t.id and action = 'plan') >= n.first
               union select read_from from plans where read_from = any($3)";
    let stale = sqlx::query_scalar(sql).bind(&changed.threads).bind(&changed.first_events).bind(&changed.shrunk);
    for session in stale.fetch_all(&app.db).await? {
        derive(app, session).await?;
    }
    Ok(())
}

/// What the planning calls of a session's main thread come to, and the times of the first and the last.
async fn fold(app: &App, session: i32) -> Result<(NativePlan, Option<(Time, Time)>)> {
    let sql = "select thread, seq from (
                   select e.thread, e.seq, e.tool, row_number() over (partition by e.tool order by e.seq desc) as age
                   from threads t, lateral (select * from events where thread = t.id and action = 'plan' offset 0) e
                   where t.session = $1 and t.agent_id is null and e.kind = 'tool_invocation'
               ) calls where age <= $2 or tool in ('TaskCreate', 'TaskUpdate') order by seq";
    let calls: Vec<(i32, i32)> = sqlx::query_as(sql).bind(session).bind(LISTS_READ).fetch_all(&app.db).await?;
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
    // A declared plan shows this one's tasks in its other sessions too.
    let sql = "select $1 union select other.session from plan_sessions own join plan_sessions other using (plan)
               where own.session = $1";
    for session in sqlx::query_scalar(sql).bind(session).fetch_all(write.db()).await? {
        write.session_changed(ChangeKind::Session, session);
    }
    write.commit().await
}
