//! The approval policy's decisions, on a session's page.

use kcap_api::{
    SessionId,
    approvals::{Decider, RecordedDecision, Ruling},
};
use kcap_server::approvals;

use crate::prelude::*;

/// The panel lists this many of the latest decisions of each part.
const SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "approvals/panel.html")]
struct Panel<'a> {
    session_id: &'a SessionId,
    /// Denied and asked about, then the rest, each under its heading. The latest first.
    parts: [(&'static str, Vec<&'a RecordedDecision>); 2],
}

fn badge(made: &RecordedDecision) -> (&'static str, &'static str) {
    match made.decision.outcome {
        Ruling::Deny => ("bad", "Denied"),
        Ruling::Ask if made.decision.enforced => ("warn", "Asked"),
        Ruling::Ask => ("warn", "Could not ask"),
        Ruling::Allow => ("good", "Allowed"),
        Ruling::Pass => ("", "Undecided"),
    }
}

fn decider(made: &RecordedDecision) -> String {
    let rule = made.decision.rule.unwrap_or_default();
    match made.decision.by {
        Decider::User => format!("Your rule {rule}"),
        Decider::Repo => format!("Repository rule {rule}"),
        Decider::Judge => "Model judge".into(),
    }
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let decisions = approvals::decisions(app, session).await?.decisions;
    if decisions.is_empty() {
        return Ok(Markup::default());
    }
    let (stopped, others) = decisions.iter().rev().partition(|made| made.decision.outcome >= Ruling::Ask);
    let parts = [("denied or asked about", stopped), ("allowed or left to the agent", others)];
    Markup::of(&Panel { session_id: &session.session_id, parts })
}
