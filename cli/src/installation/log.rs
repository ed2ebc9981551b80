//! The server's log, which holds Postgres's too.

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::Mutex,
};

use anyhow::{Context, Result};
use kcap_runtime::platform;
use tracing_subscriber::EnvFilter;

use crate::paths::{Paths, create_private_dir};

const LARGEST: u64 = 4 << 20;

pub fn file(paths: &Paths) -> PathBuf {
    paths.logs().join("server.log")
}

fn older_file(paths: &Paths) -> PathBuf {
    paths.logs().join("server.log.1")
}

fn subscribe(before_each_line: impl Fn() + Send + Sync + 'static) {
    let filter = EnvFilter::try_from_env("KCAP_LOG").unwrap_or_else(|_| "info,sqlx=error,tantivy=warn,ort=warn".into());
    let writer = move || {
        before_each_line();
        io::stderr()
    };
    let format = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(io::stderr().is_terminal());
    // Reporting a failed write, as on a full disk, would panic.
    format.log_internal_errors(false).with_writer(writer).init();
}

pub fn to_terminal() {
    subscribe(|| {});
}

pub fn to_file(paths: &Paths) -> Result<()> {
    create_private_dir(&paths.logs())?;
    let (current, older) = (file(paths), older_file(paths));
    let log = File::options().create(true).append(true).mode(0o600).open(&current);
    let log = log.with_context(|| format!("cannot write {}", current.display()))?;
    platform::redirect_stderr(&log)?;
    let log = Mutex::new(log);
    subscribe(move || {
        if let Ok(log) = log.lock()
            && log.metadata().is_ok_and(|found| found.len() > LARGEST)
        {
            // Copied and emptied, not renamed, so that standard error stays on it. There is nowhere to report a failure.
            let _ = fs::copy(&current, &older);
            let _ = log.set_len(0);
        }
    });
    Ok(())
}

/// The last lines, reaching into the older file if need be.
pub fn tail(paths: &Paths, count: usize) -> Vec<String> {
    let bytes = [older_file(paths), file(paths)].map(|file| fs::read(file).unwrap_or_default()).concat();
    let mut lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().rev().take(count).map(str::to_owned).collect();
    lines.reverse();
    lines
}
