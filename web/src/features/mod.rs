//! The pages and cards of features beyond the record itself. Links and cards appear in the order given here.

mod agents;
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

use crate::prelude::*;

/// The features that have `routes` and `LINKS`.
macro_rules! with_pages {
    ($($name:ident),*) => {
        pub(crate) const LINKS: &[&[Link]] = &[$($name::LINKS),*];

        pub(crate) fn routes() -> Router<App> {
            Router::new()$(.merge($name::routes()))*
        }
    };
}

with_pages!(agents, work, plans, memories, evals, knowledge, pages, provenance, analytics);

/// The cards of the home page's side column.
pub(crate) async fn home_panels(app: &App) -> Result<Markup> {
    let cards = tokio::try_join!(
        agents::home_panel(app),
        limits::home_panel(app),
        work::home_panel(app),
        knowledge::home_panel(app),
        pages::home_panel(app),
    )?;
    Ok(<[Markup; _]>::from(cards).into_iter().collect())
}

/// The cards of the side column of a session's page.
pub(crate) async fn session_panels(app: &App, session: &SessionRef) -> Result<Markup> {
    let cards = tokio::try_join!(
        agents::session_panel(app, session),
        work::session_panel(app, session),
        approvals::session_panel(app, session),
        plans::session_panel(app, session),
        evals::session_panel(app, session),
        pages::session_panel(app, session),
        provenance::session_panel(app, session),
    )?;
    Ok(<[Markup; _]>::from(cards).into_iter().collect())
}
