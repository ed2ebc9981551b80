//! `kcap local upgrade`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    installation::{
        Installation,
        lifecycle::Turn,
        report::{Code, Event, Report},
        upgrade::{Build, Failure, Idle, Outcome, Upgrade},
    },
    output,
    paths::Paths,
};

const HOW_TO_GET_ONE: &str = "For a newer build, pull kcap's source and run `cargo run --release -- local upgrade` in \
                              it, or pass a binary or a release archive to `kcap local upgrade --from`";

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 upgraded, 1 failed and the old build is in place, 2 failed after the switch \
                        (the next command carries on), 3 nothing to do.")]
pub struct Args {
    /// A kcap binary or a release archive [default: the running build]
    #[arg(long, value_name = "BINARY|ARCHIVE")]
    from: Option<PathBuf>,
    /// Print nothing if there is no installation
    #[arg(long)]
    if_installed: bool,
    /// Print progress as JSON lines
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let report = Report { json: self.json };
        Ok(ExitCode::from(match self.upgrade(paths, report).await {
            Ok((Outcome::Upgraded { version, from_version }, server_url)) => {
                report.done(match version == from_version {
                    true => format!("Upgraded to another build of kcap {version}"),
                    false => format!("Upgraded from kcap {from_version} to {version}"),
                });
                report.event(Event::Upgraded { server_url, version, from_version });
                0
            }
            Ok((Outcome::NothingToDo { reason: Idle::NotInstalled, .. }, _)) if self.if_installed => 3,
            Ok((Outcome::NothingToDo { version, installed_version, reason }, _)) => {
                let installed = installed_version.as_deref().unwrap_or_default();
                report.note(match reason {
                    Idle::Current => format!("This build of kcap {version} is installed already. {HOW_TO_GET_ONE}"),
                    Idle::StackNewer => {
                        format!("The installed build of {installed} is later than this one. {HOW_TO_GET_ONE}")
                    }
                    Idle::NotInstalled => "No local server is installed; `kcap setup` installs this build".to_owned(),
                });
                report.event(Event::NothingToUpgrade { version, installed_version, reason });
                3
            }
            Err(Failure { code, error, switched }) => {
                report.event(Event::UpgradeFailed { code, message: format!("{error:#}"), switched });
                output::error(&error);
                1 + u8::from(switched)
            }
        }))
    }

    /// Also returns the server's address.
    async fn upgrade(&self, paths: &Paths, report: Report) -> Result<(Outcome, String), Failure> {
        let found = Installation::find(paths).map_err(|error| Code::SetupFailed.before_switch(error))?;
        let Some(installation) = found.filter(|found| found.committed && !found.uninstalled && paths.binary().exists())
        else {
            let (version, reason) = (Build::running().version, Idle::NotInstalled);
            return Ok((Outcome::NothingToDo { version, installed_version: None, reason }, String::new()));
        };
        let turn = Turn::wait_for(paths).await.map_err(|error| Code::LifecycleBusy.before_switch(error))?;
        // Whoever had the turn may have changed it.
        let installation = Installation::load(paths).unwrap_or(installation);
        let upgrade = Upgrade::new(&turn, &installation, report);
        upgrade.recover().await.map_err(|error| Failure { code: Code::CommitFailed, error, switched: true })?;
        Ok((upgrade.to(self.from.as_deref()).await?, installation.url()))
    }
}
