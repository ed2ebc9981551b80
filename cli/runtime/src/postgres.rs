//! The Postgres process: its settings, its start, and its restart when it dies.

use std::{
    fs,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStderr},
    time::sleep,
};

use crate::{
    Cluster,
    platform::{Account, POSTGRES_SETTINGS},
};

/// Given on the command line, so that a newer kcap's settings reach an older cluster.
const SETTINGS: &[&str] = &[
    "listen_addresses=",
    "timezone=UTC",
    "log_timezone=UTC",
    "fsync=on",
    // Memory. The system's page cache does the caching, and gives the memory back.
    "shared_buffers=10MB",
    "wal_buffers=1MB",
    "work_mem=8MB",
    "maintenance_work_mem=32MB",
    "max_connections=20",
    // A restore drops and creates every object in one transaction.
    "max_locks_per_transaction=256",
    "huge_pages=off",
    // systemd empties a user's /dev/shm at their last logout, after which Postgres would refuse every connection.
    "dynamic_shared_memory_type=mmap",
    // Processes.
    "io_method=sync",
    "max_worker_processes=0",
    "max_parallel_workers_per_gather=0",
    "max_parallel_maintenance_workers=0",
    "max_logical_replication_workers=0",
    "autovacuum_worker_slots=1",
    "autovacuum_max_workers=1",
    // The server vacuums what has changed as soon as no import needs the memory. This only catches what it leaves.
    "autovacuum_naptime=30min",
    "bgwriter_delay=10s",
    "jit=off",
    "random_page_cost=1.1",
    // The write-ahead log. A recycled segment would keep deleted text, and its room on the disk.
    "wal_level=minimal",
    "max_wal_senders=0",
    "min_wal_size=8MB",
    // Each checkpoint has every index page logged whole again. The server asks for one when an import is over.
    "max_wal_size=256MB",
    "wal_recycle=off",
    "wal_init_zero=off",
    "wal_compression=lz4",
    "default_toast_compression=lz4",
    // Statements, their parameters and an error's details hold recorded text.
    "log_statement=none",
    "log_min_error_statement=panic",
    "log_parameter_max_length=0",
    "log_error_verbosity=terse",
    "log_checkpoints=off",
    "checkpoint_warning=0",
    "log_line_prefix=",
];
const RESTART_TRIES: u32 = 5;

pub struct Postgres {
    cluster: Cluster,
    prefix: PathBuf,
    process: Child,
}

impl Postgres {
    /// Starts the Postgres in `prefix`, in place of any orphan, and waits until it takes connections.
    pub async fn start(cluster: Cluster, prefix: PathBuf) -> Result<Self> {
        let lock = cluster.seize().await?;
        cluster.prepare_socket_folder()?;
        let sockets = cluster.socket_folder();
        // The lock shows that these are stale. Postgres would believe them if their pid had been reused.
        let _ = fs::remove_file(cluster.data.join("postmaster.pid"));
        let _ = fs::remove_file(sockets.join(format!(".s.PGSQL.{}.lock", Cluster::PORT)));

        let account = Account::for_postgres()?;
        account.give(&cluster.data).with_context(|| format!("cannot open {}", cluster.data.display()))?;
        let mut command = account.command(&prefix.join("bin/postgres"));
        command.arg("-D").arg(&cluster.data).args(["-p", &Cluster::PORT.to_string()]);
        command.arg("-k").arg(format!("\"{}\"", sockets.to_string_lossy().replace('"', "\"\"")));
        command.args(SETTINGS.iter().chain(POSTGRES_SETTINGS).flat_map(|setting| ["-c", setting]));
        // As its standard input, the lock passes to Postgres and each of its children, and to nothing else.
        command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut process = command.spawn().context("cannot run Postgres; run `kcap setup --local` to fetch it")?;
        drop(command);
        tokio::spawn(relay_log(process.stderr.take().context("Postgres has no log")?));

        while !cluster.postmaster().is_some_and(|(_, ready)| ready) {
            if let Some(status) = process.try_wait()? {
                // Lets the relay log the reason first.
                sleep(Duration::from_millis(50)).await;
                bail!("Postgres did not start ({status})");
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(Self { cluster, prefix, process })
    }

    /// Starts Postgres again whenever it dies. Returns only once that has failed several times running.
    pub async fn keep_running(&mut self) -> anyhow::Error {
        let mut tries = 0;
        loop {
            let since = Instant::now();
            let status = self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
            tries = if since.elapsed() > Duration::from_secs(10) { 0 } else { tries + 1 };
            if tries > RESTART_TRIES {
                return anyhow::anyhow!("Postgres keeps stopping ({status})");
            }
            tracing::warn!("Postgres stopped ({status}); starting it again");
            sleep(Duration::from_millis(200) * tries).await;
            match Self::start(self.cluster.clone(), self.prefix.clone()).await {
                Ok(restarted) => *self = restarted,
                Err(error) => tracing::error!("{error:#}"),
            }
        }
    }
}

async fn relay_log(log: ChildStderr) {
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        tracing::info!(target: "postgres", "{}", String::from_utf8_lossy(&line));
    }
}
