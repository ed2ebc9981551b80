//! `kcap use`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{client::Destination, config::Config, paths::Paths};

#[derive(clap::Args)]
#[command(after_help = "It holds in every folder, for every command that talks to a server, `kcap import` included. \
                        Live recording stays with the server that setup chose.")]
pub struct Args {
    /// A name from `kcap profile list`; `default` is the server that setup chose
    profile: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        Destination::named(&Config::load(paths)?, &self.profile)?;
        let config = Config::edit(paths, |config| {
            config["profile"] = toml_edit::value(&self.profile);
            Ok(())
        })?;
        super::profile::print(&config, Some(&self.profile), self.json).map(|()| ExitCode::SUCCESS)
    }
}
