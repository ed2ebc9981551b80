//! Not built yet.

use crate::{App, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api
}

pub(crate) fn start(_app: &App) {}

pub(crate) async fn briefing(
    _app: &App,
    _asked: &kcap_api::briefing::BriefingRequest,
) -> crate::Result<Vec<crate::briefing::Section>> {
    Ok(Vec::new())
}
