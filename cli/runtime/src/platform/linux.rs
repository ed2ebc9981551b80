//! Linux.

use std::{
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
};

use anyhow::{Result, bail};
use rustix::{
    fs::{Mode, OFlags},
    process::{Gid, Uid, getpid, set_child_subreaper},
    thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets, UnshareFlags},
};

use super::{Account, Enter, Process};

pub const BROWSER_OPENER: &str = "xdg-open";
pub const POSTGRES_SETTINGS: &[&str] = &[];
const NOBODY: u32 = 65534;

pub(super) fn stand_in_for_root() -> Result<Account> {
    for (uid, enter) in [(0, look_like_nobody as Enter), (NOBODY, become_nobody)] {
        let mut trial = Command::new("/bin/sh");
        // SAFETY: both only make system calls.
        let tried = unsafe { trial.pre_exec(enter) }.args(["-c", ":"]).status();
        if tried.is_ok_and(|status| status.success()) {
            return Ok(Account { uid, enter: Some(enter) });
        }
    }
    bail!("Postgres refuses to run as root, and root cannot change user here; use another user, or --database-url")
}

/// In a user namespace where root appears as `nobody`, the files stay root's.
fn look_like_nobody() -> io::Result<()> {
    // SAFETY: the child of a fork has one thread, and its descriptor table is not what is unshared.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWUSER)? };
    let maps =
        [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", "65534 0 1"), (c"/proc/self/gid_map", "65534 0 1")];
    for (file, line) in maps {
        rustix::io::write(rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?, line.as_bytes())?;
    }
    Ok(())
}

/// For containers without user namespaces. Postgres keeps one of root's rights, that of passing file permissions,
/// so the installation stays closed to every other process that runs as `nobody`.
fn become_nobody() -> io::Result<()> {
    thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_gid(Gid::from_raw(NOBODY))?;
    thread::set_thread_uid(Uid::from_raw(NOBODY))?;
    let kept = CapabilitySet::DAC_OVERRIDE;
    thread::set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
    Ok(thread::configure_capability_in_ambient_set(kept, true)?)
}

/// Writes out all that is waiting for the disk that holds `path`.
pub fn flush_disk(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}

/// The process that listens on a TCP port, if this user may see it.
pub fn port_holder(port: u16) -> Option<Process> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let socket = tables.iter().flat_map(|table| table.lines()).find_map(|row| {
        let [_, address, _, LISTENING, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        address.ends_with(&format!(":{port:04X}")).then(|| format!("socket:[{inode}]"))
    })?;
    pids().find_map(|pid| {
        let mut open = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        open.find(|file| fs::read_link(file.path()).is_ok_and(|target| target == Path::new(&socket)))?;
        process(pid)
    })
}

pub fn process(pid: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (command, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some(Process { pid, command: command.into(), parent: rest.split_whitespace().nth(1)?.parse().ok()? })
}

/// From now on, a descendant whose parent ends becomes one of this process's [`children`].
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

pub fn children() -> Vec<Process> {
    pids().filter_map(process).filter(|found| found.parent == std::process::id()).collect()
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
