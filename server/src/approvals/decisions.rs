//! A session's decisions: the hook's, from the archive, and the server's own.

use kcap_api::{
    Time,
    approvals::{Decision, RecordedDecision, SessionDecisions},
    checks::CitedEvent,
    ingest::HookRecord,
    text::one_line,
};
use kcap_transcript::Key;
use sqlx::types::Json;

use crate::{
    App, Result, archive,
    changes::{ChangeKind, Write},
    sessions::SessionRef,
};

/// Records a decision that no hook will report.
pub async fn record(app: &App, session: &SessionRef, mut decision: Decision) -> Result<()> {
    for text in decision.reason.iter_mut().chain(&mut decision.call_id).chain([&mut decision.tool]) {
        *text = one_line(&app.redactor().text(text), 500);
    }
    let mut write = Write::begin(app).await?;
    let sql = "insert into approval_decisions select id, $2, $3 from sessions where id = $1";
    sqlx::query(sql).bind(session.id).bind(Time::now()).bind(Json(decision)).execute(write.db()).await?;
    write.session_changed(ChangeKind::Session, session.id);
    write.commit().await
}

#[derive(sqlx::FromRow)]
struct Invocation {
    place: i64,
    #[sqlx(flatten)]
    event: CitedEvent,
    label: Option<String>,
}

pub async fn decisions(app: &App, session: &SessionRef) -> Result<SessionDecisions> {
    let sql = "select at, decision from approval_decisions where session = $1";
    let own: Vec<(Time, Json<Decision>)> = sqlx::query_as(sql).bind(session.id).fetch_all(&app.db).await?;
    let mut made = from_hooks(app, session).await?;
    made.extend(own.into_iter().map(|(at, Json(decision))| (at, decision)));
    made.sort_by_key(|(at, _)| *at);
    // A hook's record can be stored twice.
    made.dedup();
    let recorded = |(at, decision)| RecordedDecision { at, decision, event: None, target: None };
    let mut decisions: Vec<_> = made.into_iter().map(recorded).collect();
    for Invocation { place, event, label } in invocations(app, session, &decisions).await? {
        let decision = &mut decisions[place as usize - 1];
        (decision.event, decision.target) = (Some(event), label.filter(|label| !label.is_empty()));
    }
    Ok(SessionDecisions { session_id: session.session_id.clone(), decisions })
}

async fn from_hooks(app: &App, session: &SessionRef) -> Result<Vec<(Time, Decision)>> {
    let sql = "select id from sources where session = $1 and kind = 'hooks'";
    let mut made = Vec::new();
    for source in sqlx::query_scalar::<_, i32>(sql).bind(session.id).fetch_all(&app.db).await? {
        let mut walk = archive::Walk::of(source);
        while let Some(blocks) = walk.next(&app.db).await? {
            for block in &blocks {
                let records = block.unpack()?;
                let hooks = records
                    .lines()
                    .filter(|record| record.contains("\"decision\""))
                    .flat_map(serde_json::from_str::<HookRecord>);
                made.extend(hooks.filter_map(|hook| Some((hook.at, hook.decision?))));
            }
        }
    }
    Ok(made)
}

/// Each decision's call: the one with its id, else the only one of its kind that was under way, else the next to begin.
async fn invocations(app: &App, session: &SessionRef, decisions: &[RecordedDecision]) -> Result<Vec<Invocation>> {
    if decisions.is_empty() {
        return Ok(Vec::new());
    }
    // Codex dates a call from when it began to run, which is just after the decision.
    let sql = "with asked as (select * from unnest($2::bigint[], $3::text[]::timestamptz[], $4::text[]) with ordinality d (key, at, action, place)),
               by_id as (
                   select d.place, e.* from asked d, threads t,
                   lateral (select thread, seq, turn, label from events where thread = t.id and key = d.key offset 0) e
                   where t.session = $1
               ), calls as materialized (
                   select e.thread, e.seq, e.turn, e.label, e.action, e.at,
                          (select max(at) from events where thread = e.thread and key = ~e.key) as answered_at
                   from threads t join events e on e.thread = t.id where t.session = $1 and e.kind = 'tool_invocation'
               ), near as (
                   select d.place, c.thread, c.seq, c.turn, c.label, row_number() over (partition by d.place order by c.at, c.seq) as nth,
                          count(*) filter (where c.at <= d.at) over (partition by d.place) as under_way
                   from asked d
                   join calls c on c.action = d.action and d.at between c.at - interval '2 s' and coalesce(c.answered_at, c.at + interval '1 minute')
                   where d.place not in (select place from by_id)
               ), by_time as (select place, thread, seq, turn, label from near where nth = 1 and under_way < 2)
               select f.place, t.agent_id, f.seq as event_index, f.turn as turn_index, f.label
               from (select * from by_id union all select * from by_time) f join threads t on t.id = f.thread";
    let keys: Vec<_> = decisions.iter().map(|made| made.decision.call_id.as_ref().map(|id| Key::of(id).0)).collect();
    let times: Vec<_> = decisions.iter().map(|made| made.at.to_string()).collect();
    let actions: Vec<_> = decisions.iter().map(|made| <&str>::from(made.decision.action)).collect();
    Ok(sqlx::query_as(sql).bind(session.id).bind(keys).bind(times).bind(actions).fetch_all(&app.db).await?)
}
