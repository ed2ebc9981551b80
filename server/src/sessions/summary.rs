//! What can be said about a session without a model.

use kcap_api::{FileChange, SessionId, Subagent, Summary};

use super::{
    SessionRef,
    events::{self, Span},
};
use crate::{App, Result};

/// The first prompt and the last reply are cut to this many bytes.
const MOST_QUOTED: usize = 4000;

#[derive(sqlx::FromRow)]
struct Row {
    first_prompt: Option<i32>,
    last_reply: Option<i32>,
    outcome: Option<String>,
    note: Option<String>,
    forks: Vec<SessionId>,
    inherited_events: i32,
    unread_records: i64,
}

pub async fn subagents(app: &App, session: &SessionRef) -> Result<Vec<Subagent>> {
    let sql = "select * from subagents where session = $1 order by started_at, agent_id";
    Ok(sqlx::query_as(sql).bind(session.id).fetch_all(&app.db).await?)
}

async fn files(app: &App, session: &SessionRef) -> Result<Vec<FileChange>> {
    let sql = "select d.path, count(*) as edits, sum(d.lines_added) as lines_added, sum(d.lines_removed) as lines_removed,
                      (array_agg(t.agent_id order by d.at, d.seq))[1] as agent_id, (array_agg(d.seq order by d.at, d.seq))[1] as event_index
               from threads t, lateral (select * from applied_edits where thread = t.id offset 0) d
               where t.session = $1 group by d.path order by edits desc, d.path";
    Ok(sqlx::query_as(sql).bind(session.id).fetch_all(&app.db).await?)
}

async fn row(app: &App, session: &SessionRef) -> Result<Row> {
    let sql = "
        select (select min(seq) from events where thread = $2 and kind = 'user_message' and turn = 0) as first_prompt,
               (select seq from events where thread = $2 and kind = 'assistant_message' order by seq desc limit 1) as last_reply,
               a.outcome, a.note,
               array(
                   select f.session_id from sessions f
                   where f.listed and coalesce(replace(f.forked_from, '-', '') = s.key, f.origin = s.id) order by f.last_activity_at
               ) as forks,
               coalesce((
                   select (
                       select e.seq + 1 from events e
                       where e.thread = $2 and exists (select from events o where o.thread = origin.id and o.key = e.key offset 0)
                       order by e.seq desc limit 1
                   )
                   from threads origin
                   where origin.agent_id is null
                     and origin.session = coalesce((select id from sessions where key = replace(s.forked_from, '-', '')), s.origin)
               ), 0) as inherited_events,
               (select coalesce(sum(u.count), 0) from sources o join unread u on u.source = o.id where o.session = s.id) as unread_records
        from sessions s left join annotations a on a.session = s.id where s.id = $1";
    Ok(sqlx::query_as(sql).bind(session.id).bind(session.main_thread).fetch_one(&app.db).await?)
}

pub async fn summary(app: &App, session: &SessionRef) -> Result<Summary> {
    let (listed, row, files, subagents) =
        tokio::try_join!(super::get(app, session), row(app, session), files(app, session), subagents(app, session))?;
    let thread = session.main_thread.unwrap_or_default();
    let spans: Vec<_> =
        [row.first_prompt, row.last_reply].into_iter().flatten().map(|index| Span::one(thread, index)).collect();
    let quoted = events::read_shortened(app, &spans, Some(MOST_QUOTED)).await?;
    let text = |index: Option<i32>| {
        let event = quoted.iter().find(|event| Some(event.index) == index)?;
        Some(if event.full_length.is_some() { format!("{}…", event.text) } else { event.text.clone() })
    };
    Ok(Summary {
        session: listed,
        first_prompt: text(row.first_prompt),
        last_reply: text(row.last_reply),
        outcome: row.outcome,
        note: row.note,
        files,
        subagents,
        forks: row.forks,
        inherited_events: row.inherited_events,
        main_events: session.main_events,
        unread_records: row.unread_records,
    })
}
