//! The checks for getting nowhere: repeated failures and an unfinished plan.

use std::{collections::BTreeMap, sync::Arc};

use kcap_api::{
    Action, AgentId, EventKind, SessionId,
    checks::{Check, CheckFinding, CheckId, CitedEvent},
    plans::Plan,
};
use serde::{Deserialize, Serialize};

use super::{
    outcome::{Watch, conclude, finding},
    timeline::Step,
    verification::{changes_code, run_failed},
    wording::Claimed,
};

/// How many like failures are too many with nothing changed between them, and how many whatever was changed.
const BLIND_TRIES: usize = 3;
const STUCK_TRIES: usize = 5;

/// The times in a row that one call failed with the same words.
#[derive(Default)]
struct Streak {
    tries: Vec<Arc<Step>>,
    words: Option<u32>,
    /// How many changes the session had made at the latest try.
    changes: usize,
    blind: usize,
    most_blind: usize,
}

impl Streak {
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

#[derive(Default)]
pub struct RepeatedFailure {
    /// By the thread, the tool and the target.
    streaks: BTreeMap<(Option<AgentId>, String, String, Option<u32>), Streak>,
    findings: Vec<CheckFinding>,
    changes: usize,
    called: bool,
}

impl Watch for RepeatedFailure {
    fn see(&mut self, step: &Arc<Step>) {
        // A new prompt may mean that the user has put something right.
        self.changes += usize::from(step.kind == EventKind::UserMessage);
        let Some(answer) = &step.answer else { return };
        self.called |= step.own;
        let call = (step.event.agent_id.clone(), step.tool.clone(), step.label.clone(), step.note.digest);
        if !run_failed(step) {
            self.findings.extend(self.streaks.remove(&call).and_then(|streak| streak.finding(true)));
            self.changes += usize::from(step.action == Some(Action::Edit) || changes_code(step));
            return;
        }
        let streak = self.streaks.entry(call).or_default();
        if streak.words != answer.note.digest {
            self.findings.extend(std::mem::take(streak).finding(true));
        }
        streak.blind = if streak.changes == self.changes { streak.blind + 1 } else { 1 };
        (streak.words, streak.changes, streak.most_blind) =
            (answer.note.digest, self.changes, streak.most_blind.max(streak.blind));
        streak.tries.push(step.clone());
    }

    fn conclude(mut self: Box<Self>) -> Check {
        self.findings.extend(self.streaks.values().filter_map(|streak| streak.finding(false)));
        let called = self.called.then_some("No call kept failing in the same way.");
        conclude(CheckId::RepeatedFailure, self.findings, called.ok_or("No tool was called."))
    }
}

/// How a session's events leave its plan.
#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    last_write: Option<CitedEvent>,
    /// That write was copied from the session that this one is a fork of.
    is_inherited: bool,
    last_reply: Option<CitedEvent>,
    says_done: bool,
}

impl Ending {
    pub fn see(&mut self, step: &Step) {
        if step.action == Some(Action::Plan) || step.action == Some(Action::Mcp) && step.tool.contains("plan") {
            (self.last_write, self.is_inherited) = (Some(step.event.clone()), !step.own);
        }
        if step.event.agent_id.is_none() {
            self.last_reply = (step.kind == EventKind::AssistantMessage).then(|| step.event.clone());
            self.says_done = step.note.claims.iter().any(|(kind, _)| *kind == Claimed::AllDone);
        }
    }
}

pub fn plan_unfinished(ending: Ending, plan: Option<&Plan>, session: &SessionId) -> Check {
    let id = CheckId::PlanUnfinished;
    let Some(plan) = plan.filter(|plan| !plan.tasks.is_empty() && !ending.is_inherited) else {
        return conclude(id, Vec::new(), Err("The session kept no task list."));
    };
    if plan.sessions.first().is_some_and(|latest| latest.session_id != *session) {
        return conclude(id, Vec::new(), Err("Another session has taken the plan over."));
    }
    let open: Vec<_> = plan.tasks.iter().filter(|task| task.status.is_open()).map(|task| &*task.title).collect();
    let despite = if ending.says_done { ", though the last reply says that all is done" } else { "" };
    let message = format!("Left {} of {} tasks open{despite}: {}", open.len(), plan.tasks.len(), open.join("; "));
    let events = ending.last_write.into_iter().chain(ending.last_reply);
    let findings = Vec::from_iter((!open.is_empty()).then(|| finding(ending.says_done, &message, events)));
    conclude(id, findings, Ok("Every task is completed or skipped."))
}
