//! `kcap policy show` and `kcap policy trust`.

use std::{fmt::Write, process::ExitCode};

use anyhow::{Context, Result};
use console::style;
use kcap_api::approvals::Decider;
use kcap_policy::{Policies, Policy};
use serde_json::json;

use crate::{
    output::{self, safe},
    paths::Paths,
    show,
};

fn rules(policy: &Policy) -> String {
    let mut text = String::new();
    for (rule, place) in policy.rules.iter().zip(1..) {
        let reason = rule.reason.as_ref().map_or_else(String::new, |reason| format!("  # {}", safe(reason)));
        let matches = safe(&rule.to_string()).replace('\n', "\\n");
        let _ = writeln!(text, "{place:>4}  {:<5}  {matches}{}", super::coloured(rule.outcome), style(reason).dim());
    }
    if let Some(prompt) = &policy.judge {
        let _ = writeln!(text, "      judge  {}", show::cell(prompt));
    }
    text
}

pub fn show(paths: &Paths, policies: &Policies, as_json: bool) -> Result<ExitCode> {
    let code = if policies.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    if as_json {
        let files = policies.files.iter().map(|file| {
            let rules = file.policy.rules.iter().map(|rule| json!({ "outcome": rule.outcome, "matches": rule.to_string(), "reason": rule.reason }));
            json!({ "by": file.by, "file": file.file, "trusted": file.trusted, "rules": Vec::from_iter(rules), "judge": file.policy.judge })
        });
        output::json(&json!({ "files": Vec::from_iter(files), "problems": policies.problems }))?;
        return Ok(code);
    }
    let mut text = String::new();
    for file in &policies.files {
        write!(text, "{}\n{}", style(show::cell(&file.file.to_string_lossy())).bold(), rules(&file.policy))?;
        if !file.trusted && file.policy.needs_trust() {
            text +=
                &show::hint("      Not trusted: only its deny and ask rules count until you run `kcap policy trust`.");
        }
    }
    for problem in &policies.problems {
        writeln!(text, "{} {}", style("invalid:").red().bold(), safe(&problem.to_string()))?;
    }
    if text.is_empty() {
        let own = kcap_policy::user_file(&paths.config_dir);
        writeln!(
            text,
            "No policy governs this folder. Write {} or .kcap/approvals.yaml; see `kcap policy --help`.",
            own.display()
        )?;
    }
    show::print(&text)?;
    Ok(code)
}

#[derive(clap::Args)]
pub struct Trust {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn run(self, paths: &Paths, policies: &Policies, as_json: bool) -> Result<()> {
        let files = policies.files.iter().map(|file| (file.by, &file.file));
        let found = files.chain(policies.problems.iter().map(|problem| (problem.by, &problem.file)));
        let nearest =
            found.filter(|(by, _)| *by == Decider::Repo).map(|(_, file)| file).max_by_key(|file| file.iter().count());
        let file = nearest.context("there is no .kcap/approvals.yaml in this folder or above it")?;
        let name = show::cell(&file.to_string_lossy());
        if self.revoke {
            kcap_policy::distrust(&paths.config_dir, file).context("cannot take the trust back")?;
        } else {
            // What is trusted is the text that is shown, even if the file changes while the question is open.
            let (yaml, policy) = super::read(file)?;
            eprint!("{name}\n{}", rules(&policy));
            if !self.yes {
                show::ask::consent("Let these rules approve an agent's tool calls?", "--yes")?;
            }
            kcap_policy::trust(&paths.config_dir, file, &yaml).context("cannot store the trust")?;
        }
        match (as_json, self.revoke) {
            (true, _) => output::json(&json!({ "file": file, "trusted": !self.revoke })),
            (_, true) => show::print(&format!("{name} is not trusted: only its deny and ask rules count.\n")),
            (_, false) => show::print(&format!("{name} is trusted until it changes.\n")),
        }
    }
}
