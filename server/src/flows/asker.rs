//! Working out which agent is asking, and turning reviewers away.

use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use kcap_api::{
    Vendor,
    flows::Asker,
    hosting::{Hosted, Role},
    text::one_line,
};

use super::snapshot;
use crate::{ApiError, App, Result, hosting, provenance::Checkout, sessions};

pub(super) struct Driver {
    pub agent: Option<Vendor>,
    pub hosted: Option<Hosted>,
    /// Its session's row, if it is recorded.
    pub session: Option<i32>,
}

impl Driver {
    pub async fn of(app: &App, asker: &Asker) -> Result<Self> {
        let hosted = match hosting::of_process(app, &asker.ancestors).or_else(|| asker.hosted.clone()) {
            Some(id) => if_there(hosting::find(app, id.as_str()).await)?,
            None => None,
        };
        if hosted.as_ref().is_some_and(|hosted| hosted.role == Role::ReadOnly) || snapshot::holds(app, &asker.folder) {
            return Err(ApiError::forbidden("a reviewer cannot use flows; report with submit_review_result"));
        }
        let session = match hosted.as_ref().map(|hosted| &hosted.session_id).or(asker.session_id.as_ref()) {
            Some(id) => if_there(sessions::find(app, id.as_str()).await)?.map(|session| session.id),
            None => None,
        };
        let agent = hosted.as_ref().map(|hosted| hosted.agent.clone()).or_else(|| asker.agent.clone());
        Ok(Self { agent, hosted, session })
    }
}

fn if_there<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.status == StatusCode::NOT_FOUND => Ok(None),
        found => found.map(Some),
    }
}

/// The top of the working tree around `folder`, or else the folder, and whether it is a working tree.
pub(super) fn project(folder: &str) -> Result<(PathBuf, bool)> {
    let real = Path::new(folder).canonicalize().ok().filter(|real| folder.starts_with('/') && real.is_dir());
    let real = real.ok_or_else(|| {
        ApiError::bad_request(format!("{} is not the absolute path of a folder on this machine", one_line(folder, 200)))
    })?;
    Ok(Checkout::around(&real).map_or((real, false), |checkout| (checkout.root, true)))
}
