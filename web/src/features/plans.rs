//! Plans: the list, each plan with its history, and progress on a session's page.

use kcap_api::plans::{Plan, PlanPage, PlanQuery, PlanState, Progress, Task, TaskStatus, Transition};
use kcap_server::plans;

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Knowledge, label: "Plans", path: "/plans", icon: "plans" }];

/// A panel shows this many tasks, from just before the first open one.
const PANEL_TASKS: usize = 12;

pub fn routes() -> Router<App> {
    Router::new().route("/plans", get(list)).route("/plans/{id}", get(one))
}

#[derive(Template)]
#[template(path = "plans/list.html")]
struct List {
    page: PlanPage,
    shows_all: bool,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "plans/plan.html")]
struct Whole {
    plan: Plan,
}

#[derive(Template)]
#[template(path = "plans/panel.html")]
struct Panel<'a> {
    plan: &'a Plan,
    tasks: &'a [Task],
}

#[derive(Template)]
#[template(path = "plans/tasks.html")]
struct Checklist<'a> {
    tasks: &'a [Task],
}

fn checklist(tasks: &[Task]) -> Markup {
    Markup::of(&Checklist { tasks }).unwrap_or_default()
}

fn meter(progress: &Progress) -> Markup {
    chart::meter(progress.completed as f64 / progress.total.max(1) as f64, if progress.finished { "s1" } else { "s0" })
}

fn spoken(status: &TaskStatus) -> String {
    status.to_string().replace('_', " ")
}

fn movement(step: &Transition) -> String {
    let status = spoken(&step.status);
    match step.was {
        None => format!("added as {status}"),
        Some(was) if was == step.status => format!("still {status}"),
        Some(was) => format!("{} → {status}", spoken(&was)),
    }
}

/// Where a task list or a document came from.
fn origin(source: &str) -> &'static str {
    if source.starts_with("adapter:") { "read from the transcript" } else { "declared" }
}

async fn list(State(app): State<App>, visit: Visit) -> Result<Page> {
    let query: PlanQuery = visit.parse()?;
    let shows_all = query.state == Some(PlanState::All);
    let page = plans::list(&app, visit.get("repo"), query).await?;
    Page::new("Plans", &List { page, shows_all, visit })
}

async fn one(State(app): State<App>, Path(id): Path<String>) -> Result<Page> {
    let plan = plans::get(&app, &id).await?;
    Page::new(plan.title.clone(), &Whole { plan })
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let Some(plan) = plans::current(app, session).await? else { return Ok(Markup::default()) };
    let first_open = plan.tasks.iter().position(|task| task.status.is_open()).unwrap_or(0);
    let first = first_open.saturating_sub(2).min(plan.tasks.len().saturating_sub(PANEL_TASKS));
    Markup::of(&Panel { plan: &plan, tasks: &plan.tasks[first..plan.tasks.len().min(first + PANEL_TASKS)] })
}
