//! Reading plans.

use kcap_api::{
    Time,
    plans::{Document, Plan, PlanPage, PlanQuery, PlanSession, PlanState, PlanSummary, Progress, Task},
    text::one_line,
};
use sqlx::{PgConnection, QueryBuilder};

use crate::{
    ApiError, App, Result,
    sessions::{Filter, SessionRef},
    window::Window,
};

/// A row of `plan_view`.
#[derive(sqlx::FromRow)]
pub(super) struct Row {
    pub id: i32,
    pub plan_id: String,
    pub read_from: Option<i32>,
    pub tasks_from: i32,
    documents_from: i32,
    source: String,
    work_item_id: Option<String>,
    declared_at: Time,
    updated_at: Time,
}

pub(super) async fn find(db: &mut PgConnection, plan_id: &str) -> Result<Row> {
    let row =
        sqlx::query_as("select * from plan_view where plan_id = $1").bind(plan_id.trim()).fetch_optional(db).await?;
    row.ok_or_else(|| {
        ApiError::not_found(format!("there is no plan {}; list_repo_plans lists them", one_line(plan_id, 60)))
    })
}

/// The one that it wrote to last comes first.
pub(super) async fn rows_of(db: &mut PgConnection, session: i32) -> Result<Vec<Row>> {
    let sql = "select p.* from plan_sessions w join plan_view p on p.id = w.plan
               where w.session = $1 and not p.is_superseded order by w.wrote_at desc";
    Ok(sqlx::query_as(sql).bind(session).fetch_all(db).await?)
}

pub(super) async fn tasks(db: &mut PgConnection, plan: i32) -> Result<Vec<Task>> {
    let sql = "select t.*, p.source,
                      (select note from plan_transitions where plan = t.plan and task_id = t.task_id order by id desc limit 1)
               from plan_tasks t join plans p on p.id = t.plan where t.plan = $1 and ordinal is not null order by ordinal";
    Ok(sqlx::query_as(sql).bind(plan).fetch_all(db).await?)
}

pub(super) fn progress(tasks: &[Task]) -> Progress {
    let (completed, total) = (tasks.iter().filter(|task| !task.status.is_open()).count(), tasks.len());
    Progress { completed, total, total_known: total > 0, finished: total > 0 && completed == total }
}

/// Only with `in_full` does it have its documents' text and its history.
async fn load(db: &mut PgConnection, row: Row, in_full: bool) -> Result<Plan> {
    let sql = "select d.document_key, d.kind, d.title, d.path, d.argues_from, d.content_hash, d.version, d.declared_at,
                      case when $2 then d.content end as content, p.source, s.session_id
               from plan_documents d join plans p on p.id = d.plan join sessions s on s.id = d.session
               where d.plan = $1 order by array_position(array['plan', 'spec', 'design'], d.kind), d.declared_at desc";
    let documents: Vec<Document> =
        sqlx::query_as(sql).bind(row.documents_from).bind(in_full).fetch_all(&mut *db).await?;
    let sql = "select s.session_id, s.vendor, s.title, case when s.active then 'active' else 'ended' end as status, w.wrote_at
               from plan_sessions w join session_view s on s.id = w.session where w.plan = $1 order by w.wrote_at desc";
    let sessions: Vec<PlanSession> = sqlx::query_as(sql).bind(row.id).fetch_all(&mut *db).await?;
    let mut history = Vec::new();
    if in_full {
        let sql = "select h.*, t.title, s.session_id
                   from plan_transitions h join plan_tasks t using (plan, task_id) join sessions s on s.id = h.session
                   where h.plan = $1 order by h.id desc limit 200";
        history = sqlx::query_as(sql).bind(row.tasks_from).fetch_all(&mut *db).await?;
        history.reverse();
    }
    let tasks = tasks(db, row.tasks_from).await?;
    let title = documents.first().map(|first| &first.title).or(sessions.last().map(|first| &first.title));
    Ok(Plan {
        plan_id: row.plan_id,
        title: title.cloned().unwrap_or_default(),
        source: row.source,
        work_item_id: row.work_item_id,
        is_current: false,
        is_complete: true,
        declared_at: row.declared_at,
        updated_at: row.updated_at,
        progress: progress(&tasks),
        documents,
        tasks,
        sessions,
        history,
    })
}

pub async fn get(app: &App, plan_id: &str) -> Result<Plan> {
    let mut db = app.db.acquire().await?;
    let row = find(&mut db, plan_id).await?;
    load(&mut db, row, true).await
}

async fn latest(app: &App, session: &SessionRef, most: usize) -> Result<Vec<Plan>> {
    super::transcript::FOLLOWER.catch_up_with(app, session.id).await?;
    let (mut db, mut plans) = (app.lookups.acquire().await?, Vec::new());
    for row in rows_of(&mut db, session.id).await?.into_iter().take(most) {
        plans.push(Plan { is_current: plans.is_empty(), ..load(&mut db, row, true).await? });
    }
    Ok(plans)
}

/// Every plan that a session wrote to, its current one first.
pub async fn of_session(app: &App, session: &SessionRef) -> Result<Vec<Plan>> {
    latest(app, session, usize::MAX).await
}

/// The plan that a session wrote to last, or else the one in its transcript.
pub async fn current(app: &App, session: &SessionRef) -> Result<Option<Plan>> {
    Ok(latest(app, session, 1).await?.pop())
}

/// The plans of the sessions that a `repo` filter chooses.
pub async fn list(app: &App, repo: &str, query: PlanQuery) -> Result<PlanPage> {
    let window = Window::new(query.limit.unwrap_or(20), 100, query.offset);
    let mut sql = QueryBuilder::new(
        "select p.* from plan_view p where not p.is_superseded
         and p.id in (select w.plan from plan_sessions w join sessions s on s.id = w.session where true",
    );
    Filter { repo: Some(repo), ..Filter::default() }.push(&mut sql);
    sql.push(")");
    if query.state != Some(PlanState::All) {
        // A plan-mode document without tasks can never be finished, so it would stay on the list for good.
        sql.push(
            " and coalesce(
                  (select bool_or(status not in ('completed', 'skipped')) from plan_tasks where plan = p.tasks_from and ordinal is not null),
                  p.read_from is null
              )",
        );
    }
    window.push(sql.push(" order by p.updated_at desc, p.id"));
    let mut db = app.db.acquire().await?;
    let mut rows: Vec<Row> = sql.build_query_as().fetch_all(&mut *db).await?;
    let mut page = PlanPage { items: Vec::new(), next_offset: window.cut(&mut rows) };
    for row in rows {
        let plan = load(&mut db, row, false).await?;
        let next_task = plan.next_task().cloned();
        let Plan { plan_id, title, source, updated_at, progress, sessions, .. } = plan;
        page.items.push(PlanSummary { plan_id, title, source, updated_at, progress, next_task, sessions });
    }
    Ok(page)
}
