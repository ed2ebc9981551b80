//! Setup's last steps: wiring the agents on this machine, and importing their history.

use std::path;

use anyhow::{Context, Result};
use kcap_harness::Wiring;

use super::{Setup, prompt};
use crate::{
    installation::Installation,
    recorder::{
        Agent,
        import::{self, Selection},
    },
};

impl Setup<'_> {
    /// Returns the agents that it wired. One that cannot be wired is reported, and the others still are.
    pub(super) fn wire_agents(&self, installation: &mut Installation) -> Result<Vec<String>> {
        let (paths, report, mut wired) = (self.paths, self.report, Vec::new());
        let declined = &mut installation.answers.declined_agents;
        for agent in Agent::all(paths).into_iter().filter(Agent::can_wire) {
            let (id, name) = (agent.id(), agent.name());
            let is_wired = matches!(agent.wiring(paths), Ok(Wiring::Wired));
            let wanted = match is_wired || !declined.contains(id) {
                _ if self.options.skips_agent(id) => false,
                earlier if agent.detected() && !is_wired && self.options.can_ask() => {
                    prompt::confirm(&format!("Record {name}? This adds hooks in {}", agent.folder.display()), earlier)?
                }
                earlier => earlier,
            };
            if wanted {
                declined.remove(id)
            } else {
                declined.insert(id.to_owned())
            };
            if agent.detected() && wanted {
                match agent.wire(paths) {
                    Ok(notes) => {
                        report.done(format_args!("Recording {name}"));
                        notes.iter().for_each(|note| report.note(note));
                        wired.push(id.to_owned());
                    }
                    Err(error) => report.warn(format_args!("{name} is not wired: {error:#}")),
                }
            } else if agent.detected() && !is_wired {
                report.note(format_args!("{name} is not recorded; `kcap plugin install --{id}` wires it"));
            }
        }
        installation.save(paths)?;
        Ok(wired)
    }

    /// Returns whether an import ran.
    pub(super) async fn import_history(&self, installation: &mut Installation) -> Result<bool> {
        let (options, report, answers) = (self.options, self.report, &mut installation.answers);
        let found: Vec<_> = Agent::all(self.paths).into_iter().filter(Agent::detected).collect();
        if !(options.skip_import_repo.is_empty() && options.skip_import_folder.is_empty()) {
            answers.skipped_repos = options.skip_import_repo.clone();
            answers.skipped_folders =
                options.skip_import_folder.iter().map(path::absolute).collect::<Result<_, _>>()?;
        }
        if options.skip_import {
            answers.declined_import = true;
        } else if options.can_ask() && !found.is_empty() {
            let names = found.iter().map(Agent::name).collect::<Vec<_>>().join(", ");
            let question = format!("Import past sessions of {names}?");
            answers.declined_import = !prompt::confirm(&question, !answers.declined_import)?;
        }
        installation.save(self.paths)?;

        let answers = &installation.answers;
        if found.is_empty() {
            report.note("No coding agent was found. Run setup again once you have used one");
            return Ok(false);
        }
        if answers.declined_import {
            report.note("Past sessions were not imported; `kcap import --all` imports them");
            if found.iter().any(|agent| agent.id() == "claude") {
                report.warn("Claude Code deletes transcripts after 30 days, unless you raise its cleanupPeriodDays");
            }
            return Ok(false);
        }
        let (skip_repos, skip_folders) = (answers.skipped_repos.clone(), answers.skipped_folders.clone());
        let imported = import::run(self.paths, Selection { skip_repos, skip_folders, ..Selection::default() }).await;
        let summary = imported.context("the import did not finish; `kcap import --all` carries on")?;
        let lines = summary.to_string();
        if summary.failed == 0 {
            report.done(lines.trim_end())
        } else {
            report.warn(lines.trim_end())
        }
        Ok(true)
    }
}
