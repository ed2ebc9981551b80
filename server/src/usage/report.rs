//! Summing usage by time, model, agent, repository, branch or session.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{ToSpan, tz::TimeZone};
use kcap_api::{
    Spend, Time,
    text::one_line,
    usage::{Grouping, UsageQuery, UsageReport, UsageRow},
};
use sqlx::{Postgres, QueryBuilder};

use crate::{
    ApiError, App, Result,
    sessions::{self, Filter},
};

#[derive(sqlx::FromRow)]
struct Sum {
    /// Where either grouping is by time. Postgres may not know the zone, so slots become days here.
    slot: Option<Time>,
    key: Option<String>,
    subkey: Option<String>,
    unpriced_models: Option<Vec<String>>,
    #[sqlx(flatten)]
    spend: Spend,
}

/// The zone with this IANA name, or the server's own.
pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| {
        ApiError::bad_request(format!("{} is not a time zone; use a name such as Europe/Berlin", one_line(name, 60)))
    })
}

pub async fn report(app: &App, query: UsageQuery) -> Result<UsageReport> {
    super::refresh_prices(app).await?;
    let (by, zone) = (query.by.unwrap_or(Grouping::Day), zone(query.tz.as_deref())?);
    let session = match &query.session_id {
        Some(id) => Some(sessions::find(app, id.as_str()).await?.id),
        None => None,
    };
    let sums: Vec<Sum> = sql(&query, by, session).build_query_as().fetch_all(&app.db).await?;

    let (mut groups, mut unpriced_models) = (BTreeMap::<_, Spend>::new(), BTreeSet::new());
    for sum in sums {
        let name =
            |by: Grouping, key: Option<String>| key.or_else(|| Some(period(by, sum.slot?, &zone))).unwrap_or_default();
        *groups.entry((name(by, sum.key), query.then_by.map(|by| name(by, sum.subkey)))).or_default() += sum.spend;
        unpriced_models.extend(sum.unpriced_models.into_iter().flatten());
    }
    let total = groups.values().copied().sum();
    let mut rows: Vec<_> =
        groups.into_iter().map(|((key, subkey), spend)| UsageRow { key, subkey, title: None, spend }).collect();
    let limit = query.limit.unwrap_or(usize::MAX);
    if by.is_time() {
        rows.drain(..rows.len().saturating_sub(limit));
    } else {
        rows.sort_by_key(|row| std::cmp::Reverse((row.spend.cost_usd, row.spend.tokens.total())));
        rows.truncate(limit);
    }
    if by == Grouping::Session {
        add_titles(app, &mut rows).await?;
    }
    let (tz, prices_as_of) = (zone.iana_name().unwrap_or("local").to_owned(), app.prices.current().as_of.clone());
    Ok(UsageReport { by, tz, rows, total, unpriced_models: unpriced_models.into_iter().collect(), prices_as_of })
}

fn column(by: Option<Grouping>) -> &'static str {
    match by {
        Some(Grouping::Model) => "u.model",
        Some(Grouping::Agent) => "s.vendor",
        Some(Grouping::Repo) => "coalesce(project_of(s), '(none)')",
        Some(Grouping::Branch) => "coalesce(nullif(u.branch, ''), s.branch, '(none)')",
        Some(Grouping::Session) => "s.session_id",
        _ => "null::text",
    }
}

fn sql(query: &UsageQuery, by: Grouping, session: Option<i32>) -> QueryBuilder<Postgres> {
    let slot =
        if by.is_time() || query.then_by.is_some_and(Grouping::is_time) { "u.slot" } else { "null::timestamptz" };
    let mut sql = QueryBuilder::new(format!(
        "select {slot} as slot, {} as key, {} as subkey,
                sum(input_tokens)::bigint as input_tokens, sum(cache_read_tokens)::bigint as cache_read_tokens,
                sum(cache_write_tokens)::bigint as cache_write_tokens, sum(output_tokens)::bigint as output_tokens,
                sum(calls)::bigint as calls, sum(unpriced_calls)::bigint as unpriced_calls,
                (sum(cost) filter (where calls > unpriced_calls))::bigint as cost_usd,
                array_agg(u.model) filter (where unpriced_calls > 0) as unpriced_models
         from ",
        column(Some(by)),
        column(query.then_by),
    ));
    if query.since.or(query.until).is_some() {
        sql.push("usage_between(coalesce(")
            .push_bind(query.since)
            .push(", timestamptz '1970-01-01 00:00+00'), coalesce(");
        sql.push_bind(query.until).push(", timestamptz '9999-01-01 00:00+00'))");
    } else {
        sql.push("usage_slots");
    }
    sql.push(" u left join sessions s on s.id = u.session where u.calls > 0");
    Filter { repo: query.repo.as_deref(), vendor: query.vendor.as_ref(), ..Filter::default() }.push(&mut sql);
    if let Some(model) = query.model.as_ref().filter(|model| !model.is_empty()) {
        sql.push(" and lower(u.model) = lower(").push_bind(model).push(")");
    }
    if let Some(branch) = query.branch.as_ref().filter(|branch| !branch.is_empty()) {
        sql.push(format_args!(" and {} = ", column(Some(Grouping::Branch)))).push_bind(branch);
    }
    if let Some(session) = session {
        sql.push(" and u.session = ").push_bind(session);
    }
    sql.push(" group by 1, 2, 3");
    sql
}

fn period(by: Grouping, slot: Time, zone: &TimeZone) -> String {
    let local = zone.to_datetime(slot.0);
    match by {
        Grouping::Hour => local.strftime("%Y-%m-%dT%H:00").to_string(),
        Grouping::Week => (local.date() - local.weekday().to_monday_zero_offset().days()).to_string(),
        Grouping::Month => local.strftime("%Y-%m").to_string(),
        _ => local.date().to_string(),
    }
}

async fn add_titles(app: &App, rows: &mut [UsageRow]) -> Result<()> {
    let keys: Vec<_> = rows.iter().map(|row| row.key.replace('-', "")).collect();
    let titles = sqlx::query_as("select session_id, title from session_view where key = any($1)")
        .bind(keys)
        .fetch_all(&app.db)
        .await?;
    let titles: std::collections::HashMap<String, String> = titles.into_iter().collect();
    rows.iter_mut().for_each(|row| row.title = titles.get(&row.key).cloned());
    Ok(())
}
