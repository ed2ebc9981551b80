//! `kcap local open`.

use std::{
    io::{self, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::Result;
use kcap_runtime::platform;
use serde_json::json;

use crate::{
    installation::{Installation, condition},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link. It works once, for ten minutes
    #[arg(long)]
    print: bool,
    /// Only print the link, as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let link = condition::sign_in_link(paths, &Installation::running(paths)?).await?;
        if self.json {
            output::json(&json!({ "url": link }))?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.print {
            let mut opener = Command::new(platform::BROWSER_OPENER);
            opener.arg(&link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            match platform::detach(&mut opener).spawn() {
                Ok(_) => eprintln!("Opening the dashboard. If no browser appears, use this link:"),
                Err(_) => eprintln!("No browser was found. Open this link:"),
            }
        }
        writeln!(io::stdout(), "{link}")?;
        Ok(ExitCode::SUCCESS)
    }
}
