//! What a check is, and the way from its findings to its verdict.

use std::sync::Arc;

use kcap_api::{
    checks::{Check, CheckFinding, CheckId, CheckVerdict, CitedEvent},
    text::one_line,
};

use super::timeline::Step;

const MOST_FINDINGS: usize = 50;
const MOST_CITED: usize = 20;

/// A check that sees a session's steps one at a time, and keeps only what it needs of them.
pub trait Watch: Send {
    fn see(&mut self, step: &Arc<Step>);
    fn conclude(self: Box<Self>) -> Check;
}

pub fn finding(is_grave: bool, message: &str, events: impl IntoIterator<Item = CitedEvent>) -> CheckFinding {
    CheckFinding {
        verdict: if is_grave { CheckVerdict::Fail } else { CheckVerdict::Warn },
        message: one_line(message, 300),
        events: events.into_iter().take(MOST_CITED).collect(),
    }
}

/// `otherwise` is what to say without findings: `Ok` for a pass, `Err` where there was nothing to check.
pub fn conclude(id: CheckId, mut findings: Vec<CheckFinding>, otherwise: Result<&str, &str>) -> Check {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
    let finding_count = findings.len();
    findings.truncate(MOST_FINDINGS);
    let (verdict, summary) = match (&findings[..], otherwise) {
        ([only], _) => (only.verdict, only.message.clone()),
        ([first, ..], _) => (first.verdict, format!("{} (and {} more)", first.message, finding_count - 1)),
        ([], Ok(passed)) => (CheckVerdict::Pass, passed.into()),
        ([], Err(absent)) => (CheckVerdict::NotApplicable, absent.into()),
    };
    Check { id, verdict, summary, findings, finding_count }
}
