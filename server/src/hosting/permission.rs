//! Who answers an agent's request for permission before its user does: the approval policy, and the read-only role.

use std::{iter, path::Path};

use agent_client_protocol::v1::schema as acp;
use kcap_api::{
    approvals::{Consultation, Decider, Decision, Ruling},
    hosting::{Answerer, Role, ToolCall},
};
use kcap_policy::{Policies, ToolCall as Subject};
use serde_json::json;

use super::{calls, journal::Journal, read_only};
use crate::{approvals, sessions};

const JUDGE_PATIENCE_MS: u64 = 2000;

pub(super) enum Verdict {
    Settled {
        by: Answerer,
        allowed: bool,
        why: String,
    },
    /// With the policy's reason, if it called for the question.
    AskUser(Option<String>),
}

pub(super) async fn judge(journal: &Journal, call: &acp::ToolCall, shown: &ToolCall) -> Verdict {
    let (subject, policies) = (calls::subject(call), policies(journal));
    let is_read_only = journal.row.role == Role::ReadOnly;
    let subjects: Vec<_> = iter::once(subject.clone()).chain(calls::side_effects(call)).collect();
    let ruled = strictest(&policies, &subjects, &shown.tool);
    // No rule gives a read-only agent more, and there is nobody for it to ask.
    let ruled = ruled.filter(|decision| !is_read_only || decision.outcome != Ruling::Allow);
    let ruled = ruled.map(|decision| Decision { call_id: Some(shown.id.clone()), ..decision });
    let prompt = policies.judge_prompt().filter(|_| !is_read_only && !subject.is_for_the_user());
    let decision = record(journal, ruled, prompt, shown).await;

    let why = |decision: Decision| {
        let by = match (decision.by, decision.rule) {
            (Decider::Judge, _) | (_, None) => "the judge".into(),
            (by, Some(rule)) => format!("{by} rule {rule}"),
        };
        decision.reason.map_or_else(|| by.clone(), |reason| format!("{by}: {reason}"))
    };
    match decision.filter(|decision| decision.outcome != Ruling::Pass) {
        Some(decision) if decision.outcome == Ruling::Ask && !is_read_only => Verdict::AskUser(Some(why(decision))),
        Some(decision) => {
            Verdict::Settled { by: Answerer::Policy, allowed: decision.outcome == Ruling::Allow, why: why(decision) }
        }
        None if is_read_only => {
            let gate = journal.slot.held().extras.as_ref().and_then(|extras| extras.also_allowed.clone());
            let only_reads = subjects.iter().all(|subject| read_only::allows(call, subject));
            let allowed = only_reads || gate.is_some_and(|allows| allows(&json!(call)));
            Verdict::Settled { by: Answerer::Role, allowed, why: "the agent may only read".into() }
        }
        None => Verdict::AskUser(None),
    }
}

/// A rule about any part of a call denies or holds it. To be allowed, every part must be.
fn strictest(policies: &Policies, subjects: &[Subject], tool: &str) -> Option<Decision> {
    let decide = |subject: &Subject| policies.decide(subject).decision(tool, subject);
    let decisions: Vec<_> = subjects.iter().filter_map(decide).collect();
    let covers_all = decisions.len() == subjects.len();
    let strictest = decisions.into_iter().max_by_key(|decision| decision.outcome);
    strictest.filter(|decision| covers_all || decision.outcome != Ruling::Allow)
}

/// In a worktree, the rules of the checkout that it was made from apply to the same paths in the worktree.
pub(super) fn policies(journal: &Journal) -> Policies {
    let mut policies = journal.app.settings.machine.policies(Path::new(&journal.row.cwd));
    if let Some(worktree) = &journal.row.worktree {
        let original = policies.files.iter().filter(|file| file.project == Path::new(&worktree.origin));
        let moved: Vec<_> = original
            .map(|file| kcap_policy::InForce { project: worktree.path.clone().into(), ..file.clone() })
            .collect();
        policies.files.extend(moved);
    }
    policies
}

/// Records a rule's decision, or without one consults the judge. A decision stands even if it cannot be recorded.
async fn record(
    journal: &Journal,
    ruled: Option<Decision>,
    prompt: Option<String>,
    call: &ToolCall,
) -> Option<Decision> {
    if !journal.row.recorded || ruled.is_none() && prompt.is_none() {
        return ruled;
    }
    let app = &journal.app;
    let Ok(session) = sessions::find(app, journal.row.session_id.as_str()).await else { return ruled };
    if let Some(decision) = &ruled {
        if let Err(error) = approvals::record(app, &session, decision.clone()).await {
            tracing::warn!("a decision was not recorded: {error}");
        }
        return ruled;
    }
    let input = call.input.as_ref().unwrap_or(&json!({ "title": call.title })).to_string();
    // The judge must know what the user refused before it allows anything, and a transcript may not say.
    let (tool, action, may_allow) = (call.tool.clone(), call.action, false);
    let asked = Consultation { prompt: prompt?, tool, action, input, may_allow, timeout_ms: JUDGE_PATIENCE_MS };
    approvals::consult(app, &session, asked).await.ok()
}
