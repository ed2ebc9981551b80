//! Setup's flags, one for each of its questions.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use kcap_api::embedding::{BUILTIN_MODELS, BuiltinModel};
use sqlx::postgres::PgConnectOptions;

use crate::{config::Config, installation::embeddings::builtin_named, paths::Paths};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 done, 1 failed (run it again to carry on), 2 refused before any change, \
                        130 interrupted.")]
pub struct Options {
    /// Run a private server on this machine
    #[arg(long)]
    pub local: bool,
    /// Agree to the installation
    #[arg(long, short)]
    pub yes: bool,
    /// Agree that the installation serves one person, whose tokens read all that it records
    #[arg(long)]
    pub single_user: bool,
    /// Never ask: take the flags, then the last run's answers, then the defaults
    #[arg(long)]
    pub no_prompt: bool,
    /// Print progress as JSON lines. Without --no-prompt, install the server and stop
    #[arg(long)]
    pub json: bool,

    /// The server's port; 0 is any [default: 9473, or the next free one]
    #[arg(long, value_name = "N", help_heading = "Server")]
    pub port: Option<u16>,
    /// Use this Postgres (15 or later) in place of a private one
    #[arg(long, value_name = "URL", env = "KCAP_DATABASE_URL", hide_env_values = true, help_heading = "Server")]
    pub database_url: Option<String>,
    /// Install no systemd unit or launchd agent; the next hook or command starts the server when it is down
    #[arg(long, help_heading = "Server")]
    pub no_service: bool,
    /// Undo an earlier --no-service
    #[arg(long, conflicts_with = "no_service", help_heading = "Server")]
    pub service: bool,

    /// Use a model that the server runs itself: minilm or minilm-fp32
    #[arg(long, value_name = "NAME", group = "meaning", help_heading = "Search by meaning")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = BUILTIN_MODELS[0].name)]
    #[arg(value_parser = builtin_named)]
    pub builtin_embeddings: Option<&'static BuiltinModel>,
    /// Use this Ollama model, pulling it if need be (OLLAMA_HOST says where Ollama is)
    #[arg(long, value_name = "MODEL", group = "meaning", help_heading = "Search by meaning")]
    pub embedding_model: Option<String>,
    /// Search by keyword only
    #[arg(long, group = "meaning", help_heading = "Search by meaning")]
    pub no_embeddings: bool,

    /// Wire no agent
    #[arg(long, help_heading = "Agents")]
    pub skip_harnesses: bool,
    /// Do not wire Claude Code
    #[arg(long, help_heading = "Agents")]
    pub skip_claude_hooks: bool,
    /// Do not wire Codex
    #[arg(long, help_heading = "Agents")]
    pub skip_codex_hooks: bool,
    /// Do not import past sessions
    #[arg(long, help_heading = "Agents")]
    pub skip_import: bool,
    /// Leave a repository out of the import (repeatable)
    #[arg(long, value_name = "OWNER/NAME", help_heading = "Agents")]
    pub skip_import_repo: Vec<String>,
    /// Leave a folder out of the import (repeatable)
    #[arg(long, value_name = "FOLDER", help_heading = "Agents")]
    pub skip_import_folder: Vec<PathBuf>,
}

impl Options {
    pub(super) fn can_ask(&self) -> bool {
        !self.no_prompt && !self.json && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    pub(super) fn skips_agent(&self, id: &str) -> bool {
        self.skip_harnesses || (id == "claude" && self.skip_claude_hooks) || (id == "codex" && self.skip_codex_hooks)
    }

    /// Refuses what cannot work, before anything changes.
    pub(super) fn check(&self, paths: &Paths) -> Result<()> {
        ensure!(self.local || self.can_ask(), "say where kcap should run: `kcap setup --local`");
        ensure!(env::var_os("KCAP_URL").is_none_or(|url| url.is_empty()), "KCAP_URL names another server; unset it");
        if let Some(url) = Config::load(paths)?.server_url {
            let ours = url.starts_with("http://127.0.0.1:");
            ensure!(ours, "kcap is set up for {url}; run `kcap config unset server_url` to leave that server");
        }
        if let Some(url) = &self.database_url {
            // The address is not repeated, since it may hold a password.
            let options = url.parse::<PgConnectOptions>().ok().filter(|_| url.starts_with("postgres"));
            options.context("--database-url must look like postgres://user:password@host:5432/database")?;
        }
        for folder in [&paths.home, &paths.config_dir, &paths.root, &paths.runtime] {
            ensure!(folder.to_str().is_some(), "the path {} is not UTF-8; choose another", folder.display());
        }
        Ok(())
    }
}
