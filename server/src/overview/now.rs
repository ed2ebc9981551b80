//! What is going on now: open sessions, fresh failures, and today's spend beside the usual.

use std::collections::{BTreeMap, HashMap};

use jiff::{ToSpan, ZonedDateTime, tz::TimeZone};
use kcap_api::{
    SessionQuery, Spend, StateFilter, Time, ToolError, Usd,
    overview::{Failure, OpenSession, Overview, Step},
    text::both_ends,
    usage::{Grouping, UsageQuery, UsageRow},
};

use crate::{
    ApiError, App, Result,
    sessions::{
        self,
        events::{self, Span},
    },
    usage,
};

const DAYS_COMPARED: i32 = 28;
const FEWEST_DAYS: usize = 3;
const MOST_OPEN: i64 = 200;

pub async fn overview(app: &App, zone: &TimeZone) -> Result<Overview> {
    let now = Time::now().0.to_zoned_datetime(zone.clone());
    let first = now.date().saturating_sub(DAYS_COMPARED.days());
    let since = Time(first.to_zoned_datetime(zone.clone()).map_err(ApiError::internal)?.timestamp());
    let tz = zone.iana_name().map(Into::into);
    let by_hour = UsageQuery { by: Some(Grouping::Hour), since: Some(since), tz, ..UsageQuery::default() };
    let (open, failures, hours, importing) =
        tokio::try_join!(open(app), failures(app), usage::report(app, by_hour), is_importing(app))?;

    let days = first.series(1.day()).take_while(|day| *day <= now.date()).map(|day| {
        let key = day.to_string();
        let spend = hours.rows.iter().filter(|hour| hour.key.starts_with(&key)).map(|hour| hour.spend).sum();
        UsageRow { key, subkey: None, title: None, spend }
    });
    let days: Vec<_> = days.collect();
    let today = days.last().map_or_else(Spend::default, |day| day.spend);
    Ok(Overview { open, failures, today, usual_so_far: usual_so_far(&hours.rows, &now), days, importing })
}

fn usual_so_far(hours: &[UsageRow], now: &ZonedDateTime) -> Option<Usd> {
    let (today, this_hour) = (now.date().to_string(), now.strftime("%H:00").to_string());
    let mut days = BTreeMap::<&str, i64>::new();
    for row in hours {
        if let (Some((day, hour)), Some(cost)) = (row.key.split_once('T'), row.spend.cost_usd)
            && day < today.as_str()
        {
            *days.entry(day).or_default() += if hour <= this_hour.as_str() { cost.0 } else { 0 };
        }
    }
    let mut sums: Vec<i64> = days.into_values().collect();
    sums.sort_unstable();
    (sums.len() >= FEWEST_DAYS).then(|| Usd(sums[(sums.len() - 1) / 2].midpoint(sums[sums.len() / 2])))
}

async fn open(app: &App) -> Result<Vec<OpenSession>> {
    #[derive(sqlx::FromRow)]
    struct Row {
        key: String,
        #[sqlx(flatten)]
        step: Step,
    }
    let query = SessionQuery { state: Some(StateFilter::Active), limit: Some(MOST_OPEN), ..SessionQuery::default() };
    let sessions = sessions::list(app, query).await?.items;
    let sql = "select s.key, e.* from sessions s join threads t on t.session = s.id and t.agent_id is null, lateral (
                   select kind, tool, coalesce(label, '') as label from events
                   where thread = t.id and kind in ('user_message', 'assistant_message', 'tool_invocation') order by seq desc limit 1
               ) e where s.key = any($1)";
    let keys: Vec<_> = sessions.iter().map(|session| session.session_id.key()).collect();
    let rows: Vec<Row> = sqlx::query_as(sql).bind(keys).fetch_all(&app.db).await?;
    let mut steps: HashMap<_, _> = rows.into_iter().map(|row| (row.key, row.step)).collect();
    Ok(sessions
        .into_iter()
        .map(|session| OpenSession { latest: steps.remove(&session.session_id.key()), session })
        .collect())
}

async fn failures(app: &App) -> Result<Vec<Failure>> {
    let sql = "select s.id, e.thread, e.seq, (select label from events where thread = e.thread and seq = e.invocation)
               from sessions s, lateral (
                   select e.* from threads t, lateral (
                       select thread, seq, at, invocation from events
                       where thread = t.id and is_error and kind <> 'tool_invocation' order by seq desc limit 1
                   ) e where t.session = s.id order by e.at desc limit 1
               ) e
               where s.error_count > 0 and s.last_activity_at > now() - interval '1 day' and e.at > now() - interval '1 day'
               order by e.at desc limit 5";
    let rows: Vec<(i32, i32, i32, Option<String>)> = sqlx::query_as(sql).fetch_all(&app.db).await?;
    let (ids, spans): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, Span::one(row.1, row.2))).unzip();
    let (sessions, found) = tokio::try_join!(sessions::by_ids(app, &ids), events::read(app, &spans, &[]))?;
    let failures = found.into_iter().filter_map(|found| {
        let (session, event) = (sessions.get(&found.session)?, found.event);
        let error = ToolError {
            session_id: session.session_id.clone(),
            agent_id: event.agent_id,
            event_number: event.index,
            turn_index: event.turn_index,
            tool_name: event.tool,
            target: rows.iter().find(|row| row.0 == found.session)?.3.clone(),
            error: both_ends(&event.text, 300).into(),
            timestamp: event.timestamp,
        };
        Some(Failure { title: session.title.clone(), error })
    });
    Ok(failures.collect())
}

/// Live recording stores what has just happened, so several old sessions at once are an import.
async fn is_importing(app: &App) -> Result<bool> {
    let sql = "select count(distinct s.id) >= 3 from (select * from changes order by id desc limit 300) c join sessions s on s.id = c.session
               where c.kind = 'appended' and c.at > now() - interval '4 seconds' and s.last_activity_at < now() - interval '1 hour'";
    Ok(sqlx::query_scalar(sql).fetch_one(&app.db).await?)
}
