//! Token and cost reports.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{SessionId, Spend, Time, Vendor, names};

names! {
    pub enum Grouping {
        Hour,
        Day,
        /// Keyed by its Monday.
        Week,
        Month,
        Model,
        Agent,
        /// A session outside any repository counts under its folder.
        Repo,
        Branch,
        Session,
    }
}

impl Grouping {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Hour | Self::Day | Self::Week | Self::Month)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// `day` by default.
    pub by: Option<Grouping>,
    /// Splits each row further.
    pub then_by: Option<Grouping>,
    /// An IANA zone, in which days begin. The server's by default.
    pub tz: Option<String>,
    /// Calls from this instant on.
    pub since: Option<Time>,
    /// Calls before this instant.
    pub until: Option<Time>,
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    pub vendor: Option<Vendor>,
    pub model: Option<String>,
    pub branch: Option<String>,
    pub session_id: Option<SessionId>,
    /// Keeps only so many rows: the costliest, or for times the latest. `total` still covers all.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub key: String,
    /// The key of `then_by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subkey: Option<String>,
    /// A session's title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}

/// Times come oldest first; other groupings costliest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub by: Grouping,
    pub tz: String,
    pub rows: Vec<UsageRow>,
    pub total: Spend,
    pub unpriced_models: Vec<String>,
    /// The date of the price table that ships with kcap.
    pub prices_as_of: String,
}
