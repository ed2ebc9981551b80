//! Sessions as the rows of a table, and the links between a long list's pages.

use kcap_api::{Session, text::duration};

use crate::prelude::*;

#[derive(Template)]
#[template(path = "session_rows.html")]
struct Rows<'a> {
    sessions: &'a [Session],
    is_wide: bool,
}

/// A `<tbody>`. A narrow one leaves out the star, the status and the length.
pub fn rows(sessions: &[Session], is_wide: bool) -> Result<Markup> {
    Markup::of(&Rows { sessions, is_wide })
}

/// The repository's name, or else the folder's.
pub fn place(session: &Session) -> &str {
    let folder = || session.cwd.as_deref()?.rsplit('/').next();
    session.repo.as_ref().map(|repo| repo.name.as_str()).or_else(folder).unwrap_or("no folder")
}

pub fn length(session: &Session) -> String {
    duration((session.last_activity_at.millis() - session.started_at.millis()).max(0))
}

#[derive(Template)]
#[template(path = "pager.html")]
struct Pager<'a> {
    visit: &'a Visit,
    offset: usize,
    size: usize,
    total: usize,
}

/// Nothing if everything fits on one page of `size` rows.
pub fn pager(visit: &Visit, size: usize, total: usize) -> Result<Markup> {
    let offset = visit.get("offset").parse().unwrap_or(0).min(total);
    if total <= size && offset == 0 { Ok(Markup::default()) } else { Markup::of(&Pager { visit, offset, size, total }) }
}
