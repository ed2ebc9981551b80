//! Turns: a prompt, and everything that followed from it.

use kcap_api::{Event, EventKind, Spend, Time, ToolCount, TraceEntry, Turn, TurnTrace};

use super::{
    SessionRef,
    events::{self, Span},
};
use crate::{ApiError, App, Result};

/// Starts a query with `t`: each of session `$1`'s threads, and for a subagent the main thread's turn that started it.
macro_rules! with_threads {
    ($query:literal) => {
        concat!(
            "with t as materialized (
                 select id, null::integer as turn from threads where session = $1 and agent_id is null
                 union all select thread, turn_index from subagents where session = $1
             ) ",
            $query
        )
    };
}

/// What the events of one kind and tool add up to in one turn of one thread.
#[derive(sqlx::FromRow)]
struct Tally {
    turn: i32,
    is_main: bool,
    kind: EventKind,
    tool: Option<String>,
    count: i64,
    errors: i64,
    tool_ms: i64,
    first: i32,
    last: i32,
    first_at: Time,
    last_at: Time,
    /// Of the last of them.
    label: Option<String>,
}

#[derive(sqlx::FromRow)]
struct Calls {
    turn: i32,
    context_tokens: i64,
    #[sqlx(flatten)]
    spend: Spend,
}

pub async fn turns(app: &App, session: &SessionRef) -> Result<Vec<Turn>> {
    let tallies = sqlx::query_as::<_, Tally>(with_threads!(
        "select coalesce(t.turn, e.turn) as turn, t.turn is null as is_main, e.kind, e.tool, e.count, e.errors, e.tool_ms, e.first,
                e.last, e.first_at, e.last_at,
                case when t.turn is null and e.kind in ('user_message', 'assistant_message', 'user_command')
                     then (select label from events where thread = t.id and seq = e.last) end as label
         from t, lateral (
             select turn, kind, case when kind = 'tool_invocation' then tool end as tool, count(*),
                    count(*) filter (where is_error) as errors, coalesce(sum(duration_ms::float8), 0)::bigint as tool_ms,
                    min(seq) as first, max(seq) as last, min(at) as first_at, max(at) as last_at
             from events where thread = t.id group by 1, 2, 3
         ) e"
    ));
    let calls = sqlx::query_as::<_, Calls>(with_threads!(
        "select coalesce(t.turn, c.turn) as turn,
                coalesce(max(input_tokens + cache_read_tokens + cache_write_tokens) filter (where t.turn is null and not summed), 0) as context_tokens,
                sum(input_tokens * billed::int)::bigint as input_tokens, sum(cache_read_tokens * billed::int)::bigint as cache_read_tokens,
                sum(cache_write_tokens * billed::int)::bigint as cache_write_tokens, sum(output_tokens * billed::int)::bigint as output_tokens,
                count(*) filter (where billed) as calls, count(*) filter (where billed and cost is null) as unpriced_calls,
                (sum(cost) filter (where billed))::bigint as cost_usd
         from t, lateral (select * from calls where thread = t.id offset 0) c group by 1"
    ));
    let files = sqlx::query_as::<_, (i32, Vec<String>)>(with_threads!(
        "select coalesce(t.turn, d.turn), array_agg(distinct d.path)
         from t, lateral (select turn, path from applied_edits where thread = t.id offset 0) d group by 1"
    ));
    let prose = sqlx::query_as::<_, (i32, String)>("select turn, prose from turn_summaries where session = $1");
    let (tallies, calls, files, prose) = tokio::try_join!(
        tallies.bind(session.id).fetch_all(&app.db),
        calls.bind(session.id).fetch_all(&app.db),
        files.bind(session.id).fetch_all(&app.db),
        prose.bind(session.id).fetch_all(&app.db),
    )?;

    let mut turns = std::collections::BTreeMap::new();
    let (main, nested): (Vec<_>, Vec<_>) = tallies.into_iter().partition(|tally| tally.is_main);
    for tally in main.into_iter().chain(nested) {
        add(turns.entry(tally.turn).or_insert_with(|| empty(&tally)), tally);
    }
    for Calls { turn, context_tokens, spend } in calls {
        turns.entry(turn).and_modify(|turn| {
            (turn.context_tokens, turn.total_tokens, turn.spend) = (context_tokens, spend.tokens.total(), spend)
        });
    }
    for (turn, files) in files {
        turns.entry(turn).and_modify(|turn| turn.files = files);
    }
    for (turn, prose) in prose {
        turns.entry(turn).and_modify(|turn| turn.prose = Some(prose));
    }
    turns
        .values_mut()
        .for_each(|turn| turn.tools.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name))));
    Ok(turns.into_values().collect())
}

fn empty(first: &Tally) -> Turn {
    Turn {
        turn_index: first.turn,
        user_prompt: String::new(),
        prose: None,
        last_reply: None,
        tools: Vec::new(),
        files: Vec::new(),
        error_count: 0,
        compacted: false,
        total_tokens: 0,
        context_tokens: 0,
        spend: Spend::default(),
        tool_ms: 0,
        first_event_index: first.first,
        last_event_index: first.last,
        first_event_at: first.first_at,
        last_event_at: first.last_at,
    }
}

fn add(turn: &mut Turn, tally: Tally) {
    match tally.tool {
        Some(name) => match turn.tools.iter_mut().find(|tool| tool.name == name) {
            Some(tool) => tool.count += tally.count,
            None => turn.tools.push(ToolCount { name, count: tally.count }),
        },
        None => turn.error_count += tally.errors,
    }
    if !tally.is_main {
        return;
    }
    turn.first_event_index = turn.first_event_index.min(tally.first);
    turn.last_event_index = turn.last_event_index.max(tally.last);
    turn.first_event_at = turn.first_event_at.min(tally.first_at);
    turn.last_event_at = turn.last_event_at.max(tally.last_at);
    turn.tool_ms += tally.tool_ms;
    match tally.kind {
        EventKind::UserMessage => turn.user_prompt = tally.label.unwrap_or_default(),
        EventKind::UserCommand if turn.user_prompt.is_empty() => turn.user_prompt = tally.label.unwrap_or_default(),
        EventKind::AssistantMessage => turn.last_reply = tally.label,
        EventKind::Compaction => turn.compacted = true,
        _ => {}
    }
}

/// Every event of one turn.
pub async fn trace(app: &App, session: &SessionRef, turn_index: i32) -> Result<TurnTrace> {
    let sql = "select t.id, null, e.first, coalesce(e.last, 0)
               from threads t, lateral (select min(seq) as first, max(seq) as last from events_of_turn(t.id, $2)) e
               where t.session = $1 and t.agent_id is null
               union all (select thread, agent_type, 0, event_count - 1 from subagents where session = $1 and turn_index = $2 order by started_at)";
    let parts: Vec<(i32, Option<String>, Option<i32>, i32)> =
        sqlx::query_as(sql).bind(session.id).bind(turn_index).fetch_all(&app.db).await?;
    let mut trace = Vec::new();
    for (thread, agent_type, first, last) in parts {
        let spans: Vec<_> = first.map(|first| Span { thread, first, last }).into_iter().collect();
        trace.extend(events::read(app, &spans, &[]).await?.into_iter().map(|found| entry(found.event, &agent_type)));
    }
    if trace.is_empty() {
        let last = super::get(app, session).await?.turn_count - 1;
        return Err(ApiError::not_found(format!(
            "there is no turn {turn_index}; this session's turns are 0 to {}",
            last.max(0)
        )));
    }
    Ok(TurnTrace { turn_index, trace })
}

fn entry(event: Event, agent_type: &Option<String>) -> TraceEntry {
    let Event { index, kind, timestamp, agent_id, text, tool, target, arguments, is_error, .. } = event;
    let (text, output) = if kind == EventKind::ToolResult { (None, Some(text)) } else { (Some(text), None) };
    TraceEntry {
        index,
        kind,
        timestamp,
        agent_id,
        agent_type: agent_type.clone(),
        text,
        tool,
        target,
        arguments,
        output,
        is_error,
    }
}
