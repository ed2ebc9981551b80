//! kcap's server: the archive, everything derived from it, and the REST API.
//!
//! Records come in through [`ingest`], are kept in the [`archive`], and are turned into rows by the [`projection`]. Each
//! write appends to the log of [`changes`], which the live stream and the [`search`] indexes follow. A feature is a folder
//! of plain functions over an [`App`], with thin routes beside them.

pub mod access;
pub mod analytics;
mod app;
pub mod approvals;
pub mod archive;
mod authored;
pub mod briefing;
pub mod changes;
pub mod checks;
pub mod custody;
mod db;
mod error;
pub mod evals;
pub mod flows;
mod git;
pub mod hosting;
mod http;
pub mod ingest;
pub mod intelligence;
pub mod knowledge;
pub mod limits;
pub mod memories;
pub mod overview;
pub mod pages;
pub mod plans;
pub mod projection;
pub mod provenance;
pub mod search;
pub mod sessions;
pub mod status;
pub mod stock;
mod stream;
mod upkeep;
pub mod usage;
mod window;
pub mod work;

pub use app::{App, Settings};
pub use error::{ApiError, Result};
pub use http::Routes;

fn api() -> Routes {
    let features = [
        access::routes,
        analytics::routes,
        approvals::routes,
        briefing::routes,
        checks::routes,
        custody::routes,
        evals::routes,
        flows::routes,
        hosting::routes,
        intelligence::routes,
        knowledge::routes,
        limits::routes,
        memories::routes,
        pages::routes,
        plans::routes,
        provenance::routes,
        stock::routes,
        work::routes,
        overview::routes,
        ingest::routes,
        sessions::routes,
        search::routes,
        usage::routes,
        stream::routes,
        status::routes,
    ];
    features.into_iter().fold(Routes::default(), |api, add| add(api))
}

fn start_background_work(app: &App) {
    app.keep_running("keyword indexing", search::index_keywords);
    app.keep_running("embedding", search::embed_turns);
    app.keep_running("rebuilding", projection::rebuild::work);
    app.keep_running("upkeep", upkeep::work);
    checks::start(app);
    custody::start(app);
    evals::start(app);
    flows::start(app);
    intelligence::start(app);
    knowledge::start(app);
    plans::start(app);
    provenance::start(app);
    work::start(app);
}
