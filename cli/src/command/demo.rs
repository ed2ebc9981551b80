//! `kcap demo`: a throwaway installation with invented sessions, some of which go on while you watch.

mod history;
mod script;
mod writer;

use std::{
    env,
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::paths::Paths;

/// How often a working session takes a step.
const PACE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
#[command(after_help = "It runs until Ctrl-C, then removes itself. It has a home folder of its own, so it reads and \
                        changes nothing of your agents' or of your installation's. Only the downloaded Postgres is shared.")]
pub struct Args {
    /// Only print the sign-in link, and open no browser
    #[arg(long)]
    print: bool,
    /// Only print the sign-in link, as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        super::block_on(self.show(paths))
    }

    async fn show(self, paths: &Paths) -> Result<ExitCode> {
        // From here on a signal ends the loop below, so that the installation is always removed.
        let (mut interrupt, mut terminate, mut hangup) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        eprintln!("Setting up a throwaway installation. The first time, this downloads Postgres.");
        let demo = Demo { home: tempfile::Builder::new().prefix("kcap-demo-").tempdir()?, runtime: &paths.runtime };
        let mut working = history::write(&demo.home.path().canonicalize()?)?;
        demo.run(
            "setup --local --single-user --yes --no-prompt --no-service --port 0 --no-embeddings --skip-harnesses --skip-import",
        )?;
        demo.run("import --all --yes")?;
        demo.open(&self)?;
        eprintln!("Every session in it is invented. Press Ctrl-C to remove it.");
        loop {
            tokio::select! {
                biased;
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
                _ = hangup.recv() => break,
                () = tokio::time::sleep(PACE) => {}
            }
            working.iter_mut().try_for_each(history::Working::advance)?;
            demo.run("import --all --yes")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Demo<'a> {
    home: TempDir,
    runtime: &'a Path,
}

impl Demo<'_> {
    /// A kcap command in the demo's installation, with those of our variables that `keeps` accepts.
    fn command(&self, words: &str, keeps: impl Fn(&str) -> bool) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(words.split(' ')).current_dir(self.home.path()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.home.path()).envs(env::vars_os().filter(|(name, _)| keeps(&name.to_string_lossy())));
        command
            .env("KCAP_CONFIG_DIR", self.home.path().join("config"))
            .env("KCAP_LOCAL_ROOT", self.home.path().join("kcap"));
        command.env("KCAP_RUNTIME_DIR", self.runtime);
        Ok(command)
    }

    fn run(&self, words: &str) -> Result<()> {
        let is_needed = |name: &str| {
            matches!(name, "PATH" | "TZ") || name.starts_with("SSL_CERT_") || name.to_uppercase().ends_with("_PROXY")
        };
        let mut command = self.command(words, is_needed)?;
        // In a group of its own, so that Ctrl-C reaches only this process, which then tidies up in order.
        let output = std::os::unix::process::CommandExt::process_group(&mut command, 0).output();
        let output = output.context("cannot run kcap")?;
        ensure!(output.status.success(), "the demo failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    /// The browser needs the user's own home folder and display.
    fn open(&self, args: &Args) -> Result<()> {
        let mut command = self.command("local open", |name| !name.starts_with("KCAP_"))?;
        command.args(args.print.then_some("--print")).args(args.json.then_some("--json"));
        ensure!(command.status()?.success(), "cannot sign in to the demo");
        Ok(())
    }
}

impl Drop for Demo<'_> {
    fn drop(&mut self) {
        // If setup failed there is no server to stop.
        let _ = self.run("local stop");
    }
}
