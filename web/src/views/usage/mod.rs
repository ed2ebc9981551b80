//! Usage: cost and tokens over time and by what incurred them.

mod series;

use axum::{http::header, response::IntoResponse};
use kcap_api::{
    Spend,
    overview::{Choices, Heatmap, ToolRecord},
    usage::{Grouping, UsageQuery, UsageReport, UsageRow},
};
use kcap_server::{overview, usage};
use serde::Deserialize;
pub use series::{Measure, Series};

use super::{
    agent_name, percent,
    period::{Period, RANGES},
    share, spent,
};
use crate::prelude::*;

const USUAL_DAYS: u16 = 30;
const ROWS: usize = 7;
/// What usage can be split by: its heading, and the parameter that filters by it.
const SPLITS: [(Grouping, &str, &str); 4] = [
    (Grouping::Model, "Model", "model"),
    (Grouping::Agent, "Agent", "vendor"),
    (Grouping::Repo, "Repository", "repo"),
    (Grouping::Branch, "Branch", "branch"),
];

/// The period and the filters that the address names.
pub fn asked(visit: &Visit) -> Result<(Period, UsageQuery)> {
    let period = Period::of(visit, Some(USUAL_DAYS))?;
    let tz = visit.zone.iana_name().map(Into::into);
    let query =
        UsageQuery { since: period.since(), until: period.until(), tz, then_by: None, limit: None, ..visit.parse()? };
    Ok((period, query))
}

#[derive(Deserialize)]
struct View {
    split: Option<Grouping>,
    measure: Option<Measure>,
}

#[derive(Template)]
#[template(path = "usage.html")]
struct Usage {
    visit: Visit,
    period: Period,
    choices: Choices,
    split: Grouping,
    measure: Measure,
    series: Series,
    /// In the order of [`SPLITS`].
    breakdowns: Vec<UsageReport>,
    sessions: UsageReport,
    prior: Option<Spend>,
    heatmap: Heatmap,
}

pub async fn page(State(app): State<App>, visit: Visit) -> Result<Page> {
    let ((period, query), view) = (asked(&visit)?, visit.parse::<View>()?);
    let split = view.split.filter(|split| SPLITS.iter().any(|known| known.0 == *split)).unwrap_or(Grouping::Model);
    let measure = view.measure.unwrap_or(Measure::Cost);
    let by = |grouping| usage::report(&app, UsageQuery { by: Some(grouping), limit: Some(ROWS), ..query.clone() });
    let prior = async {
        let Some((since, until)) = period.prior() else { return Ok(None) };
        let query = UsageQuery { by: Some(Grouping::Agent), since: Some(since), until: Some(until), ..query.clone() };
        Ok(Some(usage::report(&app, query).await?.total))
    };
    let (series, breakdowns, sessions, prior, heatmap, choices) = tokio::try_join!(
        Series::load(&app, &visit, split, measure),
        futures_util::future::try_join_all(SPLITS.map(|(grouping, ..)| by(grouping))),
        by(Grouping::Session),
        prior,
        overview::heatmap(&app, query.clone()),
        overview::choices(&app),
    )?;
    Page::new("Usage", &Usage { visit, period, choices, split, measure, series, breakdowns, sessions, prior, heatmap })
}

impl Usage {
    fn range(&self) -> String {
        let has_dates = self.visit.given("from").or(self.visit.given("to")).is_some();
        if has_dates { String::new() } else { self.visit.given("range").unwrap_or_else(|| USUAL_DAYS.to_string()) }
    }

    fn is_range(&self, range: &str) -> bool {
        self.range() == range
    }

    fn with_range(&self, range: &str) -> Visit {
        self.visit.with("from", "").with("to", "").with("range", range)
    }

    /// The sessions of this period and these filters.
    fn sessions_link(&self) -> Visit {
        self.visit
            .at("/sessions")
            .with("range", self.range())
            .with("sort", "cost")
            .with("split", "")
            .with("measure", "")
    }

    fn change(&self, measure: Measure) -> String {
        let (Some(prior), Some(days)) = (&self.prior, self.period.days()) else { return "all time".into() };
        let (now, then) = (measure.of(&self.sessions.total), measure.of(prior));
        let before = if days == 1 { "the day before".into() } else { format!("the {days} days before") };
        match now / then - 1.0 {
            _ if then == 0.0 => format!("none {before}"),
            change => format!("{} {} from {before}", if change < 0.0 { "↓" } else { "↑" }, percent(change.abs())),
        }
    }

    /// Heaviest first by what is being measured.
    fn ranked<'a>(&self, report: &'a UsageReport) -> Vec<&'a UsageRow> {
        let mut rows: Vec<_> = report.rows.iter().collect();
        rows.sort_by(|a, b| self.measure.of(&b.spend).total_cmp(&self.measure.of(&a.spend)));
        rows
    }

    fn bar(&self, report: &UsageReport, row: &UsageRow) -> Markup {
        let colour = if report.by == self.split { self.series.colour(&row.key) } else { "s7".into() };
        chart::meter(self.measure.of(&row.spend) / self.measure.of(&report.total).max(f64::MIN_POSITIVE), &colour)
    }

    /// From 0 to 4. Square roots keep one busy hour from flattening the rest.
    fn heat(&self, calls: &i64) -> u8 {
        let most = self.heatmap.calls.iter().flatten().max().unwrap_or(&0);
        (share(calls, most).sqrt() * 4.0).ceil() as u8
    }
}

fn cache_hits(spend: &Spend) -> String {
    percent(share(&spend.tokens.cache_read_tokens, &spend.tokens.context()))
}

fn key_label(by: &Grouping, key: &str) -> String {
    if *by == Grouping::Agent { agent_name(key) } else { key.to_owned() }
}

#[derive(Template)]
#[template(path = "tools.html")]
struct Tools {
    tools: Vec<ToolRecord>,
}

/// A fragment of its own, because it reads events where the rest of the page reads sums.
pub async fn tools(State(app): State<App>, visit: Visit) -> Result<Markup> {
    Markup::of(&Tools { tools: overview::tools(&app, &UsageQuery { limit: Some(10), ..asked(&visit)?.1 }).await? })
}

/// A row for each day and each value of the split.
pub async fn csv(State(app): State<App>, visit: Visit) -> Result<impl IntoResponse> {
    let split = visit.parse::<View>()?.split.unwrap_or(Grouping::Model);
    let query = UsageQuery { by: Some(Grouping::Day), then_by: Some(split), ..asked(&visit)?.1 };
    let mut sheet = csv::Writer::from_writer(Vec::new());
    let counts =
        ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "calls", "unpriced_calls"];
    sheet.serialize(("day", split, counts, "cost_usd")).map_err(ApiError::internal)?;
    for UsageRow { key, subkey, spend, .. } in usage::report(&app, query).await?.rows {
        let mut name = subkey.unwrap_or_default();
        // A spreadsheet would run a branch called `=cmd()` as a formula.
        if name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            name.insert(0, '\'');
        }
        sheet
            .serialize((key, name, spend.tokens, spend.calls, spend.unpriced_calls, spend.cost_usd))
            .map_err(ApiError::internal)?;
    }
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"kcap-usage.csv\""),
    ];
    Ok((headers, sheet.into_inner().map_err(ApiError::internal)?))
}
