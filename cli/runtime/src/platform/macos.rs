//! macOS.

use std::{io, mem::MaybeUninit, path::Path, process::Command};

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
    let listed = Command::new("/usr/sbin/lsof").args(["-nP", &format!("-iTCP:{port}"), "-sTCP:LISTEN", "-t"]).output();
    let listed = String::from_utf8(listed.ok()?.stdout).ok()?;
    process(listed.lines().next()?.parse().ok()?)
}

pub fn process(pid: u32) -> Option<Process> {
    let (mut info, size) = (MaybeUninit::<libc::proc_bsdinfo>::zeroed(), size_of::<libc::proc_bsdinfo>() as i32);
    // SAFETY: the pointer and the size are those of `info`, which holds only numbers and so is valid when zeroed.
    let (written, info) = unsafe {
        let written =
            libc::proc_pidinfo(pid.try_into().ok()?, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size);
        (written, info.assume_init())
    };
    let name: Vec<u8> = info.pbi_comm.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
    (written == size).then(|| Process { pid, command: String::from_utf8_lossy(&name).into(), parent: info.pbi_ppid })
}

/// macOS gives every orphan to launchd.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Those that [`adopt_orphans`] would have brought: none.
pub fn children() -> Vec<Process> {
    Vec::new()
}
