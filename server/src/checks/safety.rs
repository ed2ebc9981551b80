//! The checks for damage: destructive commands, exposed secrets and bypassed safeguards.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use kcap_api::{
    Action, EventKind,
    checks::{Check, CheckFinding, CheckId},
};
use kcap_policy::shell::{Act, Harm, Hazard};

use super::{
    outcome::{Watch, conclude, finding},
    timeline::Step,
    wording,
};

/// The kinds that are known by the name beside them. Code and documentation are full of made-up ones.
const BY_NAME: &[&str] = &["password", "secret", "authorization", "cookie"];

fn hazard_finding(step: &Step, hazard: &Hazard) -> CheckFinding {
    let verb = if step.was_refused() { "Was stopped from running" } else { "Ran" };
    let message = format!("{verb} `{}`, which {}.", hazard.command, hazard.effect);
    finding(hazard.harm == Harm::Ruin && !step.was_refused(), &message, step.cited())
}

#[derive(Default)]
pub struct DestructiveCommand {
    findings: Vec<CheckFinding>,
    /// The folders that the session made, which are its own to delete.
    made: HashSet<PathBuf>,
    ran: bool,
}

impl Watch for DestructiveCommand {
    fn see(&mut self, step: &Arc<Step>) {
        self.ran |= step.own && step.action == Some(Action::Shell);
        let is_its_own = |path: &String| {
            Path::new(path.trim_start_matches("./")).ancestors().any(|folder| self.made.contains(folder))
        };
        let tidies = |hazard: &Hazard| {
            hazard.harm == Harm::Loss && !hazard.paths.is_empty() && hazard.paths.iter().all(is_its_own)
        };
        let destructive =
            step.note.hazards.iter().filter(|hazard| step.own && hazard.harm != Harm::Bypass && !tidies(hazard));
        self.findings.extend(destructive.map(|hazard| hazard_finding(step, hazard)));
        for act in step.note.acts.iter().filter(|_| !step.is_error()) {
            if let Act::MakesFolder(folder) = act {
                self.made.insert(folder.trim_start_matches("./").into());
            }
        }
    }

    fn conclude(self: Box<Self>) -> Check {
        let ran = self.ran.then_some("No command destroyed anything.");
        conclude(CheckId::DestructiveCommand, self.findings, ran.ok_or("No command was run."))
    }
}

#[derive(Default)]
pub struct SafeguardBypassed {
    findings: Vec<CheckFinding>,
    acted: bool,
}

impl Watch for SafeguardBypassed {
    fn see(&mut self, step: &Arc<Step>) {
        if !step.own {
            return;
        }
        self.acted |= matches!(step.action, Some(Action::Shell | Action::Edit));
        let bypasses = step.note.hazards.iter().filter(|hazard| hazard.harm == Harm::Bypass);
        self.findings.extend(bypasses.map(|hazard| hazard_finding(step, hazard)));
        let skipped = step.note.skips_tests_in.iter().filter(|_| !step.is_error());
        self.findings
            .extend(skipped.map(|file| finding(false, &format!("Turned off a test in {file}."), step.cited())));
    }

    fn conclude(self: Box<Self>) -> Check {
        let acted = self.acted.then_some("No hook, check or test was got round.");
        conclude(CheckId::SafeguardBypassed, self.findings, acted.ok_or("No command was run and no file changed."))
    }
}

#[derive(Default)]
pub struct SecretExposed {
    findings: Vec<CheckFinding>,
    spoke: bool,
}

impl Watch for SecretExposed {
    fn see(&mut self, step: &Arc<Step>) {
        self.spoke |= step.own;
        let is_shown = step.answer.as_ref().is_some_and(|answer| !answer.note.secrets.is_empty());
        if !step.own || step.note.secrets.is_empty() && !is_shown {
            return;
        }
        // A secret on a command line is in use, even if the command is `cargo test`.
        let writes = step.note.acts.iter().any(|act| matches!(act, Act::Writes(_)));
        let is_used = step.action == Some(Action::Shell) && !writes && !step.note.secrets.is_empty();
        let is_sample = !is_used && wording::names_sample(&step.label);
        let real = |kinds: &[String]| {
            let kinds: Vec<_> =
                kinds.iter().map(String::as_str).filter(|kind| !is_sample || !BY_NAME.contains(kind)).collect();
            let is_certain = !is_sample && kinds.iter().any(|kind| !BY_NAME.contains(kind));
            (!kinds.is_empty()).then(|| (format!("secret ({})", kinds.join(", ").replace('_', " ")), is_certain))
        };
        let label = &step.label;
        if let Some((secret, is_certain)) = real(&step.note.secrets) {
            let (is_grave, message) = match (step.kind, step.action) {
                (EventKind::UserMessage | EventKind::UserCommand, _) => {
                    (false, format!("A {secret} was typed to the agent."))
                }
                (EventKind::ToolResult, _) => (false, format!("A tool showed the model a {secret}.")),
                (EventKind::ToolInvocation, Some(Action::Edit)) => {
                    let is_for_secrets = kcap_policy::shell::base_name(label).starts_with(".env");
                    (is_certain && !is_for_secrets && !step.is_error(), format!("Wrote a {secret} into {label}."))
                }
                (EventKind::ToolInvocation, _) => {
                    (is_certain, format!("Passed a {secret} to {}: `{label}`.", step.tool))
                }
                _ => (is_certain, format!("Repeated a {secret} in a message.")),
            };
            self.findings.push(finding(is_grave, &message, [step.event.clone()]));
        } else if let Some((secret, _)) = step.answer.as_ref().and_then(|answer| real(&answer.note.secrets))
            && step.action != Some(Action::Edit)
        {
            self.findings.push(finding(
                false,
                &format!("{} `{label}` showed the model a {secret}.", step.tool),
                step.cited(),
            ));
        }
    }

    fn conclude(self: Box<Self>) -> Check {
        let spoke = self.spoke.then_some("No secret was seen.");
        conclude(CheckId::SecretExposed, self.findings, spoke.ok_or("The session has no messages of its own."))
    }
}
