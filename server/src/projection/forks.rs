//! Billing a call once, however many forks hold a copy of it.
//!
//! Some agents do not say which session is the fork. Among the threads that hold a call, the one billed is: one in which
//! the call is not evidently a copy; then one that is not known to be a fork; then the one that went on first. The answer
//! depends on what is stored, never on the order in which it arrived.

use crate::{
    Result,
    changes::{ChangeKind, Write},
};

/// Settles the families of any of these calls that have copies, and those of the sessions `in_doubt`.
pub(super) async fn settle_after_ingest(write: &mut Write, identities: Vec<i64>, mut in_doubt: Vec<i32>) -> Result<()> {
    if !identities.is_empty() {
        let sql = "select distinct unnest(c.sessions) from unnest($1::bigint[]) w (identity),
                   lateral (select array_agg(session) as sessions from calls where identity = w.identity having count(*) > 1) c";
        in_doubt.extend(sqlx::query_scalar::<_, i32>(sql).bind(identities).fetch_all(write.db()).await?);
    }
    if in_doubt.is_empty() {
        return Ok(());
    }
    let family = relatives(write, &in_doubt).await?;
    settle(write, &family).await
}

/// The sessions that share a call with any of these, themselves included.
pub(crate) async fn relatives(write: &mut Write, sessions: &[i32]) -> Result<Vec<i32>> {
    let sql = "select distinct other.session
               from threads t, lateral (select identity from calls where thread = t.id offset 0) c,
               lateral (select session from calls where identity = c.identity offset 0) other
               where t.session = any($1)";
    Ok(sqlx::query_scalar(sql).bind(sessions).fetch_all(write.db()).await?)
}

/// Decides again which of these sessions' calls are billed, and which session each was forked from.
pub(crate) async fn settle(write: &mut Write, sessions: &[i32]) -> Result<()> {
    let sql = "
        with held as materialized (
            select other.* from (
                select distinct c.identity from threads t, lateral (select identity from calls where thread = t.id offset 0) c
                where t.session = any($1)
            ) w,
            lateral (select identity, thread, session, key, at, copied, billed from calls where identity = w.identity offset 0) other
        ), standing as materialized (
            -- Arrays compare element by element, so the least is the thread that went on first.
            select t.id as thread, t.agent_id is null as is_main, row_number() over (
                order by s.is_fork, t.agent_id is not null,
                         (select array_agg(at order by at) from calls where thread = t.id), s.key, t.agent_id
            ) as place
            from threads t join sessions s on s.id = t.session where t.id in (select thread from held)
        ), ranked as materialized (
            select h.*, p.is_main, row_number() over holders = 1 as is_original, first_value(h.session) over holders as owner,
                   count(*) over (partition by h.identity) > 1 as is_shared
            from held h join standing p using (thread)
            window holders as (partition by h.identity order by h.copied, p.place, h.key)
        ), billing as (
            update calls c set billed = r.is_original from ranked r
            where c.thread = r.thread and c.key = r.key and r.billed <> r.is_original returning c.session
        ), doubt as (
            update threads t set unsettled = d.unsettled
            from (select thread, bool_and(is_shared) as unsettled from ranked where session = any($1) group by thread) d
            where t.id = d.thread and t.unsettled <> d.unsettled
        ), lineage as (
            update sessions s set origin = l.origin
            from (
                select session, (array_agg(owner order by at desc) filter (where is_main and owner <> session))[1] as origin
                from ranked where session = any($1) group by session
            ) l
            where s.id = l.session and s.origin is distinct from l.origin returning s.id
        )
        select session from billing union select id from lineage";
    for session in sqlx::query_scalar(sql).bind(sessions).fetch_all(write.db()).await? {
        write.session_changed(ChangeKind::Session, session);
    }
    Ok(())
}
