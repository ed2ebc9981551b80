//! Shell analysis and approval rules.

mod files;
mod properties;
mod rules;

use kcap_api::approvals::{Decider, Ruling};
use kcap_policy::{InForce, Policies, Policy, Setting, ToolCall};

/// The user's policy with these rules, for a call made in /code/kiln.
fn policies(rules: &str) -> Policies {
    let policy = Policy::parse(&format!("version: 1\nrules:\n{rules}")).unwrap();
    let file = InForce {
        by: Decider::User,
        file: "approvals.yaml".into(),
        policy,
        trusted: true,
        project: "/code/kiln".into(),
    };
    let setting = Setting::without_links("/code/kiln".into(), "/home/ada".into());
    Policies { files: vec![file], problems: Vec::new(), setting }
}

fn shell(policies: &Policies, line: &str) -> Ruling {
    policies.decide(&ToolCall::Shell(line.into())).outcome
}
