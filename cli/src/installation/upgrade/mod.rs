//! Moving the installation to a later build, or leaving it as it was.
//!
//! The server is stopped, a snapshot is taken, and the new build is selected and started. It migrates, and only then
//! [confirms](Journal::confirm) the upgrade and answers requests. Until that moment, putting the snapshot back loses
//! nothing that was acknowledged.

mod build;
mod journal;

use std::{
    cmp::Ordering,
    env,
    fs::File,
    ops::ControlFlow::{self, Break, Continue},
    path::Path,
};

use anyhow::{Context, Error, Result, anyhow};
use kcap_server::custody::backup::Migrate;
use serde::Serialize;

use self::journal::Plan;
pub use self::{
    build::Build,
    journal::{Journal, Stage},
};
use super::{
    Installation, binary,
    database::Database,
    lifecycle::{RunFiles, Turn},
    report::{Code, Event, Report},
};

pub enum Outcome {
    Upgraded { version: String, from_version: String },
    NothingToDo { version: String, installed_version: Option<String>, reason: Idle },
}

/// Why there is nothing to do.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Idle {
    Current,
    StackNewer,
    NotInstalled,
}

pub struct Failure {
    pub code: Code,
    pub error: Error,
    /// The old build is not back at work, and the next command carries on from here.
    pub switched: bool,
}

impl Code {
    pub fn before_switch(self, error: Error) -> Failure {
        Failure { code: self, error, switched: false }
    }

    fn after_switch(self, error: Error) -> Failure {
        Failure { code: self, error, switched: true }
    }
}

pub struct Upgrade<'a> {
    turn: &'a Turn<'a>,
    installation: &'a Installation,
    journal: Journal,
    report: Report,
}

impl<'a> Upgrade<'a> {
    pub fn new(turn: &'a Turn<'a>, installation: &'a Installation, report: Report) -> Self {
        Self { turn, installation, journal: Journal::of(turn.paths), report }
    }

    /// To the build in `source`, or else to the running one.
    pub async fn to(&self, source: Option<&Path>) -> Result<Outcome, Failure> {
        let planned = self.plan(source);
        if !matches!(planned, Ok(Continue(_))) {
            // Leftovers are also cleared before the next upgrade.
            let _ = self.journal.clear();
        }
        let plan = match planned.map_err(|error| Code::VerificationFailed.before_switch(error))? {
            Continue(plan) => plan,
            Break(nothing_to_do) => return Ok(nothing_to_do),
        };
        if let Err(error) = self.switch(&plan).await
            && self.journal.stage() != Some(Stage::Switched)
        {
            self.conclude_anyway(&plan).await;
            return Err(Code::SnapshotFailed.before_switch(error.context("nothing was changed")));
        }
        self.report.event(Event::Switched { version: plan.version.clone() });
        self.start_or_roll_back(&plan).await?;
        Ok(Outcome::Upgraded { version: plan.version, from_version: plan.from_version })
    }

    /// Stages the build, and says what moving to it would be, or why there is nothing to do.
    fn plan(&self, source: Option<&Path>) -> Result<ControlFlow<Outcome, Plan>> {
        let (paths, next) = (self.turn.paths, &self.journal.next);
        let idle = |build: Build, installed: &Build, reason| {
            Ok(Break(Outcome::NothingToDo {
                version: build.version,
                installed_version: Some(installed.version.clone()),
                reason,
            }))
        };
        if source.is_none() && binary::is_current(paths) {
            return idle(Build::running(), &Build::running(), Idle::Current);
        }
        let installed =
            Build::of(&paths.binary()).context("the installed kcap does not run; run `kcap setup --local`")?;
        let file = source.map_or_else(env::current_exe, |source| Ok(source.to_owned()))?;
        self.journal.clear()?;
        let unpacked = build::stage(&file, next).with_context(|| format!("cannot read {}", file.display()))?;
        let build = Build::of(next).with_context(|| format!("{} is not a kcap that runs here", file.display()))?;
        let built = |file: &Path| file.metadata().and_then(|file| file.modified());
        match build.compared_to(&installed) {
            None => anyhow::bail!("the migrations of {} do not follow on from the installed build's", file.display()),
            Some(Ordering::Less) => return idle(build, &installed, Idle::StackNewer),
            Some(Ordering::Equal) if build::is_same_file(next, &paths.binary())? => {
                return idle(build, &installed, Idle::Current);
            }
            // Either could run the data. One that the user names is taken; one that is merely run must be the later.
            Some(Ordering::Equal) if source.is_none() && built(next)? < built(&paths.binary())? => {
                return idle(build, &installed, Idle::StackNewer);
            }
            Some(_) => {}
        }
        let (version, from_version) = (build.version, installed.version);
        self.report.event(Event::UpgradePlanned { version: version.clone(), from_version: from_version.clone() });
        if unpacked {
            self.report.event(Event::Unpacked { path: next.clone() });
        }
        if self.report.json {
            self.report.event(Event::BuildVerified { sha256: build::sha256(next)? });
        }
        Ok(Continue(Plan { version, from_version, was_stopped: RunFiles::of(paths).stopped.exists() }))
    }

    async fn switch(&self, plan: &Plan) -> Result<()> {
        self.journal.begin(plan)?;
        self.report.event(Event::Stopping);
        let mut database = Database::alone(self.turn, self.installation).await?;
        self.report.event(Event::Stopped);
        let switched = async {
            database.back_up(&self.journal.snapshot).await?;
            self.report.event(Event::SnapshotTaken);
            // Before the database is let go, so that the old server cannot record past the snapshot.
            self.journal.switch()
        };
        switched.await.and(database.close().await)
    }

    async fn start_or_roll_back(&self, plan: &Plan) -> Result<(), Failure> {
        let unit = self.installation.service.as_ref().map(|service| service.name.clone());
        self.report.event(Event::Starting { unit });
        let Err(error) = self.turn.start(self.installation).await else {
            self.report.event(Event::Ready { server_url: self.installation.url() });
            return self.conclude(plan).await.map_err(|error| Code::CommitFailed.after_switch(error));
        };
        match self.roll_back().await {
            Ok(true) => {
                self.conclude_anyway(plan).await;
                let error = anyhow!(
                    "kcap {} did not come up, so {} is back, with its data: {error:#}",
                    plan.version,
                    plan.from_version
                );
                Err(Code::StartFailed.before_switch(error))
            }
            Ok(false) => Err(Code::StartFailed.after_switch(error)),
            Err(cause) => {
                let error =
                    anyhow!("{error:#}\nThe rollback failed too, and `kcap local start` tries again: {cause:#}");
                Err(Code::CommitFailed.after_switch(error))
            }
        }
    }

    /// Returns false if the new server had confirmed the upgrade.
    async fn roll_back(&self) -> Result<bool> {
        let mut database = Database::alone(self.turn, self.installation).await?;
        // Only now, with no server, can the stage be trusted to stay.
        let rolled_back = async {
            match self.journal.stage() {
                Some(Stage::Switched) => self.journal.switch_back()?,
                Some(Stage::RollingBack) => {}
                _ => return Ok(false),
            }
            self.report.event(Event::RollingBack);
            database.restore(File::open(&self.journal.snapshot)?, Migrate::No).await?;
            self.journal.clear()?;
            self.report.event(Event::RolledBack);
            anyhow::Ok(true)
        };
        let rolled_back = rolled_back.await;
        database.close().await.and(rolled_back)
    }

    /// Leaves the server running, or stopped if the user had stopped it.
    async fn conclude(&self, plan: &Plan) -> Result<()> {
        if plan.was_stopped {
            self.turn.stop().await?;
        }
        self.journal.clear()?;
        if plan.was_stopped { Ok(()) } else { self.turn.start(self.installation).await }
    }

    /// For when there is a failure to report already, or another command to get on with.
    async fn conclude_anyway(&self, plan: &Plan) {
        if let Err(error) = self.conclude(plan).await {
            crate::output::error(&error);
        }
    }

    /// Finishes or undoes an upgrade that was cut short. It fails only if neither can be done.
    pub async fn recover(&self) -> Result<()> {
        let Some(stage) = self.journal.stage() else { return Ok(()) };
        let plan = self.journal.plan()?;
        eprintln!("Recovering an interrupted upgrade from {} to {}", plan.from_version, plan.version);
        self.report.event(Event::Recovering);
        match stage {
            Stage::Switched => match self.start_or_roll_back(&plan).await {
                Err(Failure { error, .. })
                    if matches!(self.journal.stage(), Some(Stage::Switched | Stage::RollingBack)) =>
                {
                    return Err(error);
                }
                Err(Failure { error, .. }) => crate::output::error(&error),
                Ok(()) => {}
            },
            Stage::RollingBack => {
                self.roll_back().await.context("cannot undo the upgrade")?;
                self.conclude_anyway(&plan).await;
            }
            Stage::Preparing | Stage::Over => self.conclude_anyway(&plan).await,
        }
        self.report.event(Event::Recovered);
        Ok(())
    }
}
