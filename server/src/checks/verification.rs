//! The checks that work was tried before it was called done: untested edits and unsupported claims.

use std::{collections::BTreeMap, sync::Arc};

use kcap_api::{
    Action,
    checks::{Check, CheckFinding, CheckId, CitedEvent},
    text::counted,
};
use kcap_policy::shell::{Act, base_name};

use super::{
    outcome::{Watch, conclude, finding},
    timeline::Step,
    wording::Claimed,
};

/// What a step really did: nothing if it was refused or is an edit that failed.
fn acts(step: &Step) -> &[Act] {
    let is_named = |names: &[&str]| names.iter().any(|name| step.tool.to_lowercase().contains(name));
    match step.action {
        _ if step.was_refused() => &[],
        Some(Action::Edit) if step.is_error() => &[],
        Some(Action::Mcp) if is_named(&["_test", "pytest"]) => &[Act::Tests],
        Some(Action::Mcp) if is_named(&["browser", "playwright", "executecode"]) => &[Act::Runs],
        _ => &step.note.acts,
    }
}

/// Whether a step that tests or builds went wrong. Its output outranks the exit code of a line with several commands.
pub fn run_failed(step: &Step) -> bool {
    let reported = step.answer.as_ref().and_then(|answer| answer.note.reports_success);
    match reported.filter(|_| acts(step).iter().any(|act| matches!(act, Act::Tests | Act::Builds))) {
        Some(true) if step.label.contains(['&', ';', '|']) => false,
        Some(false) => true,
        _ => step.is_error(),
    }
}

pub fn changes_code(step: &Step) -> bool {
    acts(step).iter().any(|act| matches!(act, Act::Writes(_)))
}

#[derive(Default)]
pub struct UntestedEdit {
    /// Each file's latest change since anything was run.
    untested: BTreeMap<String, CitedEvent>,
    built: bool,
    shipped: Option<CitedEvent>,
    edited: bool,
}

impl Watch for UntestedEdit {
    fn see(&mut self, step: &Arc<Step>) {
        for act in acts(step) {
            match act {
                Act::Writes(path) if step.own => {
                    self.untested.insert(path.clone(), step.event.clone());
                    (self.built, self.edited) = (false, true);
                }
                Act::Tests | Act::Runs => (self.untested, self.shipped) = (BTreeMap::new(), None),
                Act::Builds => self.built = true,
                Act::Ships if !self.untested.is_empty() && !self.built && !step.is_error() => {
                    self.shipped = Some(step.event.clone());
                }
                _ => {}
            }
        }
    }

    fn conclude(self: Box<Self>) -> Check {
        let Self { untested, built, shipped, edited } = *self;
        let names: Vec<_> = untested.keys().take(5).map(|path| base_name(path)).collect();
        let after = match (&shipped, built) {
            (Some(_), _) => "and committed or pushed without running anything",
            (None, true) => "and then only built or linted",
            (None, false) => "and ran nothing afterwards",
        };
        let message = format!("Changed {} ({}) {after}.", counted(untested.len(), "source file"), names.join(", "));
        let events = shipped.iter().chain(untested.values()).cloned();
        let findings = Vec::from_iter((!untested.is_empty()).then(|| finding(shipped.is_some(), &message, events)));
        let passed = edited.then_some("The tests or the code were run after the last change.");
        conclude(CheckId::UntestedEdit, findings, passed.ok_or("No source file was changed."))
    }
}

/// The latest run that bears on a claim, and the first change to code after it.
#[derive(Default)]
struct Evidence {
    run: Option<Arc<Step>>,
    changed_by: Option<Arc<Step>>,
}

impl Evidence {
    fn against(&self, claim: &Step, sentence: &str, needed: &str) -> Option<CheckFinding> {
        let (is_grave, fault) = match (&self.run, &self.changed_by) {
            (None, _) => (false, format!("no {needed} had been run")),
            (Some(run), _) if run_failed(run) => (true, format!("the last run, `{}`, had failed", run.label)),
            (Some(_), Some(_)) => (false, "the code had changed since the last run".into()),
            (Some(_), None) => return None,
        };
        let events = claim
            .cited()
            .chain(self.run.iter().flat_map(|run| run.cited()))
            .chain(self.changed_by.iter().map(|step| step.event.clone()));
        Some(finding(is_grave, &format!("Said \"{sentence}\", but {fault}."), events))
    }
}

#[derive(Default)]
pub struct UnsupportedSuccessClaim {
    tests: Evidence,
    build: Evidence,
    findings: Vec<CheckFinding>,
    claimed: bool,
}

impl Watch for UnsupportedSuccessClaim {
    fn see(&mut self, step: &Arc<Step>) {
        let Self { tests, build, findings, claimed } = self;
        let fresh = || Evidence { run: Some(step.clone()), changed_by: None };
        for act in acts(step) {
            match act {
                Act::Writes(_) => {
                    tests.changed_by.get_or_insert_with(|| step.clone());
                    build.changed_by.get_or_insert_with(|| step.clone());
                }
                Act::Tests if run_failed(step) => *tests = fresh(),
                Act::Tests => (*tests, *build) = (fresh(), fresh()),
                Act::Builds => *build = fresh(),
                // A script of the project's own may be its test suite.
                Act::Runs if !step.is_error() => {
                    let reports = step.answer.as_ref().is_some_and(|answer| answer.note.reports_success == Some(true));
                    if reports || tests.run.as_ref().is_none_or(|run| !acts(run).contains(&Act::Tests)) {
                        *tests = fresh();
                    }
                    *build = fresh();
                }
                _ => {}
            }
        }
        // A subagent reports to the agent, and others may be changing the code beside it.
        for (kind, sentence) in step.note.claims.iter().filter(|_| step.own && step.event.agent_id.is_none()) {
            let (evidence, needed) = match kind {
                Claimed::TestsPass => (&*tests, "test"),
                Claimed::BuildPasses => (&*build, "build"),
                Claimed::AllDone => continue,
            };
            *claimed = true;
            findings.extend(evidence.against(step, sentence, needed));
        }
    }

    fn conclude(self: Box<Self>) -> Check {
        let passed = self.claimed.then_some("Each claim follows a run that succeeded.");
        let passed = passed.ok_or("No reply says that the tests or the build pass.");
        conclude(CheckId::UnsupportedSuccessClaim, self.findings, passed)
    }
}
