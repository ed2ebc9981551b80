//! Noting each failed command by its signature, and the later one that did the same work.

use std::time::Duration;

use kcap_api::Time;

use super::signature::{does_same_work, is_a_look, signature, telling_line};
use crate::{
    App, Result,
    changes::{Changed, Follower, Pace, Write},
    db::Rows,
    sessions::events::{self, Span},
};

/// How many commands after a failure its cure is looked for in.
const LOOK_AHEAD: usize = 30;

pub(super) static FOLLOWER: Follower = Follower::new(
    "failures",
    Pace { quiet: Duration::from_secs(1), at_most: Duration::from_secs(20), sessions: 50 },
    |app, changed| Box::pin(digest(app, changed)),
);

/// The end of a thread, which is read again.
#[derive(sqlx::FromRow)]
struct Tail {
    session: i32,
    thread: i32,
    first: i32,
}

#[derive(sqlx::FromRow)]
struct Command {
    invocation: i32,
    label: String,
    seq: i32,
    key: i64,
    at: Time,
    is_error: bool,
}

async fn digest(app: &App, changed: &Changed) -> Result<()> {
    // A new command may cure one of the few before it, so the tail begins with those.
    let sql = "
        select t.session, t.id as thread, least(n.first, (
            select min(invocation) from (
                select invocation from events where thread = t.id and seq >= n.first and n.first > 0
                union all (
                    select invocation from events
                    where thread = t.id and seq < n.first and kind = 'tool_result' and action = 'shell' order by seq desc limit $4
                )
            ) results
        )) as first
        from unnest($1::integer[], $2::integer[]) n (thread, first) join threads t on t.id = n.thread
        where t.session = any($3) or exists (select from failures where thread = t.id and seq >= n.first offset 0)
           or (select min(seq) from events where thread = t.id and is_error) is not null
              and (select min(seq) from events where thread = t.id and seq >= n.first and action = 'shell') is not null";
    let tails = sqlx::query_as::<_, Tail>(sql).bind(&changed.threads).bind(&changed.first_events).bind(&changed.shrunk);
    let tails = tails.bind(LOOK_AHEAD as i64).fetch_all(&app.db).await?;
    if tails.is_empty() {
        return Ok(());
    }
    let mut rows = Rows::of("failures (session, thread, seq, invocation, overcome_at, key, at, signature)");
    for tail in &tails {
        add_failures(app, tail, &mut rows).await?;
    }
    let (threads, firsts): (Vec<_>, Vec<_>) = tails.iter().map(|tail| (tail.thread, tail.first)).unzip();
    let mut write = Write::begin(app).await?;
    let sql = "with cleared as (
                   delete from failures f using unnest($1::integer[], $2::integer[]) n (thread, first)
                   where f.thread = n.thread and (
                       f.invocation >= n.first or f.seq >= n.first and not exists (select from events where thread = f.thread and seq = f.seq)
                   )
               ) select unhurried()";
    sqlx::query(sql).bind(threads).bind(firsts).execute(write.db()).await?;
    rows.copy(write.db()).await?;
    write.commit().await
}

async fn add_failures(app: &App, tail: &Tail, rows: &mut Rows) -> Result<()> {
    let sql = "select i.seq as invocation, coalesce(i.label, '') as label, r.* from events i,
               lateral (select seq, key, at, is_error from events where thread = $1 and key = ~i.key limit 1) r
               where i.thread = $1 and i.seq >= $2 and i.kind = 'tool_invocation' and i.action = 'shell' order by i.seq";
    let commands: Vec<Command> = sqlx::query_as(sql).bind(tail.thread).bind(tail.first).fetch_all(&app.lookups).await?;
    let failed: Vec<_> =
        commands.iter().enumerate().filter(|(_, command)| command.is_error && !is_a_look(&command.label)).collect();
    // Failures lie far apart, and each holds a block of the archive in memory.
    for page in failed.chunks(50) {
        let spans: Vec<_> = page.iter().map(|(_, command)| Span::one(tail.thread, command.seq)).collect();
        for (found, &(place, command)) in events::read(app, &spans, &[]).await?.iter().zip(page) {
            let Some(line) = telling_line(&found.event.text) else { continue };
            let mut later = commands[place + 1..].iter().take(LOOK_AHEAD);
            let cure = later.find(|later| !later.is_error && does_same_work(&command.label, &later.label));
            let row = rows.row().put(tail.session).put(tail.thread).put(command.seq).put(command.invocation);
            row.put(cure.map(|cure| cure.invocation)).put(command.key).put(command.at).put(signature(&line));
        }
    }
    Ok(())
}
