//! What hosting needs to know about the machine, and the owner's switch.

use std::{path::Path, time::Duration};

use kcap_api::{hosting::Hosting, ingest::Workspace};
use kcap_policy::Policies;

use super::{catalog, environment};
use crate::{ApiError, App, Result};

/// The settings and rules that live outside the server. Each is read anew when it is asked for.
pub trait Machine: Send + Sync {
    fn switch(&self) -> anyhow::Result<Switch>;

    /// What git says about a folder, if sessions there may be recorded.
    fn recorded_workspace(&self, folder: &Path) -> anyhow::Result<Option<Workspace>>;

    fn policies(&self, folder: &Path) -> Policies;

    /// A command that runs the program named by further arguments. When the program ends, or the socket on the
    /// command's standard error has nothing more to read, it ends the program and all that the program started.
    fn guard(&self) -> std::process::Command;
}

pub struct Switch {
    /// `None` where the owner has not said.
    pub on: Option<bool>,
    /// Other machines can reach the server.
    pub is_exposed: bool,
    pub max_live: usize,
    pub idle: Duration,
}

impl Switch {
    pub(super) fn read(app: &App) -> Result<Self> {
        app.settings.machine.switch().map_err(|error| ApiError::conflict(format!("{error:#}")))
    }

    fn off(&self) -> Option<String> {
        let why = match self.on {
            Some(false) => "hosting is switched off",
            None if self.is_exposed => "hosting is off, because other machines can reach this server",
            _ => return None,
        };
        Some(format!("{why}; `kcap config set hosting true` on its machine lets it run agents"))
    }
}

/// Fails unless agents may be started and steered.
pub async fn ensure_on(app: &App) -> Result<()> {
    Switch::read(app)?.off().map_or(Ok(()), |why| Err(ApiError::forbidden(why)))
}

pub async fn overview(app: &App) -> Result<Hosting> {
    let switch = Switch::read(app)?;
    let off = switch.off();
    // While hosting is off, not even the user's shell is run.
    let path = if off.is_some() { String::new() } else { environment::login_path(app).await };
    Ok(Hosting { off, max_live: switch.max_live, live: app.hosting.live().len(), agents: catalog::launchable(&path) })
}
