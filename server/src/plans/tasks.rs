//! A plan's task list, and its transitions.

use std::collections::{HashMap, VecDeque};

use kcap_api::{
    Time,
    plans::{ChangedTask, Plan, TaskChange, TaskEntry, TaskList, TaskStatus},
    text::one_line,
};
use serde::Serialize;
use sqlx::{PgConnection, types::Json};

use super::{
    read,
    writer::{Target, Writer},
};
use crate::{ApiError, App, Result, authored};

pub(super) const MOST_TASKS: usize = 500;
pub(super) const LONGEST_TITLE: usize = 500;
const LONGEST_NOTE: usize = 2000;

#[derive(Serialize, sqlx::FromRow)]
pub(super) struct Item {
    pub task_id: String,
    pub ordinal: Option<i32>,
    pub title: String,
    pub status: TaskStatus,
    #[serde(skip)]
    note: Option<String>,
}

#[derive(Serialize)]
struct Move {
    task_id: String,
    at: Time,
    was: Option<TaskStatus>,
    status: TaskStatus,
    note: Option<String>,
}

/// Every task that a plan has had, and the transitions that are not stored yet.
#[derive(Default)]
pub(super) struct Checklist {
    pub items: Vec<Item>,
    moves: Vec<Move>,
}

impl Checklist {
    async fn load(db: &mut PgConnection, plan: i32) -> Result<Self> {
        let sql = "select t.*, (select note from plan_transitions where plan = t.plan and task_id = t.task_id order by id desc limit 1)
                   from plan_tasks t where plan = $1 order by ordinal";
        Ok(Self { items: sqlx::query_as(sql).bind(plan).fetch_all(db).await?, moves: Vec::new() })
    }

    /// Makes `entries` the whole list.
    pub fn replace(&mut self, entries: Vec<TaskEntry>, at: Time) {
        let mut by_id: HashMap<&str, usize> = self.items.iter().map(|item| &*item.task_id).zip(0..).collect();
        let mut places: Vec<_> = entries.iter().map(|entry| by_id.remove(entry.task_id.as_deref()?)).collect();
        let mut by_title = HashMap::<&str, VecDeque<usize>>::new();
        for (place, item) in self.items.iter().enumerate() {
            if item.ordinal.is_some() && by_id.contains_key(&*item.task_id) {
                by_title.entry(&item.title).or_default().push_back(place);
            }
        }
        for (place, entry) in places.iter_mut().zip(&entries) {
            *place = place.or_else(|| by_title.get_mut(&*entry.title)?.pop_front());
        }
        self.items.iter_mut().for_each(|item| item.ordinal = None);
        for ((entry, place), ordinal) in entries.into_iter().zip(places).zip(1..) {
            let Some(place) = place else {
                self.add(entry, ordinal, at);
                continue;
            };
            let item = &mut self.items[place];
            (item.ordinal, item.title) = (Some(ordinal), entry.title);
            let status = entry.status.unwrap_or(item.status);
            self.set(place, status, entry.note, at);
        }
    }

    pub fn add(&mut self, TaskEntry { title, status, note, .. }: TaskEntry, ordinal: i32, at: Time) {
        let last = self.items.iter().filter_map(|item| item.task_id.strip_prefix('t')?.parse::<u32>().ok()).max();
        let (task_id, status) = (format!("t{}", last.unwrap_or(0) + 1), status.unwrap_or(TaskStatus::Pending));
        self.moves.push(Move { task_id: task_id.clone(), at, was: None, status, note: note.clone() });
        self.items.push(Item { task_id, ordinal: Some(ordinal), title, status, note });
    }

    /// Saying again what is so already is no transition.
    pub fn set(&mut self, place: usize, status: TaskStatus, note: Option<String>, at: Time) {
        let item = &mut self.items[place];
        if status != item.status || note.is_some() && note != item.note {
            self.moves.push(Move {
                task_id: item.task_id.clone(),
                at,
                was: Some(item.status),
                status,
                note: note.clone(),
            });
            (item.status, item.note) = (status, note);
        }
    }

    pub async fn save(&self, db: &mut PgConnection, plan: i32, session: i32) -> Result<()> {
        let tasks = "insert into plan_tasks as t (plan, session, task_id, ordinal, title, status)
                     select $1, $2, task_id, ordinal, title, status from jsonb_populate_recordset(null::plan_tasks, $3)
                     on conflict (plan, task_id) do update set
                         (ordinal, title, status) = (excluded.ordinal, excluded.title, excluded.status),
                         session = case when t.title = excluded.title then t.session else $2 end";
        sqlx::query(tasks).bind(plan).bind(session).bind(Json(&self.items)).execute(&mut *db).await?;
        let moves = "insert into plan_transitions (plan, session, task_id, at, was, status, note)
                     select $1, $2, task_id, at, was, status, note from jsonb_populate_recordset(null::plan_transitions, $3)";
        sqlx::query(moves).bind(plan).bind(session).bind(Json(&self.moves)).execute(db).await?;
        Ok(())
    }
}

fn checked_note(app: &App, note: Option<String>) -> Result<Option<String>> {
    Ok(note.map(|note| authored::line(app, "note", &note, LONGEST_NOTE)).transpose()?.filter(|note| !note.is_empty()))
}

/// The declared plan to write to, with the tasks that it shows now. Tasks that were read from a transcript are copied, and
/// are declared from then on.
async fn open(writer: &mut Writer, row: Option<read::Row>) -> Result<(Target, Checklist)> {
    let plan = writer.target(row.as_ref()).await?;
    let Some(row) = row else { return Ok((plan, Checklist::default())) };
    let mut list = Checklist::load(writer.write.db(), row.tasks_from).await?;
    if row.tasks_from != plan.id {
        list.items.retain(|item| item.ordinal.is_some());
        let sql = "insert into plan_tasks select $2, task_id, session, ordinal, title, status
                   from plan_tasks where plan = $1 and ordinal is not null";
        sqlx::query(sql).bind(row.tasks_from).bind(plan.id).execute(writer.write.db()).await?;
    }
    Ok((plan, list))
}

async fn close(mut writer: Writer, plan: &Target, list: &Checklist) -> Result<()> {
    list.save(writer.write.db(), plan.id, writer.session.id).await?;
    writer.attach(plan).await?;
    writer.commit(plan).await
}

/// Replaces the list of the plan named, else of the session's current plan, else of a new one.
pub async fn set_tasks(app: &App, plan_id: Option<&str>, asked: TaskList) -> Result<Plan> {
    if asked.tasks.len() > MOST_TASKS {
        return Err(ApiError::bad_request(format!("a plan may have {MOST_TASKS} tasks; split it")));
    }
    let mut entries = Vec::new();
    for (entry, ordinal) in asked.tasks.into_iter().zip(1..) {
        let title = authored::line(app, "title", &entry.title, LONGEST_TITLE)?;
        if title.is_empty() {
            return Err(ApiError::bad_request(format!("task {ordinal} needs a title")));
        }
        entries.push(TaskEntry { title, note: checked_note(app, entry.note)?, ..entry });
    }
    let mut writer = Writer::begin(app, &asked.session_id).await?;
    let row = writer.plan(plan_id).await?;
    let (plan, mut list) = open(&mut writer, row).await?;
    list.replace(entries, Time::now());
    close(writer, &plan, &list).await?;
    Ok(Plan { is_current: true, ..read::get(app, &plan.plan_id).await? })
}

/// Moves the task that `task` names by its id or its ordinal.
pub async fn update_task(app: &App, plan_id: Option<&str>, task: &str, change: TaskChange) -> Result<ChangedTask> {
    let note = checked_note(app, change.note)?;
    let mut writer = Writer::begin(app, &change.session_id).await?;
    let Some(row) = writer.plan(plan_id).await? else {
        return Err(ApiError::not_found("this session has no plan; call set_plan_tasks first, or pass a plan_id"));
    };
    let (plan, mut list) = open(&mut writer, Some(row)).await?;
    let is_it = |item: &Item| item.ordinal.is_some_and(|ordinal| item.task_id == task || task.parse() == Ok(ordinal));
    let missing =
        || ApiError::not_found(format!("the plan has no task {}; get_plan lists its tasks", one_line(task, 40)));
    let place = list.items.iter().position(is_it).ok_or_else(missing)?;
    list.set(place, change.status, note, Time::now());
    close(writer, &plan, &list).await?;
    let tasks = read::tasks(&mut *app.db.acquire().await?, plan.id).await?;
    let task = tasks.iter().find(|task| task.task_id == list.items[place].task_id).ok_or_else(missing)?;
    Ok(ChangedTask { plan_id: plan.plan_id, task: task.clone(), progress: read::progress(&tasks) })
}
