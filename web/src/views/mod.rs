//! The pages of the record itself. Each has a template of the same name.

mod home;
mod period;
mod repositories;
mod search;
mod session;
mod sessions;
mod settings;
mod table;
mod usage;

use crate::prelude::*;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(home::page))
        .route("/sessions", get(sessions::page))
        .route("/search", get(search::page))
        .route("/search/suggestions", get(search::suggestions))
        .route("/usage", get(usage::page))
        .route("/usage/tools", get(usage::tools))
        .route("/usage.csv", get(usage::csv))
        .route("/repositories", get(repositories::list))
        .route("/repositories/show", get(repositories::one))
        .route("/repositories/file", get(repositories::file))
        .route("/settings", get(settings::page))
        .merge(session::routes())
}

/// An agent's name, given its id as a report has it.
fn agent_name(id: &str) -> String {
    id.parse().map_or_else(|_| id.to_owned(), |vendor| kcap_transcript::display_name(&vendor).to_owned())
}

/// `part` of `whole`, from 0 to 1.
fn share(part: &impl ShowNumber, whole: &impl ShowNumber) -> f64 {
    part.whole() as f64 / whole.whole().max(1) as f64
}

/// `7%`, `0.4%`.
fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share > 0.0 && share < 0.0995), share * 100.0)
}

fn dollars(spend: &kcap_api::Spend) -> f64 {
    spend.cost_usd.unwrap_or_default().into()
}

/// The cost of a period, in which no calls means nothing spent.
fn spent(spend: &kcap_api::Spend) -> String {
    if spend.calls == 0 { "$0.00".into() } else { spend.cost_label() }
}
