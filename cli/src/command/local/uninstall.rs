//! `kcap local uninstall`.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{
    installation::{
        removal::{self, Extent},
        report::Report,
    },
    paths::Paths,
    show::ask::consent,
};

#[derive(clap::Args)]
#[command(after_help = "Agents are unwired, since their hooks would name a program that is gone. Without --purge, \
                        `kcap setup --local` brings the same installation back.")]
pub struct Args {
    /// Also delete every recorded session, and the logs
    #[arg(long)]
    purge: bool,
    /// Do not ask before a purge
    #[arg(long, short)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        ensure!(paths.root.exists(), "no local server is installed in {}", paths.root.display());
        if self.purge && !self.yes {
            consent(&format!("Delete every session recorded in {}, for good?", paths.root.display()), "--yes")?;
        }
        let report = Report { json: self.json };
        removal::uninstall(paths, Extent { data: self.purge, settings: false }, report).await?.print(report)?;
        Ok(ExitCode::SUCCESS)
    }
}
