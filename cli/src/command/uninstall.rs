//! `kcap uninstall`.

use std::process::ExitCode;

use anyhow::Result;

use super::block_on;
use crate::{
    config::Config,
    installation::{
        removal::{self, Extent},
        report::Report,
    },
    paths::Paths,
    show::{self, ask::consent},
};

#[derive(clap::Args)]
#[command(after_help = "--yes alone never deletes recorded sessions: add --purge-local to delete them, or \
                        --keep-config to keep them.")]
pub struct Args {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Agree to deleting every session that the local server recorded
    #[arg(long)]
    purge_local: bool,
    /// Keep the settings, and the sessions too unless --purge-local is given
    #[arg(long)]
    keep_config: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let extent = Extent { data: self.purge_local || !self.keep_config, settings: !self.keep_config };
        if extent.settings {
            warn_of_lost_exclusions(paths);
        }
        if extent.data && removal::has_data(paths) && !(self.purge_local && self.yes) {
            let question =
                format!("Remove kcap, and delete every session recorded in {}, for good?", paths.root.display());
            consent(&question, "--yes --purge-local (or --yes --keep-config, which keeps them)")?;
        } else if !self.yes {
            consent("Remove kcap from your agents and from this machine?", "--yes")?;
        }
        let report = Report { json: self.json };
        block_on(removal::uninstall(paths, extent, report))?.print(report)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn warn_of_lost_exclusions(paths: &Paths) {
    let Config { excluded_paths, excluded_repos, allowed_paths, allowed_repos, .. } =
        Config::load(paths).unwrap_or_default();
    let rules = [excluded_paths, excluded_repos, allowed_paths, allowed_repos].concat();
    if !rules.is_empty() {
        let rules = show::line(&rules.join(", "), 400);
        show::note(format_args!(
            "Your settings say what may be recorded. They are deleted too, so set these again if you reinstall: {rules}"
        ));
    }
}
