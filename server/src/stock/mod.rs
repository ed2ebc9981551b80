//! What only Kurrent's stock client speaks: its hooks, its batches of lines and its live hub. All of it ends in
//! [`crate::ingest`], where a thread that kcap's own recorder also sends is projected once.

mod hooks;
mod hub;
mod lines;

use crate::{App, Routes};

const SENDER: &str = "stock";

pub(crate) fn routes(api: Routes) -> Routes {
    hub::routes(hooks::routes(lines::routes(api)))
}

pub(crate) fn start(_app: &App) {}

/// The agent that the client means when it names none.
fn claude() -> kcap_api::Vendor {
    "claude".parse().expect("a valid id")
}
