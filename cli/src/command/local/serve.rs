//! `kcap local serve`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{installation::server, paths::Paths};

#[derive(clap::Args)]
pub struct Args {
    /// Write to the log file, and do nothing if the server is stopped or already running (the service passes this)
    #[arg(long)]
    background: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        server::run(paths, self.background).map(|()| ExitCode::SUCCESS)
    }
}
