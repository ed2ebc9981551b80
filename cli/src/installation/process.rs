//! An installation's one long-running process: the server, or the recorder of a machine that records into another.

use std::{fs, process, time::Duration};

use anyhow::{Result, bail};
use kcap_runtime::lock;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

use super::{interruption, lifecycle::RunFiles, log};
use crate::{
    client::Client,
    paths::{Paths, create_private_dir},
    recorder,
};

/// Runs `work`, whose token is cancelled at Ctrl-C or SIGTERM, unless such a process runs already.
pub fn run_alone(
    paths: &Paths,
    background: bool,
    work: impl AsyncFnOnce(CancellationToken) -> Result<()>,
) -> Result<()> {
    rustix::process::umask(0o077.into());
    allow_more_open_files();
    let files = RunFiles::of(paths);
    match background {
        true => log::to_file(paths)?,
        false => log::to_terminal(),
    }
    kcap_memory::share_arenas();
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(cores.clamp(2, 4)).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (stop, interrupted) = (CancellationToken::new(), interruption()?);
        create_private_dir(&paths.run())?;
        let Some(lock) = lock::take(&files.server_lock, Duration::from_millis(200)).await? else {
            return if background {
                Ok(())
            } else {
                bail!("it is already running; run `kcap local stop` first, or for a recorder `kcap watch --stop`")
            };
        };
        // This is how a stop outlasts a login. Under the lock, so that a stop either is seen here or sees us.
        if background && files.stopped.exists() {
            return Ok(());
        }
        let on_interruption = stop.clone().drop_guard();
        tokio::spawn(async move {
            interrupted.await;
            drop(on_interruption);
        });
        let _ = fs::remove_file(&files.failure);
        let outcome = work(stop).await.inspect_err(|error| drop(fs::write(&files.failure, format!("{error:#}"))));
        // Both locks last until the process is gone, and its index files closed with it.
        std::mem::forget(lock);
        outcome
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

/// macOS starts a process with room for 256, which connections, hosted agents and an index being merged can fill.
fn allow_more_open_files() {
    const WANTED: u64 = 1024;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.unwrap_or(WANTED).min(WANTED));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// Lets other commands find this process, and signal it.
pub async fn announce(paths: &Paths) -> Result<()> {
    let pid_file = RunFiles::of(paths).pid_file;
    fs::write(&pid_file, process::id().to_string())?;
    std::mem::forget(lock::take(&pid_file, Duration::from_secs(5)).await?);
    Ok(())
}

/// A recorder that fails or panics is started again, and takes nothing else down.
pub async fn keep_recording(paths: Paths, client: Client, stop: CancellationToken) {
    while !stop.is_cancelled() {
        let watching = tokio::spawn(recorder::watch(paths.clone(), client.clone(), stop.clone()));
        if let Err(error) = watching.await.unwrap_or_else(|panic| Err(panic.into())) {
            tracing::error!("the recorder stopped, and will start again: {error:#}");
        }
        stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(5))).await;
    }
}
