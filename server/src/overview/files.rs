//! The files that sessions changed, and each one's history.

use kcap_api::overview::{EditedFile, FileQuery, Revision};
use sqlx::{Postgres, QueryBuilder};

use crate::{
    App, Result,
    sessions::{self, Filter},
};

/// Starts a query with `chosen`: what each thread of the sessions asked for did to each `file`.
async fn chosen_edits(app: &App, query: &FileQuery) -> Result<QueryBuilder<Postgres>> {
    let mut sql = QueryBuilder::new(
        "with chosen as materialized (
             select d.*, f.file from sessions s join edited_paths d on d.session = s.id, lateral (
                 select case when starts_with(whole, top) then substr(whole, length(top) + 1) else whole end as file
                 from (select whole_path(s.cwd, s.recorded_cwd, d.path) as whole, coalesce(s.root, s.cwd) || '/' as top offset 0) paths
             ) f where strpos(f.file || ' ' || d.path, ",
    );
    sql.push_bind(query.path.as_deref().unwrap_or_default()).push(") > 0");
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
        ", top as materialized (
             select file, sum(edits)::bigint as edits, count(distinct session) as sessions, sum(lines_added)::bigint as lines_added,
                    sum(lines_removed)::bigint as lines_removed, array_agg(thread) as threads, array_agg(last_edit) as last_edits
             from chosen group by file order by edits desc, file",
    );
    push_page(&mut sql, query);
    sql.push(
        ") select file as path, edits, sessions, lines_added, lines_removed, (
             select max((select at from events where thread = n.thread and seq = n.seq)) from unnest(threads, last_edits) n (thread, seq)
         ) as last_edited_at from top order by edits desc, file",
    );
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}

/// The newest first.
pub async fn file_history(app: &App, query: &FileQuery) -> Result<Vec<Revision>> {
    let mut sql = chosen_edits(app, query).await?;
    sql.push(
        "select s.session_id, s.vendor, s.title, d.agent_id, d.seq as event_index, d.path, d.lines_added, d.lines_removed, d.at,
                coalesce((select label from events where thread = d.thread and kind = 'user_message' and turn = d.turn limit 1), d.description) as prompt
         from (
             select d.*, t.agent_id, t.description from chosen c join threads t on t.id = c.thread,
             lateral (select * from applied_edits where thread = c.thread and path = c.path offset 0) d where ",
    );
    sql.push_bind(&query.path).push(" in (c.file, c.path) order by at desc, thread, seq desc");
    push_page(&mut sql, query);
    sql.push(") d join session_view s on s.id = d.session order by d.at desc, d.thread, d.seq desc");
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}
