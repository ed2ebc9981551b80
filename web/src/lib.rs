//! The dashboard: pages rendered on the server from its plain functions, and a few small scripts that keep them live.
//!
//! A handler returns a [`Page`], which the [`frame`] puts in the layout; a refusal becomes an error page there too. A
//! handler that returns [`Markup`] answers with that fragment alone. Pages only read: every change goes from the
//! browser to the REST API. Each of the [`features`] adds its own routes, links and panels.

mod assets;
mod compression;
pub mod features;
pub mod frame;
pub mod navigation;
pub mod render;
mod views;
mod visit;

use axum::{Router, middleware, routing::get};
pub use frame::Page;
use kcap_server::{ApiError, App};
pub use render::Markup;
pub use visit::Visit;

/// What a page's module needs, the formatting methods of templates included.
pub mod prelude {
    pub use askama::Template;
    pub use axum::{
        Router,
        extract::{Path, State},
        routing::get,
    };
    pub use kcap_server::{ApiError, App, Result, sessions::SessionRef};

    pub use crate::{
        Markup, Page, Visit,
        navigation::{Group, Link},
        render::{ShowNumber, ShowText, ShowTime, agent, chart, diff, empty, event_url, icon},
    };
}

pub fn pages() -> Router<App> {
    views::routes()
        .merge(features::routes())
        .fallback(async || ApiError::not_found("there is no page at this address"))
        .layer(middleware::from_fn(frame::surround))
        .route("/assets/{version}/{*name}", get(assets::serve))
        .layer(middleware::from_fn(compression::gzip))
}
