//! When models are called, and how tools fare.

use jiff::civil::DateTime;
use kcap_api::{
    overview::{Heatmap, ToolRecord},
    usage::{Grouping, UsageQuery},
};
use sqlx::QueryBuilder;

use crate::{
    App, Result,
    sessions::{self, Filter},
    usage,
};

pub async fn heatmap(app: &App, query: UsageQuery) -> Result<Heatmap> {
    let hours =
        usage::report(app, UsageQuery { by: Some(Grouping::Hour), then_by: None, limit: None, ..query }).await?;
    let mut calls = vec![vec![0; 24]; 7];
    for row in hours.rows {
        if let Ok(hour) = row.key.parse::<DateTime>() {
            calls[hour.weekday().to_monday_zero_offset() as usize][hour.hour() as usize] += row.spend.calls;
        }
    }
    Ok(Heatmap { calls })
}

/// The most called first. A model or a branch chooses whole sessions, since a tool call has neither.
pub async fn tools(app: &App, query: &UsageQuery) -> Result<Vec<ToolRecord>> {
    let mut sql = QueryBuilder::new(
        "select tool, count(*) as calls, count(*) filter (where is_error) as failures,
                coalesce(sum(duration_ms::float8), 0)::bigint as total_ms
         from events where kind = 'tool_result' and tool is not null",
    );
    if let Some(since) = query.since {
        sql.push(" and at >= ").push_bind(since);
    }
    if let Some(until) = query.until {
        sql.push(" and at < ").push_bind(until);
    }
    let filter = Filter {
        repo: query.repo.as_deref(),
        vendor: query.vendor.as_ref(),
        branch: query.branch.as_deref(),
        model: query.model.as_deref(),
        since: query.since,
        until: query.until,
        ..Filter::default()
    };
    if !filter.is_everything() || query.session_id.is_some() {
        sql.push(" and thread = any(array(select t.id from sessions s join threads t on t.session = s.id where true");
        filter.push(&mut sql);
        if let Some(id) = &query.session_id {
            sql.push(" and s.id = ").push_bind(sessions::find(app, id.as_str()).await?.id);
        }
        sql.push("))");
    }
    sql.push(" group by tool order by calls desc, tool limit ").push_bind(query.limit.unwrap_or(100).min(1000) as i64);
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}
