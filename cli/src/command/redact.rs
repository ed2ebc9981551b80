//! `kcap redact`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    custody::{NewRedaction, Redacted, RedactionRule},
    status::Scope,
    text::counted,
};
use reqwest::Method;
use serde_json::json;

use super::block_on;
use crate::{
    client::Client,
    installation::report::Report,
    output,
    paths::Paths,
    show::{self, Column, Table, ask},
};

const ROUTE: [&str; 2] = ["api", "redactions"];

#[derive(clap::Args)]
#[command(
    after_help = "The secret is typed at a hidden prompt, or read from standard input, one to a line. kcap keeps \
                        only a fingerprint of it, by which it is also kept out of whatever is recorded later."
)]
pub struct Args {
    /// Remove what this regular expression matches, or only its group named `secret` (repeatable)
    #[arg(long, value_name = "REGEX")]
    pattern: Vec<String>,
    /// Only say where it is
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// List your rules
    #[arg(long, conflicts_with_all = ["pattern", "dry_run", "forget"])]
    list: bool,
    /// Stop applying a rule. What it replaced stays replaced
    #[arg(long, value_name = "ID", conflicts_with_all = ["pattern", "dry_run"])]
    forget: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Caught here, because an error about an unexpected argument would print it.
    #[arg(hide = true)]
    misplaced: Vec<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        ensure!(
            self.misplaced.is_empty(),
            "a secret on the command line is seen by other programs and stays in your shell's history; run \
             `kcap redact` alone, or pipe the secret into it"
        );
        let client = Client::new(paths, Scope::Owner)?;
        block_on(async {
            match &self.forget {
                Some(id) => {
                    client.send(client.request(Method::DELETE, &[ROUTE[0], ROUTE[1], id])).await?;
                    self.list_rules(&client).await
                }
                None if self.list => self.list_rules(&client).await,
                None => self.redact(&client).await,
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }

    async fn redact(&self, client: &Client) -> Result<()> {
        let secrets = if self.pattern.is_empty() { read_secrets()? } else { Vec::new() };
        let mut new = NewRedaction { secrets, patterns: self.pattern.clone(), dry_run: true };
        // A secret that was piped in is exact, and its sender cannot be asked.
        if !(self.yes || self.dry_run) && (io::stdin().is_terminal() || !self.pattern.is_empty()) {
            let found: Redacted = show::busy("Looking for it", client.post(&ROUTE, &new)).await?;
            ask::consent(&format!("It is in {}. Remove it for good, and from now on?", places(&found)), "--yes")?;
        }
        new.dry_run = self.dry_run;
        let doing = if self.dry_run { "Looking for it" } else { "Removing it" };
        let found: Redacted = show::busy(doing, client.post(&ROUTE, &new)).await?;
        if self.json {
            return output::json(&found);
        }
        let report = Report { json: false };
        if self.dry_run {
            report.note(format_args!("It is in {}; nothing was changed", places(&found)));
            found.sessions.iter().for_each(|session| report.say(format_args!("  {session}")));
        } else {
            report.done(format_args!("Removed from {}, and kept out from now on", places(&found)));
            report.note("Your agents' own files and the backups that you took still hold it, so revoke it too");
        }
        Ok(())
    }

    async fn list_rules(&self, client: &Client) -> Result<()> {
        let rules: Vec<RedactionRule> = client.get(&ROUTE, &()).await?;
        if self.json {
            return output::json(&json!({ "rules": rules }));
        }
        if rules.is_empty() {
            show::note("You have no rules of your own; the built-in ones apply");
            return Ok(());
        }
        let mut table = Table::new([Column::left("ID"), Column::left("ADDED"), Column::left("REMOVES").flexible()]);
        for RedactionRule { id, created_at, pattern } in rules {
            table.row([id, show::ago(created_at), pattern.map_or_else(|| "a secret".into(), |text| show::cell(&text))]);
        }
        show::print(&table.render())
    }
}

fn read_secrets() -> Result<Vec<String>> {
    let text = if io::stdin().is_terminal() {
        ask::secret("Secret")?
    } else {
        io::read_to_string(io::stdin()).context("the secret must be UTF-8 text")?
    };
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    let secrets: Vec<String> = lines.map(str::to_owned).collect();
    ensure!(!secrets.is_empty(), "no secret was given on standard input");
    Ok(secrets)
}

fn places(Redacted { sessions, records, values, log_lines }: &Redacted) -> String {
    let archive = format!("{} of {}", counted(*records, "record"), counted(sessions.len(), "session"));
    format!("{archive}, {} and {}", counted(*values, "other text"), counted(*log_lines, "log line"))
}
