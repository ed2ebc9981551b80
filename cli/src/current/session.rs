//! The session that a command is about.

use std::env;

use anyhow::{Context, Result, bail};
use kcap_api::{Session, SessionId, SessionPage, SessionQuery};
use reqwest::StatusCode;

use crate::{
    client::{Client, Refused},
    show,
};

/// Names the session outright, whatever an agent says.
const OWN_VARIABLE: &str = "KCAP_SESSION_ID";
/// What the agents set for the commands and servers that they start.
const AGENT_VARIABLES: [&str; 7] = [
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_SESSION_ID",
    "COPILOT_AGENT_SESSION_ID",
    "PI_SESSION_ID",
    "KIRO_SESSION_ID",
    "GROK_SESSION_ID",
];

/// More than one where an agent was started by another, and inherited its variable.
fn candidates() -> Vec<SessionId> {
    let read = |name: &str| env::var(name).ok()?.trim().parse::<SessionId>().ok();
    let mut ids =
        read(OWN_VARIABLE).map_or_else(|| AGENT_VARIABLES.into_iter().filter_map(read).collect(), |id| vec![id]);
    ids.dedup_by_key(|id| id.key());
    ids
}

/// The session of the agent that started this process.
pub fn session() -> Option<SessionId> {
    candidates().into_iter().next()
}

/// For a command that changes a session, and so must not guess which.
pub fn session_or_refuse(given: Option<SessionId>) -> Result<SessionId> {
    match given.map_or_else(candidates, |id| vec![id]).as_slice() {
        [only] => Ok(only.clone()),
        [] => bail!("this is not running inside an agent's session, so name one; `kcap sessions --all` lists them"),
        [one, other, ..] => bail!("this is running inside both {one} and {other}; name the session that you mean"),
    }
}

/// For a command that only reads.
pub async fn session_or_latest(client: &Client, given: Option<SessionId>) -> Result<SessionId> {
    match given.or_else(session) {
        Some(id) => Ok(id),
        None => Ok(latest(client).await?.session_id),
    }
}

/// The latest session in this repository, or anywhere when outside one. Says on stderr which it took.
pub async fn latest(client: &Client) -> Result<Session> {
    let repo = super::repo();
    let place = if repo == super::EVERYWHERE { "" } else { " in this repository" };
    let query = SessionQuery { repo: Some(repo), limit: Some(1), ..SessionQuery::default() };
    let mut page: SessionPage = client.get(&["api", "sessions", "listing"], &query).await?;
    let session = page
        .items
        .pop()
        .with_context(|| format!("no session is recorded{place} yet; `kcap import` brings in your agents' history"))?;
    show::note(format!("Using the latest session{place}, {}.", show::short_id(&session.session_id)));
    Ok(session)
}

/// Whether the server answered that it has no such session.
pub fn is_unknown(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::NOT_FOUND)
}
