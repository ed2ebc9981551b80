//! `kcap local open`.

use std::{
    io::{self, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result};
use kcap_runtime::platform;
use serde_json::json;

use crate::{
    installation::{Installation, condition},
    output,
    paths::{Paths, write_private},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link. It works once, for ten minutes
    #[arg(long)]
    print: bool,
    /// Make the link for the server's public address, for a browser on another machine
    #[arg(long)]
    public: bool,
    /// Only print the link, as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let installation = Installation::running(paths)?;
        let mut link = condition::sign_in_link(paths, &installation).await?;
        if self.public {
            let address = installation.network.address()?.context("the server has no --public-url")?;
            link = link.replacen(&installation.url(), address.as_str().trim_end_matches('/'), 1);
        }
        if self.json {
            output::json(&json!({ "url": link }))?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.print {
            // Other users can see a command's arguments, and could use the link first.
            let redirect = paths.run().join("sign-in.html");
            write_private(
                &redirect,
                format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={link}\">\n"),
            )?;
            let mut opener = Command::new(platform::BROWSER_OPENER);
            opener.arg(&redirect).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            match platform::detach(&mut opener).spawn() {
                Ok(_) => eprintln!("Opening the dashboard. If it does not appear, use this link:"),
                Err(_) => eprintln!("No browser was found. Open this link:"),
            }
        }
        writeln!(io::stdout(), "{link}")?;
        Ok(ExitCode::SUCCESS)
    }
}
