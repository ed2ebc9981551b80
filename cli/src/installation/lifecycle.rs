//! Starting and stopping the server process.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kcap_api::status::Health;
use kcap_runtime::{lock, platform};
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::{
    Installation, Role, cluster,
    condition::PortTaken,
    log,
    report::Report,
    upgrade::{Journal, Upgrade},
};
use crate::{
    client::Client,
    paths::{Paths, create_private_dir},
};

const POLL: Duration = Duration::from_millis(10);
/// From a request to start until the process listens.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(15);
/// Crash recovery and migrations may take long on a large archive.
const READY_PATIENCE: Duration = Duration::from_secs(600);
const STOP_PATIENCE: Duration = Duration::from_secs(45);
/// A server that has just failed is not started again by every hook.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// The files through which kcap's processes know of each other.
pub struct RunFiles {
    /// Held by the server, of which there is one.
    pub server_lock: PathBuf,
    /// Locked by the server once it listens and has written its pid there, so a dead server's pid is never believed.
    pub pid_file: PathBuf,
    /// Held by a command that changes the installation.
    pub turn_lock: PathBuf,
    /// Exists while the user wants the server stopped.
    pub stopped: PathBuf,
    /// Why the last server gave up, if it did.
    pub failure: PathBuf,
}

impl RunFiles {
    pub fn of(paths: &Paths) -> Self {
        let [server_lock, pid_file, turn_lock, stopped, failure] =
            ["server.lock", "server.pid", "lifecycle.lock", "stopped", "failure"].map(|name| paths.run().join(name));
        Self { server_lock, pid_file, turn_lock, stopped, failure }
    }

    pub fn server_is_running(&self) -> bool {
        lock::is_held(&self.server_lock)
    }

    /// The server's pid, once it listens.
    pub fn server_pid(&self) -> Option<i32> {
        lock::is_held(&self.pid_file).then(|| fs::read_to_string(&self.pid_file).ok()?.parse().ok())?
    }

    pub fn last_failure(&self) -> Option<String> {
        fs::read_to_string(&self.failure).ok()
    }

    fn failed_just_now(&self) -> bool {
        let failed_at = fs::metadata(&self.failure).and_then(|found| found.modified());
        failed_at.is_ok_and(|at| at.elapsed().is_ok_and(|ago| ago < PAUSE_AFTER_FAILURE))
    }
}

/// The right to change the installation, which commands hold one at a time.
pub struct Turn<'a> {
    pub paths: &'a Paths,
    files: RunFiles,
    _lock: File,
}

impl<'a> Turn<'a> {
    /// Waits for the turn, and first finishes or undoes an interrupted upgrade.
    pub async fn take(paths: &'a Paths) -> Result<Self> {
        let turn = Self::wait_for(paths).await?;
        turn.recover().await?;
        Ok(turn)
    }

    /// The turn, with a local installation whose server can be started.
    pub async fn with_installation(paths: &'a Paths) -> Result<(Self, Installation)> {
        // Taking a turn would create the root.
        Installation::load(paths)?;
        let (turn, installation) = (Self::take(paths).await?, Installation::load(paths)?);
        installation.check_complete()?;
        Ok((turn, installation))
    }

    pub async fn recover(&self) -> Result<()> {
        let journal = Journal::of(self.paths);
        if journal.stage().is_none() {
            return journal.clear();
        }
        Upgrade::new(self, &Installation::load(self.paths)?, Report { json: false }).recover().await
    }

    pub async fn wait_for(paths: &'a Paths) -> Result<Self> {
        let files = RunFiles::of(paths);
        create_private_dir(&paths.run())?;
        let mut taken = lock::take(&files.turn_lock, Duration::from_secs(2)).await?;
        if taken.is_none() {
            eprintln!("Waiting for another kcap command that is changing this installation");
            taken = lock::take(&files.turn_lock, READY_PATIENCE).await?;
        }
        let _lock = taken.context("another kcap command is still changing this installation; finish or stop it")?;
        Ok(Self { paths, files, _lock })
    }

    /// Starts the server unless it runs, and waits until it is ready.
    pub async fn start(&self, installation: &Installation) -> Result<()> {
        let _ = fs::remove_file(&self.files.stopped);
        if !self.files.server_is_running() {
            let _ = fs::remove_file(&self.files.failure);
            if installation.role == Role::Server
                && let Some(taken) = PortTaken::check(installation.port)
            {
                return Err(taken.into());
            }
            // The supervisor may be out of reach, as it is under `su`.
            if installation.service.as_ref().is_none_or(|service| service.start().is_err()) {
                spawn(server_command(self.paths, installation))?;
            }
        }
        self.wait_until_ready(installation).await
    }

    pub async fn wait_until_ready(&self, installation: &Installation) -> Result<()> {
        let (since, mut seen) = (Instant::now(), false);
        while since.elapsed() < READY_PATIENCE {
            if self.files.server_pid().is_some() {
                seen = true;
                if installation.role == Role::Recorder || is_ready(installation).await {
                    return Ok(());
                }
            } else if let Some(failure) = self.files.last_failure().filter(|_| !self.files.server_is_running()) {
                return Err(self.start_failed(&failure));
            } else if !self.files.server_is_running() && (seen || since.elapsed() > LAUNCH_PATIENCE) {
                return Err(self.start_failed("its process ended"));
            }
            sleep(POLL).await;
        }
        Err(self.start_failed("it is still not ready after ten minutes"))
    }

    fn start_failed(&self, cause: &str) -> anyhow::Error {
        let (file, lines) = (log::file(self.paths), log::tail(self.paths, 10));
        anyhow!("the server did not start: {cause}\nThe end of {}:\n  {}", file.display(), lines.join("\n  "))
    }

    /// Stops the server until it is asked to start, across logins too.
    pub async fn stop(&self) -> Result<()> {
        // A full disk must not keep the server from stopping.
        let marked = File::create(&self.files.stopped);
        self.halt().await?;
        marked.map(drop).context("the server is stopped, but cannot be marked so, and may start again")
    }

    /// Ends the server and its Postgres. The next hook or command may start them again.
    pub async fn halt(&self) -> Result<()> {
        if self.files.server_is_running() {
            super::hosting::announce_stop(self.paths).await;
        }
        let (since, mut asked) = (Instant::now(), None);
        while self.files.server_is_running() {
            ensure!(since.elapsed() < STOP_PATIENCE * 2, "the server does not stop; see `kcap local logs`");
            let signal = if since.elapsed() < STOP_PATIENCE { Signal::TERM } else { Signal::KILL };
            if let Some(pid) = self.files.server_pid().and_then(Pid::from_raw)
                && asked.replace((pid, signal)) != Some((pid, signal))
            {
                // It may have ended since we looked.
                let _ = kill_process(pid, signal);
            }
            sleep(POLL).await;
        }
        cluster(self.paths).stop().await
    }
}

/// Whether this installation's own server answers on its port.
pub async fn is_ready(installation: &Installation) -> bool {
    let Ok(client) = Client::at(&installation.url(), "") else { return false };
    let request = client.request(Method::GET, &["healthz"]).timeout(Duration::from_secs(2));
    client.fetch::<Health>(request).await.is_ok_and(|health| health.installation_id == installation.id)
}

/// Starts a server that has died, and does not wait for it. While the server runs this costs one look at a lock.
pub fn revive_if_down(paths: &Paths) {
    let files = RunFiles::of(paths);
    if files.server_is_running() || files.stopped.exists() || lock::is_held(&files.turn_lock) {
        return;
    }
    let Ok(Some(installation @ Installation { committed: true, uninstalled: false, .. })) =
        Installation::find_either(paths)
    else {
        return;
    };
    let command = if Journal::of(paths).stage().is_some() {
        let mut command = Command::new(paths.binary());
        command.args(["local", "recover"]);
        command
    } else if files.failed_just_now() {
        return;
    } else {
        installation.service.as_ref().map_or_else(|| server_command(paths, &installation), |service| service.nudge())
    };
    // A hook has nobody to tell. `kcap local status` shows a server that stays down.
    let _ = spawn(command);
}

/// If `url` is the local server's, sees that the server listens there, so that no token goes to another program.
pub fn require_running(paths: &Paths, url: &str) -> Result<()> {
    let files = RunFiles::of(paths);
    if files.server_pid().is_some() {
        return Ok(());
    }
    let Some(installation) = Installation::find(paths)?.filter(|found| found.url() == url) else {
        // Whatever runs here, a recorder for instance, need not be waited for.
        revive_if_down(paths);
        return Ok(());
    };
    installation.check_complete()?;
    let is_recovering = Journal::of(paths).stage().is_some();
    let (since, mut revived) = (Instant::now(), false);
    while files.server_pid().is_none() {
        if !lock::is_held(&files.turn_lock) {
            ensure!(!files.stopped.exists(), "the server is stopped; run `kcap local start`");
            if let Some(failure) = files.last_failure().filter(|_| files.failed_just_now() && !is_recovering) {
                bail!("the server cannot start: {failure}");
            }
            if !std::mem::replace(&mut revived, true) {
                revive_if_down(paths);
            }
        }
        ensure!(since.elapsed() < LAUNCH_PATIENCE, "the server is not running; see `kcap local status`");
        std::thread::sleep(POLL);
    }
    Ok(())
}

fn server_command(paths: &Paths, installation: &Installation) -> Command {
    let mut command = Command::new(paths.binary());
    command.args(installation.role.background_args()).env_clear().envs(&installation.environment);
    command
}

fn spawn(mut command: Command) -> Result<()> {
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let spawned = platform::detach(&mut command).spawn();
    spawned
        .map(drop)
        .with_context(|| format!("cannot run {}; run `kcap setup --local`", command.get_program().display()))
}
