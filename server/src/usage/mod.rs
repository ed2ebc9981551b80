//! What model calls used, and what that costs at API rates.

mod price_book;
mod prices;
mod report;

use axum::{
    Json,
    extract::{Query, State},
};
use kcap_api::{
    status::Scope,
    usage::{UsageQuery, UsageReport},
};
pub(crate) use price_book::PriceBook;
pub use price_book::{current_prices, refresh_prices};
pub use prices::{Metered, Prices};
pub use report::{report, zone};
use utoipa_axum::routes;

use crate::{App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(usage))
}

/// Reports tokens and cost.
#[utoipa::path(get, path = "/api/usage", params(UsageQuery), responses((status = 200, body = UsageReport)))]
async fn usage(State(app): State<App>, Query(query): Query<UsageQuery>) -> Result<Json<UsageReport>> {
    Ok(Json(report(&app, query).await?))
}
