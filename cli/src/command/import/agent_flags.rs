//! A `--claude`, `--codex` and so on for each agent in the registry.

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

/// The ids of the agents that were named.
pub struct AgentFlags(pub Vec<&'static str>);

impl FromArgMatches for AgentFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(kcap_harness::ALL.iter().map(|harness| harness.id()).filter(|id| matches.get_flag(id)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for AgentFlags {
    fn augment_args(command: Command) -> Command {
        command.args(kcap_harness::ALL.iter().map(|harness| {
            Arg::new(harness.id())
                .long(harness.id())
                .aliases(harness.alias())
                .action(ArgAction::SetTrue)
                .help(harness.name())
                .help_heading("Agents")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// The `--skip-AGENT-PART` flags that were given, as each agent's id and the part. They are too many to list in the help.
#[derive(Debug, Clone, Default)]
pub struct SkipFlags(Vec<(&'static str, &'static str)>);

impl SkipFlags {
    /// kcap edits no file of instructions, so it always skips those.
    const PARTS: [&str; 4] = ["hooks", "mcp", "skills", "instructions"];

    pub fn skips(&self, agent: &str, part: &str) -> bool {
        self.0.contains(&(agent, part))
    }

    fn offered() -> impl Iterator<Item = (&'static dyn kcap_harness::Harness, &'static str)> {
        kcap_harness::ALL.iter().flat_map(|&harness| Self::PARTS.map(|part| (harness, part)))
    }
}

fn skip_flag(agent: &str, part: &str) -> String {
    format!("skip-{agent}-{part}")
}

impl FromArgMatches for SkipFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let offered = Self::offered().map(|(harness, part)| (harness.id(), part));
        Ok(Self(offered.filter(|(agent, part)| matches.get_flag(&skip_flag(agent, part))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for SkipFlags {
    fn augment_args(command: Command) -> Command {
        // Clap wants names that last, unless it is built to own every name. These are made once in a process.
        let lasting = |agent, part| -> &'static str { skip_flag(agent, part).leak() };
        command.args(Self::offered().map(|(harness, part)| {
            let (flag, alias) = (lasting(harness.id(), part), harness.alias().map(|alias| lasting(alias, part)));
            Arg::new(flag).long(flag).aliases(alias).action(ArgAction::SetTrue).hide(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
