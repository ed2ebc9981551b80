//! `kcap hook`.

use std::process::ExitCode;

use anyhow::Result;

use crate::paths::Paths;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        unimplemented!()
    }
}

/// Handles `kcap hook` before the command tree is built, which takes longer than the hook itself.
pub fn shortcut() -> Option<ExitCode> {
    None
}
