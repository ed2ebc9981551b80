//! Home: what is working, what waits, what failed, and what today has cost.

use jiff::civil::Date;
use kcap_api::{
    Activity, EventKind, SessionQuery, Spend, StateFilter,
    overview::{OpenSession, Overview},
    status::ServerStatus,
    usage::UsageRow,
};
use kcap_server::{overview, sessions, status};

use super::{dollars, percent, share, spent, table};
use crate::{features, prelude::*, render::call};

const MOST_OPEN_SHOWN: usize = 12;
/// Live recording leaves less than this to be indexed, so more means that history is being taken in.
const BACKLOG: i64 = 200;

#[derive(Template)]
#[template(path = "home.html")]
struct Home {
    now: Overview,
    status: ServerStatus,
    recent: Markup,
    chart: Markup,
    panels: Markup,
}

pub async fn page(State(app): State<App>, visit: Visit) -> Result<Page> {
    let ended = SessionQuery { state: Some(StateFilter::Ended), limit: Some(8), ..SessionQuery::default() };
    let (now, status, recent, panels) = tokio::try_join!(
        overview::overview(&app, &visit.zone),
        status::status(&app),
        sessions::list(&app, ended),
        features::home_panels(&app)
    )?;
    let recent = if recent.items.is_empty() { Markup::default() } else { table::rows(&recent.items, false)? };
    let chart = daily_cost(&now.days[now.days.len().saturating_sub(14)..]);
    Page::new("Home", &Home { now, status, recent, chart, panels })
}

fn daily_cost(days: &[UsageRow]) -> Markup {
    let columns = days.iter().filter_map(|UsageRow { key, spend, .. }| {
        let day: Date = key.parse().ok()?;
        Some(chart::Column {
            label: day.strftime("%-d").to_string(),
            tip: format!("{}\n{}", day.strftime("%a, %b %-d"), spent(spend)),
            link: Some(format!("/usage?from={key}&to={key}")),
            values: vec![dollars(spend)],
        })
    });
    chart::columns("Cost by day", &columns.collect::<Vec<_>>(), 112, chart::dollars)
}

impl Home {
    fn doing(&self, activity: Activity) -> Vec<&OpenSession> {
        self.now.open.iter().filter(|open| open.session.activity == activity).collect()
    }

    fn against_usual(&self) -> String {
        match self.now.usual_so_far {
            None => "at API rates".into(),
            Some(kcap_api::Usd(0)) => "usually nothing this early".into(),
            Some(usual) => format!("usually {usual} by now"),
        }
    }

    /// How many times the usual today's spend is, if it stands out.
    fn times_usual(&self) -> Option<String> {
        let (today, usual) = (dollars(&self.now.today), f64::from(self.now.usual_so_far?));
        (usual >= 0.01 && today >= 1.0 && today > 1.5 * usual).then(|| format!("{:.1}× usual", today / usual))
    }

    /// The last seven days, and the seven before them.
    fn weeks(&self) -> (Spend, Spend) {
        let week = |back: usize| self.now.days.iter().rev().skip(back).take(7).map(|day| day.spend).sum();
        (week(0), week(7))
    }

    fn is_catching_up(&self) -> bool {
        self.now.importing || self.status.rebuild.is_some() || self.status.pending.keyword > BACKLOG
    }

    /// How much of history can be found by meaning, while that is well short of all.
    fn embedded(&self) -> Option<f64> {
        let (done, left) = (self.status.embeddings.embedded_turns, self.status.pending.vectors);
        (left > BACKLOG && self.status.embeddings.model.is_some()).then(|| share(&done, &(done + left)))
    }
}

/// The line of a failure's output that most likely says why.
fn cause(output: &str) -> String {
    let mut lines = output.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Exit code"));
    let telling =
        |line: &&str| ["error", "fail", "denied", "panic"].iter().any(|word| line.to_lowercase().contains(word));
    lines.clone().find(telling).or_else(|| lines.next()).unwrap_or(output).one_line(160)
}
