//! Token counts and what they cost.

use std::{fmt, iter::Sum, ops::AddAssign};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const NANOS_PER_DOLLAR: f64 = 1e9;

/// US dollars. Held in billionths, so that sums are exact; a plain number of dollars in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(from = "f64", into = "f64")]
#[schema(value_type = f64)]
#[sqlx(transparent)]
pub struct Usd(pub i64);

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as i64)
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> f64 {
        amount.0 as f64 / NANOS_PER_DOLLAR
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        if dollars > 0.0 && dollars < 0.005 { f.pad("<$0.01") } else { f.pad(&format!("${dollars:.2}")) }
    }
}

/// Tokens, in four buckets that do not overlap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Tokens {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    /// Reasoning included.
    pub output_tokens: i64,
}

impl Tokens {
    /// Everything that the model was given.
    pub fn context(&self) -> i64 {
        self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
    }

    pub fn total(&self) -> i64 {
        self.context() + self.output_tokens
    }
}

/// What some model calls used, and their price at API rates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Spend {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub tokens: Tokens,
    /// 0 where the agent records no usage.
    pub calls: i64,
    /// Calls to models without a known price. `cost_usd` leaves them out.
    pub unpriced_calls: i64,
    /// Null when no call has a price.
    pub cost_usd: Option<Usd>,
}

impl Spend {
    /// The cost as people read it: `$1.20`, `$1.20+` when some calls have no price, `unpriced` or `not recorded`.
    pub fn cost_label(&self) -> String {
        match (self.cost_usd, self.unpriced_calls) {
            (Some(cost), 0) => cost.to_string(),
            (Some(cost), _) => format!("{cost}+"),
            (None, 0) => "not recorded".into(),
            (None, _) => "unpriced".into(),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens.input_tokens += other.tokens.input_tokens;
        self.tokens.cache_read_tokens += other.tokens.cache_read_tokens;
        self.tokens.cache_write_tokens += other.tokens.cache_write_tokens;
        self.tokens.output_tokens += other.tokens.output_tokens;
        self.calls += other.calls;
        self.unpriced_calls += other.unpriced_calls;
        if let Some(cost) = other.cost_usd {
            self.cost_usd.get_or_insert_default().0 += cost.0;
        }
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut total, part| {
            total += part;
            total
        })
    }
}
