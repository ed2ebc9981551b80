//! A thread as a page shows it, where a tool call and its result are one line.

use kcap_api::{
    Event, EventKind,
    overview::{Outline, Prompt},
};

use crate::{
    App, Result,
    sessions::events::{self, Span},
};

pub async fn outline(app: &App, thread: i32) -> Result<Outline> {
    let prompts = sqlx::query_as::<_, Prompt>(
        "select e.turn as turn_index, e.seq as event_index, coalesce(e.label, '') as label, s.prose
         from events e left join turn_summaries s on s.session = (select session from threads where id = $1) and s.turn = e.turn
         where e.thread = $1 and e.kind = 'user_message' order by e.turn",
    );
    let failures = sqlx::query_scalar(
        "select coalesce(invocation, seq) from events where thread = $1 and is_error
         union
         select call.seq from threads parent
         join threads child on child.session = parent.session and child.parent_agent_id is not distinct from parent.agent_id,
         lateral (select seq from events where thread = parent.id and key = child.started_by limit 1) call,
         lateral (select from events where thread = child.id and is_error limit 1) failed
         where parent.id = $1 order by 1",
    );
    let (prompts, failures) =
        tokio::try_join!(prompts.bind(thread).fetch_all(&app.db), failures.bind(thread).fetch_all(&app.db))?;
    Ok(Outline { prompts, failures })
}

/// The index of the line that shows an event: a result's is that of its call.
pub async fn shown_at(app: &App, thread: i32, index: i32) -> Result<i32> {
    let sql = "select coalesce((select invocation from events where thread = $1 and seq = $2), $2)";
    Ok(sqlx::query_scalar(sql).bind(thread).bind(index).fetch_one(&app.db).await?)
}

/// A span's events without the results of calls, which are most of the bytes and are read when a call is opened.
pub async fn folded(app: &App, span: Span) -> Result<Vec<Event>> {
    let sql = "select seq from events where thread = $1 and seq between $2 and $3 and (kind <> $4 or invocation is null) order by seq";
    let query = sqlx::query_scalar(sql).bind(span.thread).bind(span.first).bind(span.last).bind(EventKind::ToolResult);
    let spans: Vec<_> =
        query.fetch_all(&app.db).await?.into_iter().map(|index| Span::one(span.thread, index)).collect();
    Ok(events::read(app, &spans, &[]).await?.into_iter().map(|found| found.event).collect())
}
