//! Setup's flags, one for each of its questions.

use std::{env, path::PathBuf};

use anyhow::{Result, ensure};
use kcap_api::embedding::{BUILTIN_MODELS, BuiltinModel};

use crate::{
    command::import::SkipFlags,
    config::{self, Config},
    installation::{Installation, Role, database, embeddings::builtin_named, network::Network},
    paths::Paths,
    show::ask,
};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 done, 1 failed (run it again to carry on), 2 refused before any change, \
                        130 interrupted.")]
pub struct Options {
    /// Run a private server on this machine
    #[arg(long)]
    pub local: bool,
    /// Record into the server at this address instead. Its token is in KCAP_TOKEN, on standard input, or asked for
    #[arg(long, value_name = "URL", conflicts_with_all = ["local", "port", "listen", "public_url", "meaning"])]
    pub server_url: Option<String>,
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

    /// Wire no agent. For one agent, there are --skip-AGENT-hooks, --skip-AGENT-mcp and --skip-AGENT-skills
    #[arg(long, help_heading = "Agents")]
    pub skip_harnesses: bool,
    #[command(flatten)]
    pub skipped: SkipFlags,
    /// Do not import past sessions
    #[arg(long, help_heading = "Agents")]
    pub skip_import: bool,
    /// Leave a repository out of the import (repeatable)
    #[arg(long, value_name = "OWNER/NAME", value_parser = config::repository, help_heading = "Agents")]
    pub skip_import_repo: Vec<String>,
    /// Leave a folder out of the import (repeatable)
    #[arg(long, value_name = "FOLDER", help_heading = "Agents")]
    pub skip_import_folder: Vec<PathBuf>,

    #[command(flatten)]
    pub network: Network,
    /// Undo an earlier --listen and --public-url
    #[arg(long, conflicts_with_all = ["listen", "public_url"], help_heading = "Other machines")]
    pub no_listen: bool,

    #[command(flatten)]
    pub intelligence: crate::command::local::intelligence::SetupFlags,
}

impl Options {
    pub(super) fn can_ask(&self) -> bool {
        !self.no_prompt && !self.json && ask::is_possible()
    }

    pub(super) fn skips_agent(&self, id: &str) -> bool {
        self.skip_harnesses || self.skipped.skips(id, "hooks")
    }

    /// Refuses what cannot work, before anything changes.
    pub(super) fn check(&self, paths: &Paths) -> Result<()> {
        ensure!(
            self.local || self.server_url.is_some() || self.can_ask(),
            "say where kcap should run: `kcap setup --local`, or `kcap setup --server-url URL`"
        );
        ensure!(env::var_os("KCAP_URL").is_none_or(|url| url.is_empty()), "KCAP_URL names another server; unset it");
        if self.server_url.is_none() {
            let records_elsewhere = Installation::find_either(paths)?.is_some_and(|found| found.role == Role::Recorder);
            ensure!(!records_elsewhere, "this machine records into another server; run `kcap uninstall` to leave it");
            self.network.address()?;
        }
        if let Some(url) = &self.database_url {
            database::check_address(url, &Installation::default())?;
        }
        Config::load(paths)?;
        self.intelligence.check(self.can_ask())?;
        for folder in [&paths.home, &paths.config_dir, &paths.root, &paths.runtime] {
            ensure!(folder.to_str().is_some(), "the path {} is not UTF-8; choose another", folder.display());
        }
        Ok(())
    }
}
