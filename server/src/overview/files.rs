//! The files that sessions changed, and each one's history.

use kcap_api::overview::{EditedFile, FileQuery, Revision};
use sqlx::{Postgres, QueryBuilder};

use crate::{
    App, Result,
    sessions::{self, Filter},
};

/// Starts a query with `chosen`: the applied edits of the sessions asked for, each with its `file`.
async fn chosen_edits(app: &App, query: &FileQuery) -> Result<QueryBuilder<Postgres>> {
    let mut sql = QueryBuilder::new(
        "with chosen as (
             select d.*, t.agent_id, t.description,
                    case when starts_with(d.path, coalesce(s.root, s.cwd) || '/')
                         then substr(d.path, length(coalesce(s.root, s.cwd)) + 2) else d.path end as file
             from sessions s join threads t on t.session = s.id, lateral (
                 select d.*, e.at, e.turn from edits d, lateral (select at, turn from events where thread = d.thread and seq = d.seq offset 0) e
                 where d.thread = t.id
                   and d.seq <> all(array(select invocation from events where thread = t.id and is_error and invocation is not null))
                   and strpos(d.path, ",
    );
    sql.push_bind(query.path.as_deref().unwrap_or_default()).push(") > 0 offset 0) d where true");
    Filter { repo: query.repo.as_deref(), ..Filter::default() }.push(&mut sql);
    if let Some(id) = &query.session_id {
        sql.push(" and s.id = ").push_bind(sessions::find(app, id.as_str()).await?.id);
    }
    sql.push(") ");
    Ok(sql)
}

fn push_page(sql: &mut QueryBuilder<Postgres>, query: &FileQuery) {
    sql.push(" limit ").push_bind(query.limit.unwrap_or(50).clamp(0, 1000));
    sql.push(" offset ").push_bind(query.offset.unwrap_or(0).max(0));
}

/// The most edited first.
pub async fn edited_files(app: &App, query: &FileQuery) -> Result<Vec<EditedFile>> {
    let mut sql = chosen_edits(app, query).await?;
    sql.push(
        "select file as path, count(*) as edits, count(distinct session) as sessions, sum(lines_added) as lines_added,
                sum(lines_removed) as lines_removed, max(at) as last_edited_at
         from chosen group by file order by edits desc, file",
    );
    push_page(&mut sql, query);
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}

/// The newest first.
pub async fn file_history(app: &App, query: &FileQuery) -> Result<Vec<Revision>> {
    let mut sql = chosen_edits(app, query).await?;
    sql.push(
        "select s.session_id, s.vendor, s.title, d.agent_id, d.seq as event_index, d.path, d.lines_added, d.lines_removed, d.at,
                coalesce((select label from events where thread = d.thread and kind = 'user_message' and turn = d.turn limit 1), d.description) as prompt
         from (select * from chosen where ",
    );
    sql.push_bind(&query.path).push(" in (file, path) order by at desc, thread, seq desc");
    push_page(&mut sql, query);
    sql.push(") d join session_view s on s.id = d.session order by d.at desc, d.thread, d.seq desc");
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}
