//! Putting a call to the server's model judge, while the agent waits.

use std::{sync::mpsc, thread, time::Duration};

use anyhow::Result;
use kcap_api::{
    SessionId,
    approvals::{Consultation, Decision},
    status::Scope,
};
use kcap_policy::ToolCall;

use crate::{client::Client, paths::Paths};

const PATIENCE: Duration = Duration::from_secs(2);
/// The server gives up this much sooner, so that what it records is what the agent was told.
const RETURN_TRIP: Duration = Duration::from_millis(150);

pub fn question(prompt: String, tool: &str, call: &ToolCall, input: &str, may_allow: bool) -> Consultation {
    let timeout_ms = (PATIENCE - RETURN_TRIP).as_millis() as u64;
    Consultation { prompt, tool: tool.into(), action: call.action(), input: input.into(), may_allow, timeout_ms }
}

/// `None` if the server is away or slow, or does not record this session.
pub fn consult(paths: &Paths, session: &SessionId, question: Consultation) -> Option<Decision> {
    let (paths, session, (answer, answered)) = (paths.clone(), session.clone(), mpsc::channel());
    // On a thread of its own, because waiting for a server that is starting counts against the time too.
    thread::spawn(move || -> Result<()> {
        let client = Client::new(&paths, Scope::Agent)?;
        let route = ["api", "sessions", session.as_str(), "approvals", "judge"];
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(answer.send(runtime.block_on(client.post(&route, &question))?)?)
    });
    answered.recv_timeout(PATIENCE).ok()
}
