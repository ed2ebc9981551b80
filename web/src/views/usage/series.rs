//! The chart of usage over time, with a column for every period, used or not.

use std::collections::HashMap;

use jiff::{ToSpan, civil::Date};
use kcap_api::{
    Spend,
    usage::{Grouping, UsageQuery, UsageRow},
};
use kcap_server::usage;
use serde::Deserialize;

use super::{asked, key_label};
use crate::{prelude::*, views::dollars};

/// Beyond this many series, the lightest are drawn as one.
const NAMED: usize = 7;
const MOST_COLUMNS: usize = 120;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Cost,
    Tokens,
}

impl Measure {
    pub fn of(self, spend: &Spend) -> f64 {
        if self == Self::Cost { dollars(spend) } else { spend.tokens.total() as f64 }
    }

    fn label(self, value: f64) -> String {
        if self == Self::Cost { kcap_api::Usd::from(value).to_string() } else { (value as i64).compact() }
    }
}

pub struct Series {
    pub by: Grouping,
    /// Those that have a colour of their own, heaviest first.
    pub keys: Vec<String>,
    pub has_others: bool,
    pub chart: Markup,
}

/// One column's place in time.
struct Bucket {
    /// As reports key it.
    key: String,
    label: String,
    name: String,
    days: Option<(Date, Date)>,
}

fn buckets(by: Grouping, first: Date, last: Date) -> Vec<Bucket> {
    let bucket = |start: Date, end: Date, [key, label, name]: [&str; 3]| {
        let [key, label, name] = [key, label, name].map(|pattern| start.strftime(pattern).to_string());
        Bucket { key, label, name, days: Some((start.max(first), end.min(last))) }
    };
    let monday = first.saturating_sub(first.weekday().to_monday_zero_offset().days());
    let from = |start: Date, step| start.series(step).take_while(|day| *day <= last);
    let mut buckets: Vec<_> = match by {
        Grouping::Hour => {
            let hour =
                |label: String| Bucket { key: format!("{first}T{label}"), name: label.clone(), label, days: None };
            (0..24).map(|number| hour(format!("{number:02}:00"))).collect()
        }
        Grouping::Day => from(first, 1.day()).map(|day| bucket(day, day, ["%F", "%b %-d", "%a, %b %-d"])).collect(),
        Grouping::Week => from(monday, 1.week())
            .map(|day| bucket(day, day.saturating_add(6.days()), ["%F", "%b %-d", "Week of %b %-d"]))
            .collect(),
        _ => from(first.first_of_month(), 1.month())
            .map(|day| bucket(day, day.last_of_month(), ["%Y-%m", "%b %Y", "%B %Y"]))
            .collect(),
    };
    buckets.split_off(buckets.len().saturating_sub(MOST_COLUMNS))
}

fn heaviest(rows: &[UsageRow], measure: Measure) -> Vec<String> {
    let mut weights = HashMap::<&str, f64>::new();
    rows.iter().for_each(|row| {
        *weights.entry(row.subkey.as_deref().unwrap_or_default()).or_default() += measure.of(&row.spend)
    });
    let mut weights: Vec<_> = weights.into_iter().collect();
    weights.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    weights.into_iter().take(NAMED).map(|(key, _)| key.to_owned()).collect()
}

impl Series {
    pub async fn load(app: &App, visit: &Visit, split: Grouping, measure: Measure) -> Result<Self> {
        let (period, query) = asked(visit)?;
        let by = match period.days() {
            Some(1) => Grouping::Hour,
            Some(..=92) => Grouping::Day,
            Some(731..) => Grouping::Month,
            _ => Grouping::Week,
        };
        let rows = usage::report(app, UsageQuery { by: Some(by), then_by: Some(split), ..query }).await?.rows;
        let last = period.last.unwrap_or(period.today());
        let first = period.first.or_else(|| rows.first()?.key.parse().ok()).unwrap_or(last);
        let keys = heaviest(&rows, measure);
        let mut stacks = HashMap::<&str, Vec<f64>>::new();
        for row in &rows {
            let series = keys.iter().position(|key| Some(key) == row.subkey.as_ref()).unwrap_or(NAMED);
            stacks.entry(&row.key).or_insert_with(|| vec![0.0; NAMED + 1])[series] += measure.of(&row.spend);
        }
        let has_others = stacks.values().any(|stack| stack[NAMED] > 0.0);
        let column = |bucket: Bucket| {
            let values = stacks.remove(bucket.key.as_str()).unwrap_or_default();
            let mut tip =
                format!("{}: {}", bucket.name, measure.label(values.iter().fold(0.0, |sum, value| sum + value)));
            for (series, value) in values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
                let name = keys.get(series).map_or("Others".into(), |key| key_label(&split, key).one_line(32));
                tip += &format!("\n{name}: {}", measure.label(*value));
            }
            let link = bucket
                .days
                .map(|(from, to)| visit.at("/usage").with("range", "").with("from", from).with("to", to).to_string());
            chart::Column { label: bucket.label, tip, link, values }
        };
        let columns: Vec<_> = buckets(by, first, last).into_iter().map(column).collect();
        let scale = if measure == Measure::Cost { chart::dollars } else { chart::count };
        Ok(Self { by, has_others, chart: chart::columns("Usage over time", &columns, 200, scale), keys })
    }

    pub fn colour(&self, key: &str) -> String {
        format!("s{}", self.keys.iter().position(|named| named == key).unwrap_or(NAMED))
    }
}
