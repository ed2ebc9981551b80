//! Approving tool calls by policy, inside the hook.

mod judge;

use std::{env, path::Path};

use kcap_api::{
    Time,
    approvals::{Decider, Decision, Ruling},
    ingest::{HookRecord, Signal},
    text::one_line,
};
use kcap_harness::hook::Payload;
use kcap_policy::{Policies, ToolCall};
use serde_json::json;

use crate::{paths::Paths, recorder::spool::Entry};

/// Where an agent takes an answer.
#[derive(Clone, Copy, PartialEq)]
enum Seam {
    /// Before every call.
    PreToolUse,
    /// In place of a prompt.
    PermissionRequest,
}

pub fn policies(paths: &Paths, cwd: &Path) -> Policies {
    Policies::load(&paths.config_dir, &paths.home, cwd)
}

/// The JSON that answers the agent, if the policy decides this event's tool call.
pub fn on_hook(paths: &Paths, agent: &str, payload: &Payload) -> Option<String> {
    let seam = match (agent, payload.hook_event_name.as_str()) {
        ("claude" | "codex", "PreToolUse") => Seam::PreToolUse,
        ("claude" | "codex", "PermissionRequest") => Seam::PermissionRequest,
        _ => return None,
    };
    let is_claude = agent == "claude";
    let mut policies = policies(paths, &payload.cwd.as_ref().map(Into::into).or_else(|| env::current_dir().ok())?);
    if let Some(project) = env::var_os("CLAUDE_PROJECT_DIR").filter(|_| is_claude) {
        policies.restrict_by(project.as_ref());
    }
    let tool = payload.tool_name.as_deref().filter(|_| !policies.files.is_empty())?;
    let input = payload.tool_input.as_ref().map_or("null", |input| input.get());
    let call = ToolCall::of(tool, input);
    let explained = policies.decide(&call);
    let Some(mut decision) = explained.decision(tool, &call) else {
        let prompt = policies.judge_prompt().filter(|_| seam == Seam::PermissionRequest && !call.is_for_the_user())?;
        // Codex does not record what the user refused, which the judge must know before it allows anything.
        let may_allow = is_claude && explained.never_allowed.is_none();
        let decision =
            judge::consult(paths, &payload.session_id, judge::question(prompt, tool, &call, input, may_allow))?;
        let answer = answer(seam, &decision)?;
        spool(paths, agent, payload, Signal::Working, None);
        return Some(answer);
    };
    decision.call_id = payload.tool_use_id.as_deref().map(|id| one_line(id, 200));
    let is_planning = payload.permission_mode.as_deref() == Some("plan");
    match (seam, decision.outcome) {
        // Codex takes an allow only in place of a prompt, and in plan mode nothing should run unasked.
        (Seam::PreToolUse, Ruling::Allow) if !is_claude || is_planning => return None,
        (Seam::PreToolUse, Ruling::Ask) => decision.enforced = is_claude,
        // This is the prompt that the rule called for.
        (Seam::PermissionRequest, Ruling::Ask) if is_claude => return None,
        _ => {}
    }
    let answer = answer(seam, &decision);
    // With the prompt answered, the session is no longer waiting for the user.
    let signal = if seam == Seam::PermissionRequest && answer.is_some() { Signal::Working } else { Signal::Other };
    spool(paths, agent, payload, signal, Some(decision));
    answer
}

fn answer(seam: Seam, decision: &Decision) -> Option<String> {
    let by = match (decision.by, decision.rule) {
        (Decider::Judge, _) | (_, None) => "judge".into(),
        (by, Some(rule)) => format!("{by} rule {rule}"),
    };
    let reason = decision.reason.as_ref().map_or_else(String::new, |reason| format!(": {reason}"));
    let reason = format!(
        "{} by kcap's approval policy ({by}){reason}",
        match decision.outcome {
            Ruling::Deny => "Denied",
            Ruling::Ask => "Held",
            Ruling::Allow => "Allowed",
            Ruling::Pass => return None,
        }
    );
    let output = match (seam, decision.outcome) {
        (Seam::PreToolUse, outcome) if decision.enforced => {
            json!({ "hookEventName": "PreToolUse", "permissionDecision": outcome, "permissionDecisionReason": reason })
        }
        (Seam::PermissionRequest, Ruling::Allow) => {
            json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "allow" } })
        }
        (Seam::PermissionRequest, Ruling::Deny) => {
            json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "deny", "message": reason } })
        }
        _ => return None,
    };
    Some(json!({ "hookSpecificOutput": output }).to_string())
}

fn spool(paths: &Paths, agent: &str, payload: &Payload, signal: Signal, decision: Option<Decision>) {
    let hook = HookRecord { at: Time::now(), signal, event: payload.hook_event_name.clone(), source: None, decision };
    let (session_id, cwd, transcript) =
        (payload.session_id.clone(), payload.cwd.clone(), payload.transcript_path.clone());
    // A decision stands even if it cannot be recorded.
    let _ = Entry { agent: agent.into(), session_id, cwd, transcript, hook }.write(paths);
}

/// What to tell the user, as a session starts in `cwd`, about rules that are not in force.
pub fn notices(paths: &Paths, cwd: &Path) -> Vec<String> {
    let policies = policies(paths, cwd);
    let ignored = policies.problems.iter().map(|problem| format!("[kcap] approval policy degraded: {problem}"));
    let untrusted = policies.files.iter().filter(|file| !file.trusted && file.policy.needs_trust()).map(|file| {
        let file = file.file.display();
        format!("[kcap] {file} is not trusted, so it approves nothing; the user can review it with `kcap policy trust`")
    });
    ignored.chain(untrusted).map(|notice| one_line(&notice, 1000)).collect()
}
