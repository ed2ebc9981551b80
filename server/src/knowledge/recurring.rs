//! Failed commands that come back in other sessions, and what got past them last time.

use futures_util::{StreamExt, TryStreamExt, stream};
use kcap_api::{
    Action, AgentId, SessionId, Time,
    knowledge::{Fix, Occurrence, RecurringError, RecurringQuery},
};
use sqlx::QueryBuilder;

use super::signature::{is_a_look, signature, telling_line};
use crate::{
    App, Result,
    sessions::{
        Filter,
        events::{self, Span},
    },
};

const MOST_STEPS: usize = 6;

#[derive(sqlx::FromRow)]
struct Instance {
    session_id: SessionId,
    repo: Option<String>,
    agent_id: Option<AgentId>,
    thread: i32,
    seq: i32,
    invocation: i32,
    overcome_at: Option<i32>,
    at: Time,
    command: String,
}

impl Instance {
    /// The latest failure with a signature, or the latest that was overcome.
    async fn latest(app: &App, filter: &Filter<'_>, signature: i64, overcome: bool) -> Result<Option<Self>> {
        let mut sql = QueryBuilder::new(
            "select f.*, s.session_id, t.agent_id, case when s.repo_hash is not null then project_of(s) end as repo,
                    coalesce((select label from events where thread = t.id and seq = f.invocation), '') as command
             from failures f join sessions s on s.id = f.session
             join threads t on t.id = f.thread where f.signature = ",
        );
        sql.push_bind(signature).push(if overcome { " and f.overcome_at is not null" } else { "" });
        filter.push(&mut sql);
        Ok(sql.push(" order by f.at desc, f.session limit 1").build_query_as().fetch_optional(&app.db).await?)
    }

    fn occurrence(&self) -> Occurrence {
        let (session_id, agent_id, command) = (self.session_id.clone(), self.agent_id.clone(), self.command.clone());
        Occurrence { session_id, agent_id, event_index: self.seq, at: self.at, command }
    }

    async fn fix(self, app: &App) -> Result<Option<Fix>> {
        let sql = "select seq, at, action, coalesce(label, '') from events i
                   where thread = $1 and seq > $2 and seq <= $3 and kind = 'tool_invocation' and action in ('shell', 'edit')
                     and not exists (select from events where thread = $1 and invocation = i.seq and is_error) order by seq";
        let between = sqlx::query_as::<_, (i32, Time, Action, String)>(sql).bind(self.thread).bind(self.invocation);
        let mut between = between.bind(self.overcome_at).fetch_all(&app.db).await?;
        let Some((event_index, at, _, command)) = between.pop() else { return Ok(None) };
        let step = |(.., action, label): (i32, Time, Action, String)| match action {
            Action::Edit => Some(format!("edited {label}")),
            _ => (!is_a_look(&label)).then(|| format!("ran {label}")),
        };
        let mut steps: Vec<_> = between.into_iter().filter_map(step).collect();
        steps.dedup();
        steps.drain(..steps.len().saturating_sub(MOST_STEPS));
        Ok(Some(Fix {
            failed: self.occurrence(),
            steps,
            succeeded: Occurrence { event_index, at, command, ..self.occurrence() },
        }))
    }
}

/// Those that the most sessions met come first.
pub async fn recurring_errors(app: &App, query: &RecurringQuery) -> Result<Vec<RecurringError>> {
    let filter = Filter { repo: query.repo.as_deref(), ..Filter::default() };
    // A fork's copy of a failure is that failure.
    let mut sql = QueryBuilder::new(
        "select signature, count(distinct session), count(*) from (
             select f.signature, f.at, min(f.session) as session from failures f join sessions s on s.id = f.session where true",
    );
    filter.push(&mut sql);
    if let Some(output) = &query.error {
        sql.push(" and f.signature = ")
            .push_bind(telling_line(&app.redactor().text(output)).map(|line| signature(&line)));
    }
    sql.push(" group by f.signature, f.key, f.at) once group by signature having count(distinct session) >= ");
    sql.push_bind(if query.error.is_some() { 1 } else { 2 }).push(" order by 2 desc, max(at) desc limit ");
    let groups: Vec<(i64, i64, i64)> =
        sql.push_bind(query.limit.unwrap_or(20).clamp(1, 100)).build_query_as().fetch_all(&app.db).await?;
    let filter = &filter;
    let described = |(signature, sessions, occurrences)| async move {
        let Some(latest) = Instance::latest(app, filter, signature, false).await? else { return Ok(None) };
        let fix = match Instance::latest(app, filter, signature, true).await? {
            Some(overcome) => overcome.fix(app).await?,
            None => None,
        };
        Result::<_>::Ok(Some((latest, sessions, occurrences, fix)))
    };
    let found: Vec<_> = stream::iter(groups).map(described).buffered(3).try_collect().await?;
    let spans: Vec<_> = found.iter().flatten().map(|(latest, ..)| Span::one(latest.thread, latest.seq)).collect();
    let outputs = events::read(app, &spans, &[]).await?;
    let errors = found.into_iter().flatten().filter_map(|(latest, sessions, occurrences, fix)| {
        let output =
            outputs.iter().find(|output| (output.thread, output.event.index) == (latest.thread, latest.seq))?;
        let error = telling_line(&output.event.text)?;
        Some(RecurringError { error, sessions, occurrences, latest: latest.occurrence(), repo: latest.repo, fix })
    });
    Ok(errors.collect())
}
