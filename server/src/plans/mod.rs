//! The plan ledger: the documents that sessions work from, their tasks, and how each task moved.
//!
//! Agents [`declare`] documents and set [`tasks`]. What they keep in their own tools instead is read from the
//! [`transcript`] into a plan of its own, which shows wherever nothing was declared.

mod artifacts;
mod declare;
mod native;
mod read;
mod routes;
mod tasks;
mod transcript;
mod writer;

pub use artifacts::artifacts;
pub use declare::{declare, declare_text};
use kcap_api::briefing::{BriefingRequest, Start, Topic};
pub use read::{current, get, list, of_session};
pub(crate) use routes::routes;
pub use tasks::{set_tasks, update_task};

use crate::{App, Result, briefing::Section, sessions};

pub(crate) fn start(app: &App) {
    app.keep_running("reading plans", |app| transcript::FOLLOWER.follow(app));
}

/// Brings the plans that are read from transcripts up to date with everything stored.
pub(crate) async fn catch_up(app: &App) -> Result<()> {
    transcript::FOLLOWER.catch_up(app).await
}

pub(crate) async fn briefing(app: &App, asked: &BriefingRequest) -> Result<Vec<Section>> {
    if asked.introduces(Topic::PlansNudge) {
        let lead = "When you work from a plan, spec or design document, declare it with kcap's declare_plan_document. \
            Keep multi-step work in set_plan_tasks and update_plan_task; get_plan brings it back after a compaction.";
        return Ok(vec![Section { heading: "Plans", lead: lead.into(), items: Vec::new() }]);
    }
    if asked.start != Start::Compact || !asked.topics.contains(&Topic::OpenPlan) {
        return Ok(Vec::new());
    }
    let Ok(session) = sessions::find(app, asked.session_id.as_str()).await else { return Ok(Vec::new()) };
    let Some(plan) = current(app, &session).await?.filter(|plan| !plan.progress.finished) else {
        return Ok(Vec::new());
    };
    let documents = plan
        .documents
        .iter()
        .map(|document| format!("{}: {}", document.kind, document.path.as_deref().unwrap_or(&document.title)));
    let tasks = plan.tasks.iter().filter(|task| task.status.is_open()).map(|task| {
        let note = task.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        format!("{}. [{}] {}{note}", task.ordinal, task.status, task.title)
    });
    let lead = format!(
        "This session is on plan {}, with {} of {} tasks done. Its documents and open tasks, as recorded:",
        plan.plan_id, plan.progress.completed, plan.progress.total
    );
    Ok(vec![Section { heading: "Open plan", lead, items: documents.chain(tasks).collect() }])
}
