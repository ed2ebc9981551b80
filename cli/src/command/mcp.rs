//! `kcap mcp`.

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
