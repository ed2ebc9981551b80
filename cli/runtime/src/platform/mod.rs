//! What differs between Linux and macOS, and the few calls that need `unsafe`.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::{
    io,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::Command,
};

use anyhow::Result;
use rustix::process::{geteuid, setsid};
pub(crate) use system::{POSTGRES_SETTINGS, flush_disk};
pub use system::{adopt_orphans, children, port_holder, process};
use walkdir::WalkDir;

/// Opens a web address in the user's browser.
pub const BROWSER_OPENER: &str = system::BROWSER_OPENER;

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    /// The name of its program, cut to 15 bytes or so.
    pub command: String,
    pub parent: u32,
}

/// Who Postgres runs as, since it refuses to run as root.
pub(crate) struct Account {
    /// The owner of its files, as we see them.
    uid: u32,
    enter: Option<Enter>,
}

/// Changes a child's user before it runs its program.
type Enter = fn() -> io::Result<()>;

impl Account {
    pub fn for_postgres() -> Result<Self> {
        match geteuid() {
            user if user.is_root() => system::stand_in_for_root(),
            user => Ok(Self { uid: user.as_raw(), enter: None }),
        }
    }

    /// A command that runs as this account, and sees none of our environment.
    pub fn command(&self, program: &Path) -> tokio::process::Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").current_dir("/");
        if let Some(enter) = self.enter {
            // SAFETY: each `enter` only makes system calls, which is safe between fork and exec.
            unsafe { command.pre_exec(enter) };
        }
        command.into()
    }

    /// Makes this account the owner of a folder and all in it.
    pub fn give(&self, folder: &Path) -> Result<()> {
        if folder.metadata()?.uid() != self.uid {
            // The folder itself goes last, so that an interrupted change is made again.
            for entry in WalkDir::new(folder).contents_first(true) {
                std::os::unix::fs::lchown(entry?.path(), Some(self.uid), None)?;
            }
        }
        Ok(())
    }
}

/// Makes a command outlive its caller's terminal, and keep none of its caller's pipes open.
pub fn detach(command: &mut Command) -> &mut Command {
    let leave = || {
        setsid()?;
        for descriptor in 3..1024 {
            // SAFETY: this changes a flag of a descriptor, or fails if there is none.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: `leave` only makes system calls.
    unsafe { command.pre_exec(leave) }
}

/// Sends all that this process writes to standard error, panics included, to a file.
pub fn redirect_stderr(file: &std::fs::File) -> io::Result<()> {
    // SAFETY: both descriptors are open, and standard error stays so.
    match unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(file), libc::STDERR_FILENO) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
