//! The allowances of the plans that agents run on.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Time, Vendor};

/// How much of one allowance is used.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Limit {
    pub vendor: Vendor,
    /// Tells one login from another.
    pub account: String,
    /// What its user calls the account.
    pub label: String,
    /// The span that the allowance is for, such as `5h` or `7d`.
    pub period: String,
    pub used_percent: f64,
    pub resets_at: Time,
    #[serde(default = "Time::now")]
    pub seen_at: Time,
}
