//! An installation's private database: its files and its socket.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::{folder::remove_folder, lock, platform::Account};

/// An empty cluster beside Postgres. Copying it takes a tenth of the time of `initdb`.
const TEMPLATE: &str = "empty-cluster";
/// macOS allows a socket's path 103 bytes, and Linux 107.
const LONGEST_SOCKET: usize = 103;

#[derive(Debug, Clone)]
pub struct Cluster {
    pub(crate) data: PathBuf,
    run: PathBuf,
}

impl Cluster {
    pub const USER: &str = "kcap";
    pub const DATABASE: &str = "postgres";
    /// Only a part of the socket's name: nothing listens on TCP.
    pub const PORT: u16 = 5432;

    /// `run` is a private folder for the socket and the lock.
    pub fn new(data: PathBuf, run: PathBuf) -> Self {
        Self { data, run }
    }

    pub fn exists(&self) -> bool {
        self.data.exists()
    }

    /// Creates the cluster from the Postgres in `prefix`: whole and on the disk, or not at all.
    pub fn create(&self, prefix: &Path) -> Result<()> {
        let (template, draft) = (prefix.join(TEMPLATE), self.data.with_extension("new"));
        remove_folder(&draft)?;
        let mut copies = Vec::new();
        for entry in WalkDir::new(&template) {
            let entry = entry?;
            let copy = draft.join(entry.path().strip_prefix(&template)?);
            if entry.file_type().is_dir() {
                DirBuilder::new().recursive(true).mode(0o700).create(&copy)?;
            } else {
                fs::copy(entry.path(), &copy)?;
                fs::set_permissions(&copy, Permissions::from_mode(0o600))?;
            }
            copies.push(copy);
        }
        flush(&copies)?;
        fs::rename(&draft, &self.data)?;
        Ok(flush(&[self.data.join("..")])?)
    }

    /// Where the socket is: with the installation if the path fits, else in a folder of its own under `/tmp`.
    pub fn socket_folder(&self) -> PathBuf {
        if self.run.join(format!(".s.PGSQL.{}", Self::PORT)).as_os_str().len() <= LONGEST_SOCKET {
            return self.run.clone();
        }
        let digest = Sha256::digest(self.run.as_os_str().as_bytes());
        format!("/tmp/kcap-{}-{}", geteuid().as_raw(), hex::encode(&digest[..8])).into()
    }

    /// Whoever reaches the socket is trusted, so its folder must be ours alone.
    pub(crate) fn prepare_socket_folder(&self) -> Result<()> {
        let folder = self.socket_folder();
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let found = fs::symlink_metadata(&folder)?;
        let ours = found.is_dir() && found.uid() == geteuid().as_raw();
        ensure!(ours, "{} is not a folder of yours; remove it", folder.display());
        Ok(fs::set_permissions(&folder, Permissions::from_mode(0o700))?)
    }

    /// Every process of a running Postgres holds this lock.
    fn lock_file(&self) -> PathBuf {
        self.run.join("postgres.lock")
    }

    pub fn is_running(&self) -> bool {
        lock::is_held(&self.lock_file())
    }

    /// The main process, as Postgres last wrote it down, and whether it takes connections.
    pub(crate) fn postmaster(&self) -> Option<(Pid, bool)> {
        let written = fs::read_to_string(self.data.join("postmaster.pid")).ok()?;
        let pid = written.lines().next()?.parse().ok().filter(|pid| *pid > 1)?;
        Some((Pid::from_raw(pid)?, written.lines().nth(7).is_some_and(|state| state.trim() == "ready")))
    }

    /// Stops whatever runs on this cluster, an earlier server's orphan included.
    pub async fn stop(&self) -> Result<()> {
        if self.is_running() {
            self.seize().await?;
        }
        if self.socket_folder() != self.run {
            // Fails, and should, if the folder is not empty.
            let _ = fs::remove_dir(self.socket_folder());
        }
        Ok(())
    }

    /// Takes the lock, stopping the Postgres that holds it: cleanly if it will, else at once.
    pub(crate) async fn seize(&self) -> Result<File> {
        for signal in [Signal::INT, Signal::QUIT] {
            if let Some((pid, _)) = self.postmaster().filter(|_| self.is_running()) {
                // It may have died already, leaving children that are about to notice.
                let _ = kill_process(pid, signal);
            }
            if let Some(lock) = lock::take(&self.lock_file(), Duration::from_secs(20)).await? {
                return Ok(lock);
            }
        }
        anyhow::bail!("the Postgres on {} does not stop; end its processes", self.data.display())
    }
}

/// Many threads, because the disk serves flushes that arrive together with one write of its journal.
fn flush(paths: &[PathBuf]) -> std::io::Result<()> {
    std::thread::scope(|scope| {
        let flush_all = |some: &[PathBuf]| some.iter().try_for_each(|path| File::open(path)?.sync_all());
        let threads: Vec<_> = paths.chunks(32).map(|some| scope.spawn(move || flush_all(some))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("flushing does not panic"))
    })
}

pub(crate) async fn make_template(prefix: &Path) -> Result<()> {
    let (template, account) = (prefix.join(TEMPLATE), Account::for_postgres()?);
    fs::create_dir(&template)?;
    account.give(&template)?;
    let mut initdb = account.command(&prefix.join("bin/initdb"));
    initdb.arg("--pgdata").arg(&template).args(["--username", Cluster::USER]);
    initdb.args(["--encoding=UTF8", "--locale=C", "--auth-local=trust", "--auth-host=reject"]);
    initdb.args(["--wal-segsize=4", "--data-checksums", "--no-sync"]);
    let output = initdb.kill_on_drop(true).output().await.context("cannot run initdb")?;
    ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    // It holds nothing private, and other users may share the runtime folder.
    for entry in WalkDir::new(&template) {
        let entry = entry?;
        let mode = if entry.file_type().is_dir() { 0o755 } else { 0o644 };
        fs::set_permissions(entry.path(), Permissions::from_mode(mode))?;
    }
    Ok(())
}
