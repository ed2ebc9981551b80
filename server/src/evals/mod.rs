//! The judge: a model answers questions about a session, and the server checks what it cites.
//!
//! A run is queued by [`begin`] and carried out in the background: [`record`] reads the session, [`selection`] fits it
//! into a prompt, [`judge`] asks one question, [`citations`] checks the answer, and [`report`] adds the answers up.

mod citations;
mod client_judged;
mod judge;
mod questions;
mod record;
mod report;
mod routes;
mod runs;
mod selection;
mod trends;

pub use questions::questions;
pub use report::{latest, run, runs, runs_of};
pub use runs::begin;
pub use trends::trends;

use crate::{App, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    client_judged::routes(routes::routes(api))
}

pub(crate) fn start(app: &App) {
    app.keep_running("judging", runs::work);
}
