//! The dashboard's part of work.

use crate::prelude::*;

pub const LINKS: &[Link] = &[];

pub fn routes() -> Router<App> {
    Router::new()
}

pub async fn home_panel(_app: &App) -> Result<Markup> {
    Ok(Markup::default())
}

pub async fn session_panel(_app: &App, _session: &SessionRef) -> Result<Markup> {
    Ok(Markup::default())
}
