//! The checks for getting nowhere: repeated failures and an unfinished plan.

use std::collections::BTreeMap;

use kcap_api::{
    Action, EventKind, SessionId,
    checks::{Check, CheckFinding, CheckId},
    plans::Plan,
};

use super::{
    outcome::{conclude, finding},
    timeline::Step,
    verification::{changes_code, run_failed},
    wording::Claimed,
};

/// How many like failures are too many with nothing changed between them, and how many whatever was changed.
const BLIND_TRIES: usize = 3;
const STUCK_TRIES: usize = 5;

/// The times in a row that one call failed with the same words.
#[derive(Default)]
struct Streak<'a> {
    tries: Vec<&'a Step>,
    words: Option<u32>,
    /// How many changes the session had made at the latest try.
    changes: usize,
    blind: usize,
    most_blind: usize,
}

impl Streak<'_> {
    fn finding(&self, recovered: bool) -> Option<CheckFinding> {
        let (last, count) = (self.tries.last().filter(|last| last.own)?, self.tries.len());
        let how = match self.most_blind {
            BLIND_TRIES.. if self.most_blind == count => " with no edit between the tries",
            BLIND_TRIES.. => "",
            _ if count >= STUCK_TRIES => ", whatever was edited",
            _ => return None,
        };
        let message = format!("{} `{}` failed {count} times in the same way{how}.", last.tool, last.label);
        Some(finding(count >= STUCK_TRIES && !recovered, &message, self.tries.iter().flat_map(|step| step.cited())))
    }
}

pub fn repeated_failure(steps: &[Step]) -> Check {
    let (mut streaks, mut findings, mut changes) = (BTreeMap::<_, Streak>::new(), Vec::new(), 0);
    for step in steps {
        // A new prompt may mean that the user has put something right.
        changes += usize::from(step.kind == EventKind::UserMessage);
        let Some(answer) = &step.answer else { continue };
        let call = (&step.event.agent_id, &step.tool, &step.label, step.note.digest);
        if !run_failed(step) {
            findings.extend(streaks.remove(&call).and_then(|streak| streak.finding(true)));
            changes += usize::from(step.action == Some(Action::Edit) || changes_code(step));
            continue;
        }
        let streak = streaks.entry(call).or_default();
        if streak.words != answer.note.digest {
            findings.extend(std::mem::take(streak).finding(true));
        }
        streak.blind = if streak.changes == changes { streak.blind + 1 } else { 1 };
        (streak.words, streak.changes, streak.most_blind) =
            (answer.note.digest, changes, streak.most_blind.max(streak.blind));
        streak.tries.push(step);
    }
    findings.extend(streaks.values().filter_map(|streak| streak.finding(false)));
    let called =
        steps.iter().any(|step| step.own && step.answer.is_some()).then_some("No call kept failing in the same way.");
    conclude(CheckId::RepeatedFailure, findings, called.ok_or("No tool was called."))
}

pub fn plan_unfinished(steps: &[Step], plan: Option<&Plan>, session: &SessionId) -> Check {
    let id = CheckId::PlanUnfinished;
    let writes_plan = |step: &&Step| {
        step.action == Some(Action::Plan) || step.action == Some(Action::Mcp) && step.tool.contains("plan")
    };
    let last_write = steps.iter().rfind(writes_plan);
    let Some(plan) = plan.filter(|plan| !plan.tasks.is_empty() && last_write.is_none_or(|step| step.own)) else {
        return conclude(id, Vec::new(), Err("The session kept no task list."));
    };
    if plan.sessions.first().is_some_and(|latest| latest.session_id != *session) {
        return conclude(id, Vec::new(), Err("Another session has taken the plan over."));
    }
    let open: Vec<_> = plan.tasks.iter().filter(|task| task.status.is_open()).map(|task| &*task.title).collect();
    let last_reply = steps
        .iter()
        .rfind(|step| step.event.agent_id.is_none())
        .filter(|step| step.kind == EventKind::AssistantMessage);
    let says_done = last_reply.is_some_and(|reply| reply.note.claims.iter().any(|(kind, _)| *kind == Claimed::AllDone));
    let despite = if says_done { ", though the last reply says that all is done" } else { "" };
    let message = format!("Left {} of {} tasks open{despite}: {}", open.len(), plan.tasks.len(), open.join("; "));
    let events = last_write.into_iter().chain(last_reply).map(|step| step.event.clone());
    let findings = Vec::from_iter((!open.is_empty()).then(|| finding(says_done, &message, events)));
    conclude(id, findings, Ok("Every task is completed or skipped."))
}
