//! Describing the views, from the comments that their migrations give them.

use kcap_api::analytics::{Example, Schema, View};
use sqlx::types::Json;

use super::allowed;
use crate::{App, Result};

const RULES: &str = "\
One Postgres SELECT over the views below, for at most 5 seconds. WITH, joins, subqueries, set operations and window \
functions work; WITH RECURSIVE and functions in FROM do not. The scope is applied for you. Times are in UTC; use \
`at time zone` for local days.

Views join on session_id. Aggregate each to one row per session before joining two, or sums are multiplied. The four \
token columns do not overlap. cost_usd is what the calls would cost at API prices, null where the model has no price; \
a call that a fork copied is counted once.";

const EXAMPLES: &[(&str, &str)] = &[
    (
        "What did each day cost?",
        "select used_at::date as day, round(sum(cost_usd), 2) as usd, sum(output_tokens) as output_tokens\n\
         from v_an_usage\ngroup by 1 order by 1 desc limit 30",
    ),
    (
        "Which tools fail most?",
        "select tool_name, sum(calls) as calls, sum(errors) as errors,\n       \
         round(100.0 * sum(errors) / sum(calls), 1) as percent\nfrom v_an_tool_usage\ngroup by 1 order by errors desc limit 20",
    ),
    (
        "Which sessions cost most?",
        "select session_id, title, turn_count, round(cost_usd, 2) as usd\n\
         from v_an_sessions\norder by cost_usd desc nulls last limit 20",
    ),
    (
        "Which files keep being changed?",
        "select path, count(distinct session_id) as sessions, sum(lines_added + lines_removed) as lines\n\
         from v_an_file_edits\ngroup by 1 order by 2 desc, 3 desc limit 20",
    ),
];

/// A view without a `repo_hash` could not be kept in a scope, so it is not offered. `v_an_users` holds nothing recorded.
pub(super) async fn views(app: &App) -> Result<Vec<View>> {
    let sql = "select json_build_object('name', c.relname, 'description', obj_description(c.oid, 'pg_class'), 'columns', json_agg(
                   json_build_object(
                       'name', a.attname, 'description', col_description(c.oid, a.attnum),
                       'type', replace(format_type(a.atttypid, null), 'timestamp with time zone', 'timestamptz')
                   ) order by a.attnum
               ))
               from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0
               where c.relkind = 'v' and c.relname ~ '^v_an_[a-z_]+$'
                 and c.relnamespace = (select oid from pg_namespace where nspname = current_schema())
               group by c.oid, c.relname having bool_or(a.attname = 'repo_hash') or c.relname = 'v_an_users' order by c.oid";
    let views: Vec<Json<View>> = sqlx::query_scalar(sql).fetch_all(&app.db).await?;
    Ok(views.into_iter().map(|view| view.0).collect())
}

pub async fn schema(app: &App) -> Result<Schema> {
    let views = views(app).await?;
    let mut text = format!("# Analytics\n\n{RULES}\n\nFunctions: {}.\n", allowed::FUNCTIONS.replace(' ', ", "));
    for view in &views {
        let columns = view.columns.iter().map(|column| {
            let aside = column.description.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
            format!("{} {}{aside}", column.name, column.data_type)
        });
        let about = view.description.as_deref().unwrap_or_default();
        text.push_str(&format!("\n## {}\n{about}\n{}\n", view.name, columns.collect::<Vec<_>>().join(", ")));
    }
    text.push_str("\n## Examples\n");
    text.extend(EXAMPLES.iter().map(|(question, sql)| format!("{question}\n```sql\n{sql}\n```\n")));
    let examples = EXAMPLES.iter().map(|&(question, sql)| Example { question: question.into(), sql: sql.into() });
    Ok(Schema { text, views, examples: examples.collect() })
}
