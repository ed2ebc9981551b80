//! `kcap local serve`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{installation::server, paths::Paths};

#[derive(clap::Args)]
#[command(after_help = "Without an installation it creates one that has no service and wires no agent, as a \
                        container needs. kcap speaks plain HTTP: put a TLS proxy in front for other machines.")]
pub struct Args {
    #[command(flatten)]
    options: server::Options,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        server::run(paths, &self.options).map(|()| ExitCode::SUCCESS)
    }
}
