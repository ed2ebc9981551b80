//! Setup's last steps: wiring the agents on this machine, and importing their history.

use std::{collections::BTreeSet, path};

use anyhow::{Context, Result, ensure};
use kcap_api::text::counted;
use kcap_harness::{Wiring, wiring::Parts};

use super::Setup;
use crate::{
    installation::{Answers, Installation},
    output,
    recorder::{
        Agent,
        import::{self, Discovery, Selection},
    },
    show::ask,
};

struct Choice {
    agent: Agent,
    is_wired: bool,
    wanted: bool,
}

impl Setup<'_> {
    /// On a terminal, one checklist offers the agents that are here and not wired yet.
    fn choose_agents(&self, answered: &BTreeSet<String>) -> Result<Vec<Choice>> {
        let is_skipped = |agent: &Agent| self.options.skips_agent(agent.id());
        let by_default = |agent: Agent| {
            let is_wired = agent.wiring(self.paths).is_ok_and(|wiring| !matches!(wiring, Wiring::Unwired));
            // An agent that was answered for and is not wired now was declined, or has been unwired since.
            let wanted = !is_skipped(&agent) && (is_wired || !answered.contains(agent.id()));
            Choice { agent, is_wired, wanted }
        };
        let mut choices: Vec<_> = Agent::all(self.paths).into_iter().map(by_default).collect();
        let is_open = |choice: &&mut Choice| choice.agent.detected() && !choice.is_wired && !is_skipped(&choice.agent);
        let open: Vec<_> = choices.iter_mut().filter(is_open).collect();
        if self.options.can_ask() && !open.is_empty() {
            self.report.note("To record an agent, kcap adds its hooks, MCP server and skills to that agent's settings");
            let items = open.iter().map(|choice| (choice.agent.name().to_owned(), choice.wanted));
            let ticked = ask::tick("Record which agents?", items)?;
            for (position, choice) in open.into_iter().enumerate() {
                choice.wanted = ticked.contains(&position);
            }
        }
        Ok(choices)
    }

    /// Returns the agents that it wired. One that cannot be wired is reported, and the others still are.
    pub(super) fn wire_agents(&self, installation: &mut Installation) -> Result<Vec<String>> {
        let (paths, report, mut wired) = (self.paths, self.report, Vec::new());
        let answers = &mut installation.answers.settled_agents;
        for Choice { agent, is_wired, wanted } in self.choose_agents(answers)? {
            let (id, name) = (agent.id(), agent.name());
            if !wanted {
                answers.insert(id.to_owned());
                let was_named = self.options.skips_agent(id) || self.options.can_ask();
                if was_named && !is_wired && !self.options.skip_harnesses {
                    agent.decline(paths)?;
                }
            }
            if agent.detected() && wanted {
                let keeps = |part| !self.options.skipped.skips(id, part);
                let first = Parts { server: keeps("mcp"), skills: keeps("skills"), ..Parts::USUAL };
                match if is_wired { agent.wire(paths) } else { agent.wire_parts(paths, first) } {
                    Ok(notes) => {
                        report.done(format_args!("Recording {name}"));
                        notes.iter().for_each(|note| report.note(note));
                        answers.insert(id.to_owned());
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
            self.ask_about_import(answers)?;
        }
        installation.save(self.paths)?;

        let answers = &installation.answers;
        if found.is_empty() {
            report.note("No coding agent was found. Run setup again once you have used one");
            return Ok(false);
        }
        let agents = self.agents_not_declined()?;
        if answers.declined_import || agents.is_empty() {
            report.note("Past sessions were not imported; `kcap import --all` imports them");
            if found.iter().any(|agent| agent.id() == "claude") {
                report.warn("Claude Code deletes transcripts after 30 days, unless you raise its cleanupPeriodDays");
            }
            return Ok(false);
        }
        let (skip_repos, skip_folders) = (answers.skipped_repos.clone(), answers.skipped_folders.clone());
        let selection = Selection { agents, skip_repos, skip_folders, ..Selection::default() };
        let imported = import::run(self.paths, selection).await;
        let summary = imported.context("the import did not finish; `kcap import --all` carries on")?;
        ensure!(summary.stopped_by.is_none(), "{summary}\n`kcap import --all` carries on");
        let news = format!("Past sessions: {summary}");
        if summary.failed == 0 {
            report.done(news)
        } else {
            report.warn(news)
        }
        Ok(true)
    }

    /// One that was unwired in one folder may still be recorded in another.
    fn agents_not_declined(&self) -> Result<Vec<&'static str>> {
        let recorded: Vec<_> = Agent::recorded(self.paths)?.iter().map(Agent::id).collect();
        let is_wanted = |agent: &&Agent| !agent.is_declined(self.paths) || recorded.contains(&agent.id());
        Ok(Agent::all(self.paths).iter().filter(is_wanted).map(Agent::id).collect())
    }

    fn ask_about_import(&self, answers: &mut Answers) -> Result<()> {
        let selection = Selection { agents: self.agents_not_declined()?, ..Selection::default() };
        let Discovery { total, repositories, .. } = import::discover(self.paths, &selection)?;
        if total.sessions == 0 {
            return Ok(());
        }
        let question = format!("Import {}?", counted(total.sessions, "past session"));
        let choices = ["Yes", "Choose the repositories", "Not now"].map(str::to_owned);
        let earlier = if answers.declined_import { 2 } else { usize::from(!answers.skipped_repos.is_empty()) };
        let choice = ask::choose(&question, &choices, earlier)?;
        answers.declined_import = choice == 2;
        if choice == 0 && self.options.skip_import_repo.is_empty() {
            answers.skipped_repos.clear();
        } else if choice == 1 && !repositories.is_empty() {
            let items = repositories.iter().map(|found| {
                let label = format!("{} ({})", output::safe(&found.repo), counted(found.counts.sessions, "session"));
                (label, !answers.skipped_repos.iter().any(|skipped| skipped.eq_ignore_ascii_case(&found.repo)))
            });
            let ticked = ask::tick("Import which repositories?", items)?;
            let unticked = repositories.into_iter().enumerate().filter(|(position, _)| !ticked.contains(position));
            answers.skipped_repos = unticked.map(|(_, found)| found.repo).collect();
        }
        Ok(())
    }
}
