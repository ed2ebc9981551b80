//! How a session is named and described.

use console::style;
use kcap_api::{Activity, Repo, Session, SessionId, Spend};

use super::cell;

/// Enough of an id to tell it from others. Ids that begin with their time need more than random ones.
pub fn short_id(id: &SessionId) -> &str {
    let id = id.as_str();
    let length = match uuid::Uuid::try_parse(id).map(|uuid| uuid.get_version_num()) {
        Ok(6 | 7) => "019a1b2c-3d4e-7f60".len(),
        Ok(_) => "3f2a9c1e".len(),
        _ if id.starts_with("ses_") => "ses_0123456789abCD".len(),
        _ => id.len(),
    };
    &id[..length.min(id.len())]
}

/// Short ids for a list, and whole ones where two sessions would otherwise look the same.
pub fn short_ids<'a>(ids: impl IntoIterator<Item = &'a SessionId>) -> Vec<&'a str> {
    let ids: Vec<_> = ids.into_iter().collect();
    let distinct: std::collections::BTreeSet<_> = ids.iter().map(|id| id.as_str()).collect();
    let shorten = |id: &'a SessionId| {
        let short = short_id(id);
        let is_shared = distinct.range(short..).nth(1).is_some_and(|next| next.starts_with(short));
        if is_shared { id.as_str() } else { short }
    };
    ids.into_iter().map(shorten).collect()
}

pub fn activity(session: &Session) -> String {
    let name = style(session.activity);
    match session.activity {
        Activity::Working if session.stale => style("stale").dim().to_string(),
        Activity::Working => name.green().to_string(),
        Activity::Waiting => name.yellow().bold().to_string(),
        Activity::Idle => name.to_string(),
        Activity::Ended => name.dim().to_string(),
    }
}

/// A repository, or outside one the folder's name.
pub fn project(repo: Option<&Repo>, cwd: Option<&str>) -> String {
    match repo {
        Some(repo) if repo.is_local() => cell(&repo.name),
        Some(repo) => cell(&repo.to_string()),
        None => cell(cwd.and_then(|cwd| cwd.rsplit('/').find(|name| !name.is_empty())).unwrap_or_default()),
    }
}

/// A cost for a narrow place: `-` where the agent records no usage.
pub fn cost(spend: &Spend) -> String {
    if spend.calls == 0 { "-".into() } else { spend.cost_label() }
}

/// A path as it reads from the session's folder.
pub fn relative(path: &str, cwd: Option<&str>) -> String {
    cell(cwd.and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix('/')).unwrap_or(path))
}
