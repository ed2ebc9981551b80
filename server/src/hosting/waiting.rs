//! The requests that an agent waits on. Each is answered once, by whoever is first.

use agent_client_protocol::{Error, RawJsonRpcId, v1::schema::RequestPermissionRequest};
use kcap_api::hosting::{About, Answer, Answerer, Ask, Entry, Role};
use serde_json::{Value, json};

use super::{
    asks::{self, Response},
    calls,
    journal::{Journal, redacted},
    link::Link,
    permission::{self, Verdict},
    run::End,
    updates::Updates,
};
use crate::{ApiError, Result};

const MOST_OPEN: usize = 100;

#[derive(Default)]
pub(super) struct Waiting(Vec<(RawJsonRpcId, Ask)>);

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, journal: &mut Journal, link: &Link, request: RawJsonRpcId, asked: Asked) -> Result<(), End> {
        let (about, settled) = asked;
        if self.0.len() >= MOST_OPEN {
            return Err(End::Flooded(format!("asked over {MOST_OPEN} things at once")));
        }
        let ask = Ask { id: journal.next(), about };
        journal.push(Entry::Asked { ask: ask.clone() });
        match settled {
            Some((by, response)) => close(journal, link, request, ask.id, by, response),
            None => {
                let shown = redacted(&journal.app, &ask)?;
                journal.slot.held().asks.push(shown);
                self.0.push((request, ask));
            }
        }
        Ok(())
    }

    pub fn answer(&mut self, journal: &mut Journal, link: &Link, id: i32, answer: &Answer) -> Result<()> {
        let place = self.0.iter().position(|(_, ask)| ask.id == id).ok_or_else(no_longer_open)?;
        let response = asks::respond(&self.0[place].1.about, answer)?;
        close(journal, link, self.0.remove(place).0, id, Answerer::User, response);
        Ok(())
    }

    /// The agent no longer wants an answer to this request.
    pub fn withdraw(&mut self, journal: &mut Journal, link: &Link, request: &Value) {
        self.cancel(journal, link, |open| json!(open) == *request);
    }

    pub fn cancel_all(&mut self, journal: &mut Journal, link: &Link) {
        self.cancel(journal, link, |_| true);
    }

    fn cancel(&mut self, journal: &mut Journal, link: &Link, which: impl Fn(&RawJsonRpcId) -> bool) {
        for (request, ask) in self.0.extract_if(.., |(request, _)| which(request)) {
            close(journal, link, request, ask.id, Answerer::Nobody, asks::cancelled(&ask.about));
        }
    }
}

pub(super) fn no_longer_open() -> ApiError {
    ApiError::conflict("the agent is not waiting for that; it may have been answered already")
}

fn close(journal: &mut Journal, link: &Link, request: RawJsonRpcId, ask_id: i32, by: Answerer, response: Response) {
    link.respond(request, Ok(response.result));
    journal.push(Entry::Answered { ask_id, by, accepted: response.accepted, text: response.text });
    journal.slot.held().asks.retain(|ask| ask.id != ask_id);
}

/// What is asked, and its answer if that is not for the user to give.
pub(super) type Asked = (About, Option<(Answerer, Response)>);

/// What a request asks. In a turn that the user has cancelled, nothing is allowed any more, not even by the policy.
pub(super) async fn read(
    journal: &mut Journal,
    updates: &mut Updates,
    method: &str,
    params: Value,
    is_cancelled: bool,
) -> Result<Asked, Error> {
    let asked = match method {
        "session/request_permission" => permission(journal, updates, params, is_cancelled).await,
        "elicitation/create" => question(journal, &params),
        _ => return Err(Error::method_not_found()),
    };
    let (about, settled) = asked.ok_or_else(Error::invalid_params)?;
    updates.seal(journal);
    let settled = if is_cancelled { Some((Answerer::Nobody, asks::cancelled(&about))) } else { settled };
    Ok((about, settled))
}

async fn permission(journal: &mut Journal, updates: &mut Updates, params: Value, is_cancelled: bool) -> Option<Asked> {
    let request: RequestPermissionRequest = serde_json::from_value(params).ok()?;
    let (call, shown) = updates.call(journal, request.tool_call, 0);
    // The decision is recorded beside the session, and the judge reads it, so it must be stored by now.
    if let Err(error) = journal.flush(None).await {
        tracing::warn!("a tool call is not stored yet: {error}");
    }
    let verdict = if is_cancelled { Verdict::AskUser(None) } else { permission::judge(journal, &call, &shown).await };
    let reason = if let Verdict::AskUser(reason) = &verdict { reason.clone() } else { None };
    let call = Box::new(calls::put_to_user(&call, shown));
    let about = About::Permission { call, options: asks::options(request.options), reason };
    let Verdict::Settled { by, allowed, why } = verdict else { return Some((about, None)) };
    let answer = match asks::allowing(&about).filter(|_| allowed) {
        None if allowed && journal.row.role == Role::Worker => return Some((about, None)),
        answer => answer.unwrap_or(Answer::Decline),
    };
    let response = Response { text: why, ..asks::respond(&about, &answer).ok()? };
    Some((about, Some((by, response))))
}

fn question(journal: &Journal, params: &Value) -> Option<Asked> {
    let about = asks::question(params)?;
    let declined = asks::respond(&about, &Answer::Decline).ok().filter(|_| journal.row.role == Role::ReadOnly);
    Some((about, declined.map(|response| (Answerer::Role, response))))
}
