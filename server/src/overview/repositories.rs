//! The repositories that sessions ran in, and the other values by which sessions can be chosen.

use kcap_api::overview::{Choices, Repository};

use crate::{App, Result};

/// The most recently active first.
pub async fn repositories(app: &App) -> Result<Vec<Repository>> {
    let sql = "select project_of(s) as name, count(*) as sessions, count(*) filter (where active_until > now()) as open_sessions,
                      array_agg(distinct vendor) as vendors, max(coalesce(last_activity_at, active_until)) as last_activity_at,
                      coalesce(sum(input_tokens), 0)::bigint as input_tokens, coalesce(sum(output_tokens), 0)::bigint as output_tokens,
                      coalesce(sum(cache_read_tokens), 0)::bigint as cache_read_tokens,
                      coalesce(sum(cache_write_tokens), 0)::bigint as cache_write_tokens,
                      coalesce(sum(calls), 0)::bigint as calls, coalesce(sum(unpriced_calls), 0)::bigint as unpriced_calls,
                      (sum(cost) filter (where calls > unpriced_calls))::bigint as cost_usd
               from sessions s left join session_spend p on p.session = s.id
               where listed and project_of(s) is not null group by 1 order by last_activity_at desc, name";
    Ok(sqlx::query_as(sql).fetch_all(&app.db).await?)
}

/// The folders on this machine that sessions ran in, each repository by its root; the most recently used first.
pub async fn folders(app: &App) -> Result<Vec<String>> {
    let sql = "select split_part(coalesce(root, cwd), '/.kcap/worktrees/', 1) from sessions
               where listed and machine is null and cwd is not null group by 1 order by max(last_activity_at) desc nulls last limit 100";
    Ok(sqlx::query_scalar(sql).fetch_all(&app.db).await?)
}

pub async fn choices(app: &App) -> Result<Choices> {
    let sql = "with s as materialized (select project_of(s) as repo, vendor, model, last_activity_at as at from sessions s where listed)
               select array(select repo from s where repo is not null group by 1 order by max(at) desc limit 60) as repos,
                      array(select vendor from s group by 1 order by max(at) desc) as vendors,
                      array(select model from s where model is not null group by 1 order by max(at) desc limit 40) as models,
                      array(select distinct unnest(tags) from annotations order by 1 limit 100) as tags";
    Ok(sqlx::query_as(sql).fetch_one(&app.db).await?)
}
