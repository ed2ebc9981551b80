//! Setup's steps, in order. Each leaves what it has done in place, so a second run carries on.

mod agents;
mod meaning;
mod options;
mod remote;
mod stack;

use std::{
    io::{self, ErrorKind},
    process::ExitCode,
};

use anyhow::Result;
use console::style;

pub use self::options::Options;
use super::{
    Role,
    condition::{self, PortTaken},
    interruption,
    report::{Code, Event, Report, Step, StepResult},
};
use crate::{output, paths::Paths, show::ask};

/// An error with the code that a program should see.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
struct Coded {
    code: Code,
    error: anyhow::Error,
}

impl Code {
    fn because(self, error: anyhow::Error) -> anyhow::Error {
        let cancelled = error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::Interrupted);
        match () {
            () if error.is::<Coded>() => error,
            () if cancelled => Self::cancellation(),
            () if error.is::<PortTaken>() => Coded { code: Self::PortTaken, error }.into(),
            () => Coded { code: self, error }.into(),
        }
    }

    fn cancellation() -> anyhow::Error {
        let error = anyhow::anyhow!("setup was interrupted; run it again to carry on");
        Coded { code: Self::Cancelled, error }.into()
    }

    fn exit_code(self) -> ExitCode {
        match self {
            Self::AnswerRequired | Self::InvalidArguments => ExitCode::from(2),
            Self::Cancelled => ExitCode::from(130),
            _ => ExitCode::FAILURE,
        }
    }
}

/// What every step needs.
struct Setup<'a> {
    paths: &'a Paths,
    options: &'a Options,
    report: Report,
}

pub async fn run(paths: &Paths, options: &Options) -> Result<ExitCode> {
    let setup = Setup { paths, options, report: Report { json: options.json } };
    let (interrupted, mut step) = (interruption()?, None);
    let outcome = tokio::select! {
        biased;
        () = interrupted => Err(Code::cancellation()),
        outcome = setup.steps(&mut step) => outcome,
    };
    let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
    let Coded { code, error } = Code::SetupFailed.because(error).downcast()?;
    ask::restore_cursor();
    setup.report.event(Event::Failed { step, code, message: format!("{error:#}") });
    output::error(&error);
    Ok(code.exit_code())
}

impl Setup<'_> {
    async fn steps(&self, current: &mut Option<Step>) -> Result<()> {
        let (paths, report) = (self.paths, self.report);
        self.options.check(paths).map_err(|error| Code::InvalidArguments.because(error))?;
        if self.options.json && !self.options.no_prompt && self.options.server_url.is_none() {
            // A program that asks the other questions itself wants the server alone.
            return self.install_stack().await.map(drop);
        }
        let mut begin = |step| {
            *current = Some(step);
            report.event(Event::StepStarted { step });
            move |result| report.event(Event::StepCompleted { step, result })
        };

        let complete = begin(Step::Server);
        let (mut installation, server_url) = match &self.options.server_url {
            Some(address) => self.join_server(address).await?,
            None => self.install_stack().await.map(|local| (local.clone(), local.url()))?,
        };
        complete(StepResult::ServerUrl(server_url.clone()));

        let complete = begin(Step::Harnesses);
        complete(StepResult::Harnesses(self.wire_agents(&mut installation)?));

        if installation.role == Role::Server {
            let complete = begin(Step::Intelligence);
            let owner = condition::client(paths, &installation, kcap_api::status::Scope::Owner)?;
            complete(StepResult::Outcome(
                self.options.intelligence.settle(&owner, report, self.options.can_ask()).await?,
            ));
        }

        let complete = begin(Step::Import);
        complete(StepResult::Outcome(if self.import_history(&mut installation).await? { "ran" } else { "skipped" }));

        if installation.role == Role::Recorder {
            report.say(format_args!("\n{} `kcap status` shows what is recording.", style("kcap is ready.").bold()));
            report.event(Event::Done { server_url, sign_in_url: None });
            return Ok(());
        }
        let link = condition::sign_in_link(paths, &installation).await?;
        report.say(format_args!("\n{}", style("kcap is ready.").bold()));
        for (command, purpose) in [
            ("kcap sessions", "what your agents have done"),
            ("kcap search WORDS", "find anything they said, ran or printed"),
            ("kcap usage", "tokens and cost"),
            ("kcap local open", "a new link to the dashboard"),
        ] {
            report.say(format_args!("  {:<20}{purpose}", style(command).cyan()));
        }
        report.say("\nSign in to the dashboard (the link works once, for ten minutes):");
        report.say(format_args!("  {}", style(&link).underlined()));
        report.event(Event::Done { server_url, sign_in_url: Some(link) });
        Ok(())
    }
}
