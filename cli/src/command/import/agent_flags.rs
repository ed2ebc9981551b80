//! A `--claude`, `--codex` and so on for each agent in the registry.

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

/// The ids of the agents that were named. With `WIRED`, only agents that can be wired have a flag.
pub struct AgentFlags<const WIRED: bool>(pub Vec<&'static str>);

impl<const WIRED: bool> AgentFlags<WIRED> {
    fn offered() -> impl Iterator<Item = &'static dyn kcap_harness::Harness> {
        kcap_harness::ALL.iter().copied().filter(|harness| !WIRED || harness.wire().is_some())
    }
}

impl<const WIRED: bool> FromArgMatches for AgentFlags<WIRED> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Self::offered().map(|harness| harness.id()).filter(|id| matches.get_flag(id)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl<const WIRED: bool> clap::Args for AgentFlags<WIRED> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::offered().map(|harness| {
            Arg::new(harness.id())
                .long(harness.id())
                .action(ArgAction::SetTrue)
                .help(harness.name())
                .help_heading("Agents")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
