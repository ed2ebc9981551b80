//! macOS.

use std::{io, path::Path, process::Command};

use anyhow::{Result, bail};

use super::{Account, Process};

pub const BROWSER_OPENER: &str = "open";
/// With any other method, a commit can still be in the drive's cache when it is acknowledged.
pub const POSTGRES_SETTINGS: &[&str] = &["wal_sync_method=fsync_writethrough"];

pub(super) fn stand_in_for_root() -> Result<Account> {
    bail!("Postgres refuses to run as root; run kcap without sudo, or pass --database-url")
}

/// Writes out all that is waiting for the disk. macOS cannot do so for one disk alone.
pub fn flush_disk(_: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

/// The process that listens on a TCP port, if this user may see it.
pub fn port_holder(port: u16) -> Option<Process> {
    let listed =
        Command::new("/usr/sbin/lsof").args(["-nP", &format!("-iTCP:{port}"), "-sTCP:LISTEN", "-Fpc"]).output();
    let listed = String::from_utf8(listed.ok()?.stdout).ok()?;
    let field = |letter: char| listed.lines().find_map(|line| line.strip_prefix(letter));
    Some(Process { pid: field('p')?.parse().ok()?, command: field('c')?.to_owned() })
}
