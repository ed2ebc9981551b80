//! `kcap doctor`: checks everything that recording needs, and names the fix for each finding. It changes nothing.

mod agents;
mod machine;

use std::{fmt::Display, process::ExitCode};

use anyhow::Result;
use console::style;
use kcap_api::text::counted;
use serde::Serialize;

use crate::{installation::Installation, output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if anything keeps sessions from being recorded. A warning alone does not.")]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    level: Level,
    finding: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, subject: &str, finding: impl Display) {
        self.0.push(Finding { subject: subject.into(), level: Level::Ok, finding: finding.to_string(), fix: None });
    }

    fn add(&mut self, level: Level, subject: &str, finding: impl Display, fix: impl Display) {
        self.0.push(Finding {
            subject: subject.into(),
            level,
            finding: finding.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|finding| finding.level == level).count()
    }

    fn render(&self) -> String {
        let width = self.0.iter().map(|finding| finding.subject.chars().count()).max().unwrap_or(0);
        let mut text = String::new();
        for Finding { subject, level, finding, fix } in &self.0 {
            let mark = match level {
                Level::Ok => style("ok     ").green(),
                Level::Warning => style("warning").yellow(),
                Level::Problem => style("problem").red(),
            };
            text += &format!("{mark}  {:width$}  {}\n", show::cell(subject), show::cell(finding));
            text.extend(fix.iter().map(|fix| format!("{:indent$}fix: {}\n", "", show::cell(fix), indent = width + 11)));
        }
        let [problems, warnings] = [Level::Problem, Level::Warning].map(|level| self.count(level));
        text + &show::hint(format_args!("{}, {}", counted(problems, "problem"), counted(warnings, "warning")))
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let mut findings = Findings::default();
        let server = super::block_on(async { Ok(machine::check(paths, &mut findings).await) })?;
        // Before setup, setup is the only advice that can be followed.
        if Installation::find_either(paths).is_ok_and(|found| found.is_some()) || paths.binary().exists() {
            agents::check(paths, server.as_ref(), &mut findings);
        }
        let is_healthy = findings.count(Level::Problem) == 0;
        if self.json {
            output::json(&serde_json::json!({"healthy": is_healthy, "findings": findings.0}))?;
        } else {
            show::print(&findings.render())?;
        }
        Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
