//! kcap's server: the archive, everything derived from it, and the REST API.
//!
//! Records come in through [`ingest`], are kept in the [`archive`], and are turned into rows by the [`projection`]. Each
//! write appends to the log of [`changes`], which the live stream and the [`search`] indexes follow. A feature is a folder
//! of plain functions over an [`App`], with thin routes beside them.

pub mod access;
mod app;
pub mod archive;
pub mod changes;
mod db;
mod error;
mod http;
pub mod ingest;
pub mod projection;
pub mod search;
pub mod sessions;
pub mod status;
mod stream;
mod upkeep;
pub mod usage;

pub use app::{App, Settings};
pub use error::{ApiError, Result};
pub use http::Routes;

fn api() -> Routes {
    let features = [
        access::routes,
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
}
