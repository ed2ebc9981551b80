//! Repositories: all of them, one with its sessions and files, and one file's history.

use jiff::ToSpan;
use kcap_api::{
    SessionQuery, Vendor,
    overview::{EditedFile, FileQuery, Repository, Revision},
    usage::{Grouping, UsageQuery, UsageRow},
};
use kcap_server::{overview, sessions, usage};

use super::{
    period::Period,
    spent, table,
    usage::{Measure, Series},
};
use crate::prelude::*;

const ROWS: usize = 50;
const TREND_DAYS: u16 = 30;

#[derive(Template)]
#[template(path = "repositories.html")]
struct Repositories<'a> {
    visit: Visit,
    repositories: &'a [Repository],
    days: Vec<String>,
    recent: Vec<UsageRow>,
    pager: Markup,
}

pub async fn list(State(app): State<App>, visit: Visit) -> Result<Page> {
    let period = Period::of(&visit, Some(TREND_DAYS))?;
    let (since, tz) = (period.since(), visit.zone.iana_name().map(Into::into));
    let query =
        UsageQuery { by: Some(Grouping::Repo), then_by: Some(Grouping::Day), since, tz, ..UsageQuery::default() };
    let (mut all, recent) = tokio::try_join!(overview::repositories(&app), usage::report(&app, query))?;
    all.retain(|repository| repository.name.to_lowercase().contains(&visit.get("name").to_lowercase()));
    let days =
        (0..i32::from(TREND_DAYS)).rev().map(|back| period.today().saturating_sub(back.days()).to_string()).collect();
    let shown = &all[visit.get("offset").parse().unwrap_or(0).min(all.len())..];
    let pager = table::pager(&visit, ROWS, all.len())?;
    Page::new(
        "Repositories",
        &Repositories { visit, repositories: &shown[..shown.len().min(ROWS)], days, recent: recent.rows, pager },
    )
}

impl Repositories<'_> {
    fn trend(&self, repository: &Repository) -> Markup {
        let own: Vec<_> = self.recent.iter().filter(|row| row.key == repository.name).collect();
        let on =
            |day| own.iter().find(|row| row.subkey.as_ref() == Some(day)).map_or(0.0, |row| super::dollars(&row.spend));
        chart::sparkline(&self.days.iter().map(on).collect::<Vec<_>>())
    }
}

fn agents(repository: &Repository) -> Markup {
    repository.vendors.iter().filter_map(|id| id.parse::<Vendor>().ok()).map(|vendor| agent(&vendor)).collect()
}

#[derive(Template)]
#[template(path = "repository.html")]
struct One {
    repository: Repository,
    series: Series,
    sessions: Markup,
    files: Vec<EditedFile>,
    visit: Visit,
}

pub async fn one(State(app): State<App>, visit: Visit) -> Result<Page> {
    let repo = visit.given("repo");
    let files = FileQuery { repo: repo.clone(), path: visit.given("path"), limit: Some(15), ..FileQuery::default() };
    let chosen = visit.with("path", "");
    let (all, series, sessions, files) = tokio::try_join!(
        overview::repositories(&app),
        Series::load(&app, &chosen, Grouping::Branch, Measure::Cost),
        sessions::list(&app, SessionQuery { repo, limit: Some(10), ..SessionQuery::default() }),
        overview::edited_files(&app, &files),
    )?;
    let repository = all.into_iter().find(|repository| repository.name.eq_ignore_ascii_case(visit.get("repo")));
    let repository = repository.ok_or_else(|| ApiError::not_found("no session was recorded in that repository"))?;
    Page::new(
        repository.name.clone(),
        &One { repository, series, sessions: table::rows(&sessions.items, false)?, files, visit },
    )
}

#[derive(Template)]
#[template(path = "file.html")]
struct File {
    visit: Visit,
    revisions: Vec<Revision>,
    /// Where the next page starts, if there is one.
    older: Option<i64>,
}

pub async fn file(State(app): State<App>, visit: Visit) -> Result<Page> {
    let query = FileQuery { limit: Some(ROWS as i64 + 1), ..visit.parse()? };
    let mut revisions = overview::file_history(&app, &query).await?;
    let older = (revisions.len() > ROWS).then(|| query.offset.unwrap_or(0) + ROWS as i64);
    revisions.truncate(ROWS);
    Page::new(visit.get("path").one_line(80), &File { visit, revisions, older })
}

impl File {
    fn by_session(&self) -> impl Iterator<Item = &[Revision]> {
        self.revisions.chunk_by(|a, b| a.session_id == b.session_id)
    }
}

fn diff_url(edit: &Revision) -> String {
    let thread = edit.agent_id.as_ref().map_or("", |agent| agent.as_str());
    format!("/sessions/{}/events/{}?agent={thread}&path={}", edit.session_id, edit.event_index, edit.path.in_url())
}
