//! `kcap setup`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{installation::setup, paths::Paths};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: setup::Options,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        // The import's work spreads over the cores.
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(setup::run(paths, &self.options));
        // After Ctrl-C, work in other threads is not waited for.
        runtime.shutdown_background();
        outcome
    }
}
