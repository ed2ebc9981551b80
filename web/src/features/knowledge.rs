//! Lessons in the dashboard: deciding about them, and errors that keep coming back.

use std::collections::BTreeMap;

use kcap_api::knowledge::{Lesson, LessonQuery, LessonStatus, MergeProposal, RecurringError, RecurringQuery, Target};
use kcap_server::knowledge::{self, LONGEST_LESSON};
use serde_json::json;

use super::evals::repositories;
use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Knowledge, label: "Lessons", path: "/lessons", icon: "lessons" }];
const STATUSES: [(LessonStatus, &str); 3] = [
    (LessonStatus::Candidate, "To review"),
    (LessonStatus::Promoted, "Promoted"),
    (LessonStatus::Dismissed, "Dismissed"),
];
const TARGETS: [(Target, &str); 3] = [
    (Target::Injection, "At each session's start"),
    (Target::ClaudeMd, "CLAUDE.md and AGENTS.md"),
    (Target::Skill, "A skill"),
];

pub fn routes() -> Router<App> {
    Router::new().route("/lessons", get(lessons))
}

#[derive(Template)]
#[template(path = "knowledge/lessons.html")]
struct Lessons {
    visit: Visit,
    repos: Vec<String>,
    /// Absent while recurring errors are shown instead.
    status: Option<LessonStatus>,
    counts: BTreeMap<LessonStatus, i64>,
    lessons: Vec<Lesson>,
    next_cursor: Option<String>,
    merges: Vec<MergeProposal>,
    errors: Vec<RecurringError>,
}

/// The start of a request about a lesson.
fn about(lesson: &Lesson) -> String {
    json!({ "curation_key": { "cluster_id": lesson.cluster_id } }).to_string()
}

fn pair(merge: &MergeProposal) -> String {
    json!({ "survivor_uid": merge.survivor.cluster_id, "absorbed_uid": merge.absorbed.cluster_id }).to_string()
}

/// A first draft of the lesson that an error teaches.
fn drafted(error: &RecurringError) -> String {
    let cure = error
        .fix
        .as_ref()
        .map(|fix| fix.steps.last().map_or(fix.succeeded.command.as_str(), |step| step.trim_prefix("ran ")));
    format!("On \"{}\": {}", error.error.one_line(110), cure.unwrap_or_default()).one_line(LONGEST_LESSON)
}

async fn lessons(State(app): State<App>, visit: Visit) -> Result<Page> {
    let repo = visit.given("repo");
    let status = (visit.get("show") != "errors").then(|| visit.get("show").parse().unwrap_or(LessonStatus::Candidate));
    let (repos, counts) = tokio::try_join!(repositories(&app), knowledge::counts(&app, repo.as_deref()))?;
    let cursor = visit.get("offset").parse().ok();
    let mut page =
        Lessons { visit, repos, status, counts, lessons: vec![], next_cursor: None, merges: vec![], errors: vec![] };
    if status == Some(LessonStatus::Candidate) {
        page.merges = knowledge::merge_proposals(&app, repo.as_deref(), 3).await?;
    }
    if status.is_some() {
        let listed = knowledge::lessons(&app, &LessonQuery { repo, status, cursor, ..LessonQuery::default() }).await?;
        (page.lessons, page.next_cursor) = (listed.items, listed.next_cursor);
    } else {
        page.errors = knowledge::recurring_errors(&app, &RecurringQuery { repo, ..RecurringQuery::default() }).await?;
    }
    Page::new("Lessons", &page)
}

#[derive(Template)]
#[template(path = "knowledge/panel.html")]
struct Panel {
    waiting: i64,
}

pub async fn home_panel(app: &App) -> Result<Markup> {
    let waiting = knowledge::counts(app, None).await?.remove(&LessonStatus::Candidate);
    waiting.map_or(Ok(Markup::default()), |waiting| Markup::of(&Panel { waiting }))
}
