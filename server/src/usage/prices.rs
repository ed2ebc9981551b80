//! The price of a model call.

use std::{collections::HashMap, sync::LazyLock};

use jiff::{civil::Date, tz::TimeZone};
use kcap_api::{Time, Tokens, Usd};
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

pub(super) const SHIPPED: &str = include_str!("prices.toml");

/// What a call's price depends on.
#[derive(Debug, Clone, Default, sqlx::FromRow)]
pub struct Metered {
    pub at: Time,
    pub model: String,
    #[sqlx(flatten)]
    pub tokens: Tokens,
    pub cache_write_1h_tokens: i64,
    pub web_searches: i32,
    pub fast: bool,
    /// The tokens are a sum over several requests, which cannot show that any one was long.
    pub summed: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    pub as_of: String,
    models: HashMap<String, Periods>,
    aliases: HashMap<String, String>,
}

/// A model's prices over time, oldest first.
#[derive(Debug)]
struct Periods(Vec<Period>);

/// Dollars per million tokens.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Period {
    from: Option<Date>,
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    /// Dollars per thousand searches.
    #[serde(default)]
    web_search: f64,
    /// What the fast tier multiplies the rates by.
    fast: Option<f64>,
    long: Option<Long>,
}

/// The rates for the whole of a request whose context is `above` so many tokens.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Long {
    above: i64,
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
}

impl<'de> Deserialize<'de> for Periods {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tables = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(tables) => tables,
            table => vec![table],
        };
        let mut periods = Vec::new();
        for mut table in tables {
            // TOML has dates of its own, and people write those as readily as quoted ones.
            if let Some(from) = table.get_mut("from").filter(|from| from.is_datetime()) {
                *from = from.to_string().into();
            }
            let period: Period =
                table.try_into().map_err(|cause: toml::de::Error| D::Error::custom(cause.message()))?;
            let optional = [period.cache_read, period.cache_write, period.cache_write_1h, period.fast];
            if !optional
                .into_iter()
                .flatten()
                .chain([period.input, period.output, period.web_search])
                .all(|rate| (0.0..1e5).contains(&rate))
            {
                return Err(D::Error::custom("a price must be between 0 and 100,000 dollars per million tokens"));
            }
            periods.push(period);
        }
        periods.sort_by_key(|period| period.from);
        Ok(Self(periods))
    }
}

/// The one spelling of a model's name that the table uses.
fn canonical(model: &str) -> String {
    static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^([a-z0-9._~-]+/)+|^([a-z]+\.)?anthropic\.|\[1m\]$|-v1:0$|-latest$").expect("a valid pattern")
    });
    DECORATION.replace_all(&model.trim().to_lowercase(), "").replace(['.', '@'], "-")
}

fn undated(name: &str) -> &str {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)-(\d{8}|\d{4}-\d\d-\d\d)$").expect("a valid pattern"));
    DATE.find(name).map_or(name, |date| &name[..date.start()])
}

impl Prices {
    /// The shipped prices, with those in `own` replacing them model by model.
    pub fn with(own: &str) -> Result<Self, toml::de::Error> {
        let (mut prices, own): (Self, Self) = (toml::from_str(SHIPPED)?, toml::from_str(own)?);
        for (alias, model) in own.aliases {
            prices.models.remove(&canonical(&alias));
            prices.aliases.insert(canonical(&alias), canonical(&model));
        }
        prices.models.extend(own.models.into_iter().map(|(model, periods)| (canonical(&model), periods)));
        Ok(prices)
    }

    fn periods(&self, name: &str) -> Option<&Periods> {
        let exact = |name: &str| self.models.get(name).or_else(|| self.models.get(self.aliases.get(name)?));
        exact(name).or_else(|| exact(undated(name)))
    }

    /// `None` where the price is not known. A name is never matched by a part of it.
    pub fn cost(&self, call: &Metered) -> Option<Usd> {
        let name = canonical(&call.model);
        let (periods, fast) = match self.periods(&name) {
            Some(periods) => (periods, call.fast),
            None => (self.periods(name.strip_suffix("-fast")?)?, true),
        };
        let day = TimeZone::UTC.to_datetime(call.at.0).date();
        let period = periods.0.iter().rfind(|period| period.from <= Some(day))?;
        let usual = Long::default();
        let long =
            period.long.as_ref().filter(|long| !call.summed && call.tokens.context() > long.above).unwrap_or(&usual);
        let input = long.input.unwrap_or(period.input);
        let cache_write = long.cache_write.or(period.cache_write).unwrap_or(input);
        let parts = [
            (call.tokens.input_tokens, input),
            (call.tokens.output_tokens, long.output.unwrap_or(period.output)),
            (call.tokens.cache_read_tokens, long.cache_read.or(period.cache_read).unwrap_or(input)),
            (call.tokens.cache_write_tokens - call.cache_write_1h_tokens, cache_write),
            (call.cache_write_1h_tokens, long.cache_write_1h.or(period.cache_write_1h).unwrap_or(cache_write)),
        ];
        let factor = if fast { period.fast? } else { 1.0 };
        let tokens: f64 = parts.into_iter().map(|(count, rate)| count as f64 * rate / 1e6).sum();
        Some((tokens * factor + f64::from(call.web_searches) * period.web_search / 1e3).into())
    }
}
