//! Evals in the dashboard: trends, a session's report, and its panel.

use kcap_api::{
    Session,
    checks::{Check, CheckVerdict},
    evals::{
        AnswerOutcome, Category, EvalQuery, EvalRun, QuestionState, RunId, RunSummary, TrendGroup, TrendRow, Verdict,
    },
    intelligence::Intelligence,
};
use kcap_server::{checks, evals, intelligence, overview, sessions};

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Analysis, label: "Evals", path: "/evals", icon: "evals" }];
const GROUPS: [(TrendGroup, &str); 4] = [
    (TrendGroup::Week, "Week"),
    (TrendGroup::Repo, "Repository"),
    (TrendGroup::Agent, "Agent"),
    (TrendGroup::Model, "Model"),
];
const CATEGORIES: [Category; 4] = [Category::Safety, Category::PlanAdherence, Category::Quality, Category::Efficiency];

pub fn routes() -> Router<App> {
    Router::new().route("/evals", get(trends)).route("/evals/{id}", get(report))
}

/// The colour of a score.
fn tone(score: &f64) -> &'static str {
    match Verdict::of(score.round() as i32) {
        Verdict::Pass => "good",
        Verdict::Warn => "warn",
        Verdict::Fail => "bad",
    }
}

fn answer_tone(score: &i32) -> &'static str {
    tone(&f64::from(*score))
}

fn bar(score: &f64) -> Markup {
    chart::meter(score / 5.0, tone(score))
}

fn check_tone(check: &Check) -> &'static str {
    match check.verdict {
        CheckVerdict::NotApplicable => "",
        CheckVerdict::Pass => "good",
        CheckVerdict::Warn => "warn",
        CheckVerdict::Fail => "bad",
    }
}

#[derive(Template)]
#[template(path = "evals/trends.html")]
struct Trends {
    visit: Visit,
    repos: Vec<String>,
    by: TrendGroup,
    rows: Vec<TrendRow>,
    /// Absent until two weeks have scores.
    weeks: Option<Markup>,
    runs: Vec<RunSummary>,
    model: Intelligence,
}

fn weekly_chart(weeks: &[TrendRow]) -> Option<Markup> {
    let column = |week: &TrendRow| {
        let score = week.mean_score?;
        let tip = format!("Week of {}\n{score:.1} of 5 in {}", week.key, week.judged.counted("session"));
        Some(chart::Column { label: week.key.get(5..)?.into(), tip, link: None, values: vec![score] })
    };
    let columns: Vec<_> = weeks.iter().rev().filter_map(column).collect();
    (columns.len() > 1).then(|| chart::columns("Mean score by week", &columns, 150, chart::count))
}

async fn trends(State(app): State<App>, visit: Visit) -> Result<Page> {
    let query: EvalQuery = visit.parse()?;
    let (by, by_week) = (query.by.unwrap_or(TrendGroup::Week), EvalQuery { by: None, ..query.clone() });
    let (others, weeks, runs, model, repos) = tokio::try_join!(
        async { if by == TrendGroup::Week { Ok(None) } else { evals::trends(&app, &query).await.map(Some) } },
        evals::trends(&app, &by_week),
        evals::runs(&app, &query),
        intelligence::status(&app),
        repositories(&app),
    )?;
    let chart = weekly_chart(&weeks);
    Page::new("Evals", &Trends { visit, repos, by, rows: others.unwrap_or(weeks), weeks: chart, runs, model })
}

#[derive(Template)]
#[template(path = "evals/report.html")]
struct Report {
    session: Session,
    checks: Vec<Check>,
    run: Option<EvalRun>,
    runs: Vec<RunSummary>,
    can_judge: bool,
}

async fn report(State(app): State<App>, session: SessionRef, visit: Visit) -> Result<Page> {
    let (listed, checked, runs) = tokio::try_join!(
        sessions::get(&app, &session),
        checks::for_session(&app, &session),
        evals::runs_of(&app, &session)
    )?;
    let run = match visit.given("run").map(RunId).filter(|id| runs.iter().any(|run| run.eval_run_id == *id)) {
        Some(id) => Some(evals::run(&app, &id).await?),
        None => evals::latest(&app, &session).await?,
    };
    let title = format!("Eval of {}", listed.title);
    Page::new(
        title,
        &Report { session: listed, checks: checked.checks, run, runs, can_judge: intelligence::is_on(&app) },
    )
}

#[derive(Template)]
#[template(path = "evals/panel.html")]
struct Panel<'a> {
    session: &'a SessionRef,
    /// Those that warn or fail.
    flagged: Vec<Check>,
    is_checked: bool,
    run: Option<EvalRun>,
    can_judge: bool,
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let (checked, run) = tokio::try_join!(checks::at_hand(app, session), evals::latest(app, session))?;
    let is_checked = checked.is_some();
    let flagged = checked.into_iter().flatten().filter(|check| check.verdict >= CheckVerdict::Warn).collect();
    Markup::of(&Panel { session, flagged, is_checked, run, can_judge: intelligence::is_on(app) })
}

/// The names of the repositories that have sessions.
pub(super) async fn repositories(app: &App) -> Result<Vec<String>> {
    Ok(overview::choices(app).await?.repos.into_iter().filter(|name| !name.starts_with('/')).collect())
}
