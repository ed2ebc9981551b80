//! `kcap local token`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use kcap_api::status::Scope;
use serde_json::json;

use crate::{installation::Installation, output, paths::Paths, show::flags};

#[derive(clap::Args)]
pub struct Args {
    /// What the token may do: record, agent (also read) or owner (also delete and manage)
    #[arg(long, default_value = "owner", value_parser = flags::among::<Scope>(&["record", "agent", "owner"]))]
    scope: Scope,
    /// Print the token, its scope and the server's address as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (installation, token) = (Installation::load(paths)?, paths.read_token(self.scope)?);
        if self.json {
            output::json(&json!({ "token": token, "scope": self.scope, "server_url": installation.url() }))?;
        } else {
            writeln!(io::stdout(), "{token}")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
