//! The pages of features beyond the record itself. Each module has its routes, its links and two panels.

use crate::prelude::*;

macro_rules! features {
    ($($name:ident),*) => {
        pub(crate) const LINKS: &[&[Link]] = &[$($name::LINKS),*];

        pub(crate) fn routes() -> Router<App> {
            Router::new()$(.merge($name::routes()))*
        }

        /// Every feature's cards for the home page's side column.
        pub async fn home_panels(app: &App) -> Result<Markup> {
            let ($($name,)*) = tokio::try_join!($($name::home_panel(app)),*)?;
            Ok([$($name),*].into_iter().collect())
        }

        /// Every feature's cards for the side column of a session's page.
        pub async fn session_panels(app: &App, session: &SessionRef) -> Result<Markup> {
            let ($($name,)*) = tokio::try_join!($($name::session_panel(app, session)),*)?;
            Ok([$($name),*].into_iter().collect())
        }
    };
}

mod analytics;
mod approvals;
mod evals;
mod knowledge;
mod limits;
mod memories;
mod pages;
mod plans;
mod provenance;
mod work;

// Links and panels appear in this order.
features!(limits, work, approvals, plans, memories, evals, knowledge, pages, provenance, analytics);
