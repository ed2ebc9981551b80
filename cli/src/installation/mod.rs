//! The local installation and its server process.
//!
//! [`Installation`] is what setup decided. [`server`] is the process that runs it, [`lifecycle`] starts and stops that
//! process, directly or through a [`service`], and [`condition`] says how it is. A machine that records into another
//! has an installation too, whose [`process`] is the recorder alone.

pub mod binary;
pub mod condition;
pub mod database;
pub mod embeddings;
pub mod hosting;
pub mod lifecycle;
pub mod log;
pub mod network;
pub mod ollama;
pub mod overview;
pub mod process;
pub mod removal;
pub mod report;
pub mod server;
pub mod service;
pub mod setup;
pub mod upgrade;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::ErrorKind,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use kcap_runtime::Cluster;
use serde::{Deserialize, Serialize};

pub use self::lifecycle::{require_running, revive_if_down};
use self::{embeddings::Embedder, network::Network, service::Service};
use crate::paths::{Paths, write_private};

pub const NOT_SET_UP: &str = "kcap is not set up; run `kcap setup --local`";
const USUAL_PORT: u16 = 9473;

/// Kept in a private file, since a database's address may hold a password.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    pub id: String,
    pub role: Role,
    pub port: u16,
    pub network: Network,
    /// Someone else's Postgres, in place of the private cluster.
    pub database_url: Option<String>,
    pub service: Option<Service>,
    /// All the environment that the server gets, whoever starts it.
    pub environment: BTreeMap<String, String>,
    /// `None` until a choice has worked.
    pub embeddings: Option<Embedder>,
    pub previous_embeddings: Option<Embedder>,
    pub answers: Answers,
    /// Whether setup has ever seen the server ready.
    pub committed: bool,
    /// Its program is gone, and its data kept.
    pub uninstalled: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Server,
    /// It records into another machine's server.
    Recorder,
}

impl Role {
    /// How a service or another kcap runs the installation's process.
    pub fn background_args(self) -> &'static [&'static str] {
        match self {
            Self::Server => &["local", "serve", "--background"],
            Self::Recorder => &["watch", "--background"],
        }
    }

    fn record_file(self, paths: &Paths) -> PathBuf {
        match self {
            Self::Server => paths.data().join("installation.json"),
            Self::Recorder => paths.root.join("recorder.json"),
        }
    }
}

/// What a setup that cannot ask repeats.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    pub no_service: bool,
    /// The agents that setup has wired, or was told not to.
    pub settled_agents: BTreeSet<String>,
    pub declined_import: bool,
    pub skipped_repos: Vec<String>,
    pub skipped_folders: Vec<PathBuf>,
}

impl Installation {
    /// The local server's.
    pub fn find(paths: &Paths) -> Result<Option<Self>> {
        Self::read(paths, Role::Server)
    }

    /// The local server's, or else the recorder's.
    pub fn find_either(paths: &Paths) -> Result<Option<Self>> {
        Self::find(paths)?.map_or_else(|| Self::read(paths, Role::Recorder), |found| Ok(Some(found)))
    }

    fn read(paths: &Paths, role: Role) -> Result<Option<Self>> {
        let file = role.record_file(paths);
        match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => {
                let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
                serde_json::from_slice(&bytes)
                    .with_context(|| format!("{} is damaged; delete it and run setup again", file.display()))
            }
        }
    }

    pub fn load(paths: &Paths) -> Result<Self> {
        Self::find(paths)?.context(NOT_SET_UP)
    }

    pub fn save(&self, paths: &Paths) -> Result<()> {
        write_private(&self.role.record_file(paths), serde_json::to_vec_pretty(self)?)
    }

    /// Fails unless its server can be started.
    pub fn check_complete(&self) -> Result<()> {
        ensure!(!self.uninstalled, "the server is uninstalled; `kcap setup --local` brings it back with its data");
        ensure!(self.committed, "setup did not finish; run `kcap setup --local` again");
        Ok(())
    }

    /// The installation, once its server listens. A server that has died is started again.
    pub fn running(paths: &Paths) -> Result<Self> {
        let installation = Self::load(paths)?;
        require_running(paths, &installation.url())?;
        Ok(installation)
    }

    /// Not `localhost`, which may lead to another program on the same port of `::1`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

pub fn cluster(paths: &Paths) -> Cluster {
    Cluster::new(paths.data().join("postgres"), paths.run())
}

/// The variables that say where files are. A hook's environment is its agent's, keys included, and is not passed on.
fn server_environment(paths: &Paths) -> BTreeMap<String, String> {
    const KEPT: &[&str] = &[
        "PATH",
        "SHELL",
        "USER",
        "LANG",
        "TZ",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "PI_CODING_AGENT_SESSION_DIR",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "HTTPS_PROXY",
        "NO_PROXY",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "KCAP_LOG",
    ];
    let folders = [
        ("HOME", &paths.home),
        ("KCAP_CONFIG_DIR", &paths.config_dir),
        ("KCAP_LOCAL_ROOT", &paths.root),
        ("KCAP_RUNTIME_DIR", &paths.runtime),
    ];
    let kept = KEPT.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
    kept.chain(folders.map(|(name, folder)| (name.to_owned(), folder.to_string_lossy().into_owned()))).collect()
}

/// Resolves at Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
