//! The dashboard.

pub fn pages() -> axum::Router<kcap_server::App> {
    axum::Router::new()
}
