//! How the local server is, and what to do about it. Looking changes nothing.

use std::{
    fmt,
    io::ErrorKind,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use anyhow::Result;
use kcap_api::status::{Scope, ServerStatus, SignInLink};
use kcap_runtime::{lock, platform};
use reqwest::Method;
use serde::Serialize;

use super::{
    Installation, cluster,
    lifecycle::{RunFiles, is_ready},
    upgrade::Journal,
};
use crate::{client::Client, paths::Paths};

#[derive(Debug, Serialize)]
#[serde(tag = "condition", rename_all = "snake_case")]
pub enum Condition {
    Ready {
        #[serde(skip)]
        status: Box<ServerStatus>,
    },
    Starting,
    /// It answers, but cannot give its status: its database is away, or our token is not valid.
    Degraded {
        reason: String,
    },
    /// Another command holds the installation.
    Busy,
    Stopped,
    /// Not running, and a start can bring it up.
    Installed,
    /// It gave up, and its service is trying again.
    Restarting {
        reason: String,
    },
    Failed {
        reason: String,
    },
    PortTaken(PortTaken),
    /// A server was killed, and its Postgres runs on.
    OrphanedPostgres,
    SetupInterrupted,
    UpgradeInterrupted,
    /// Its data is kept.
    Uninstalled,
    NotInstalled,
}

impl Condition {
    pub async fn of(paths: &Paths, installation: Option<&Installation>) -> Self {
        let files = RunFiles::of(paths);
        let busy = lock::is_held(&files.turn_lock);
        let Some(installation) = installation else { return if busy { Self::Busy } else { Self::NotInstalled } };
        // A command that works on the database holds the server's lock too.
        if files.server_is_running() && !(busy && files.server_pid().is_none()) {
            if !is_ready(installation).await {
                return Self::Starting;
            }
            return match server_status(paths, installation).await {
                Ok(status) => Self::Ready { status: Box::new(status) },
                Err(error) => Self::Degraded { reason: format!("{error:#}") },
            };
        }
        if busy {
            Self::Busy
        } else if installation.uninstalled {
            Self::Uninstalled
        } else if Journal::of(paths).stage().is_some() {
            Self::UpgradeInterrupted
        } else if !installation.committed {
            Self::SetupInterrupted
        } else if let Some(taken) = PortTaken::check(installation.port) {
            Self::PortTaken(taken)
        } else if cluster(paths).is_running() {
            Self::OrphanedPostgres
        } else if files.stopped.exists() {
            Self::Stopped
        } else {
            match files.last_failure() {
                Some(reason) if installation.service.is_some() => Self::Restarting { reason },
                Some(reason) => Self::Failed { reason },
                None => Self::Installed,
            }
        }
    }

    pub fn status(&self) -> Option<&ServerStatus> {
        match self {
            Self::Ready { status } => Some(status),
            _ => None,
        }
    }

    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Ready { .. } => return None,
            Self::Starting => "wait a moment; `kcap local logs` shows what it is doing",
            Self::Degraded { .. } => "see `kcap local logs`, then run `kcap local restart`",
            Self::Busy => "wait for that command to finish",
            Self::Stopped | Self::Installed => "run `kcap local start`",
            Self::Restarting { .. } => "see `kcap local logs`, and fix the cause",
            Self::Failed { .. } => "see `kcap local logs`, fix the cause, then run `kcap local start`",
            Self::PortTaken(_) => PORT_REMEDY,
            Self::OrphanedPostgres => "run `kcap local start` to replace it, or `kcap local stop` to end it",
            Self::UpgradeInterrupted => "run `kcap local start`, which finishes or undoes it",
            Self::Uninstalled => "run `kcap setup --local` to bring it back, or `kcap local uninstall --purge`",
            Self::SetupInterrupted | Self::NotInstalled => "run `kcap setup --local`",
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready { status } => write!(f, "running (pid {})", status.pid),
            Self::Starting => f.write_str("starting, and not answering yet"),
            Self::Degraded { reason } => write!(f, "running, but not working: {reason}"),
            Self::Busy => f.write_str("being changed by another kcap command"),
            Self::Stopped => f.write_str("stopped"),
            Self::Installed => f.write_str("not running"),
            Self::Restarting { reason } => write!(f, "failing, and being restarted by its service: {reason}"),
            Self::Failed { reason } => write!(f, "failed: {reason}"),
            Self::PortTaken(taken) => write!(f, "not running: {}", taken.fact()),
            Self::OrphanedPostgres => f.write_str("not running, but an earlier server's Postgres still is"),
            Self::SetupInterrupted => f.write_str("not fully installed: setup did not finish"),
            Self::UpgradeInterrupted => f.write_str("not running: an upgrade was interrupted"),
            Self::Uninstalled => f.write_str("uninstalled, with its data kept"),
            Self::NotInstalled => f.write_str("not installed"),
        }
    }
}

async fn server_status(paths: &Paths, installation: &Installation) -> Result<ServerStatus> {
    let client = client(paths, installation, Scope::Agent)?;
    client.fetch(client.request(Method::GET, &["api", "status"]).timeout(Duration::from_secs(5))).await
}

/// A client of this installation's server, wherever the settings and the environment point other commands.
pub fn client(paths: &Paths, installation: &Installation, scope: Scope) -> Result<Client> {
    Client::at(&installation.url(), &paths.read_token(scope)?)
}

/// An address that signs one browser in, once.
pub async fn sign_in_link(paths: &Paths, installation: &Installation) -> Result<String> {
    let client = client(paths, installation, Scope::Owner)?;
    let link: SignInLink = client.fetch(client.request(Method::POST, &["api", "sign-in-links"])).await?;
    Ok(format!("{}{}", installation.url(), link.path))
}

const PORT_REMEDY: &str = "stop that program and run `kcap local start`, or move with `kcap setup --local --port N`";

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{}; {PORT_REMEDY}", self.fact())]
pub struct PortTaken {
    #[serde(skip)]
    port: u16,
    holder_pid: Option<u32>,
    holder_command: Option<String>,
}

impl PortTaken {
    pub fn check(port: u16) -> Option<Self> {
        let refusal = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).err()?;
        (refusal.kind() == ErrorKind::AddrInUse).then(|| Self::by_whom(port))
    }

    pub fn by_whom(port: u16) -> Self {
        let (holder_pid, holder_command) =
            platform::port_holder(port).map(|holder| (holder.pid, holder.command)).unzip();
        Self { port, holder_pid, holder_command }
    }

    fn fact(&self) -> String {
        match (&self.holder_command, self.holder_pid) {
            (Some(command), Some(pid)) => format!("port {} is held by {command} (pid {pid})", self.port),
            _ => format!("port {} is held by a program that this user cannot see", self.port),
        }
    }
}
