//! `kcap local verify`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use kcap_api::{
    custody::{Damage, Verification},
    status::Scope,
    text::counted,
};
use reqwest::Method;

use super::backup;
use crate::{
    installation::{Installation, condition, report::Report},
    output,
    paths::Paths,
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Exits 0 only if nothing is damaged.")]
pub struct Args {
    /// Check this backup instead of the archive
    file: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        if let Some(file) = &self.file {
            return backup::describe("Verified", file, &backup::checked(file)?.1, self.json);
        }
        let client = condition::client(paths, &Installation::running(paths)?, Scope::Owner)?;
        let found: Verification =
            show::busy("Checking the archive", client.fetch(client.request(Method::POST, &["api", "verify"]))).await?;
        let report = Report { json: false };
        if self.json {
            output::json(&found)?;
        } else if found.damage.is_empty() {
            let (records, blocks) = (counted(found.records, "record"), counted(found.blocks, "block"));
            report.done(format_args!("The archive is whole: {records} in {blocks} match their checksums"));
        } else {
            for Damage { session_id, source, first_record, problem } in &found.damage {
                report.warn(format_args!("session {session_id}, {source}, from record {first_record}: {problem}"));
            }
            report.say("Restore a backup with `kcap local restore`, then run `kcap import --all` for what came after");
        }
        Ok(if found.damage.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
