//! Reviews by a second agent, and wake-ups.

use crate::{App, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api
}

pub(crate) fn start(_app: &App) {}
