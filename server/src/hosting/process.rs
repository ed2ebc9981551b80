//! A program run under the guard, which leaves nothing of it behind when the server lets go or dies.

use std::{
    io,
    os::{fd::OwnedFd, unix::net},
    path::Path,
    process::Stdio,
    time::Duration,
};

use kcap_api::{hosting::Environment, text::one_line};
use tokio::{
    io::AsyncReadExt,
    net::{UnixStream, unix::OwnedWriteHalf},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};

use crate::App;

/// The guard is done well within this.
const PATIENCE: Duration = Duration::from_secs(5);
const KEPT_BYTES: usize = 16 << 10;

pub(super) struct Process {
    guard: Child,
    /// The kernel closes this however the server ends.
    lifeline: Option<OwnedWriteHalf>,
    /// The end of its standard error.
    complaints: watch::Receiver<Vec<u8>>,
}

impl Process {
    pub fn spawn(
        app: &App,
        program: &Path,
        args: &[String],
        cwd: &Path,
        environment: &Environment,
    ) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (mut errors, lifeline) = UnixStream::from_std(ours)?.into_split();
        let mut command = Command::from(app.settings.machine.guard());
        command.arg(program).args(args).current_dir(cwd).env_clear().envs(environment);
        let mut guard = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(OwnedFd::from(theirs)).spawn()?;
        let (input, output) = guard.stdin.take().zip(guard.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;

        let (keep, complaints) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut piece = vec![0; KEPT_BYTES];
            while let Ok(length @ 1..) = errors.read(&mut piece).await {
                keep.send_modify(|kept| {
                    kept.extend(&piece[..length]);
                    // Whole lines go, or the rest of a secret could not be recognised.
                    if let Some(excess) = kept.len().checked_sub(KEPT_BYTES) {
                        kept.drain(..memchr::memchr(b'\n', &kept[excess..]).map_or(kept.len(), |end| excess + end));
                    }
                });
                // An agent that floods waits for the server, and not the other way round.
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        });
        Ok((Self { guard, lifeline: Some(lifeline), complaints }, input, output))
    }

    /// Every process of the program descends from this one.
    pub fn pid(&self) -> Option<u32> {
        self.guard.id()
    }

    pub async fn end(&mut self) {
        self.lifeline = None;
        if timeout(PATIENCE, self.guard.wait()).await.is_err() {
            let _ = self.guard.kill().await;
        }
        let _ = timeout(Duration::from_secs(1), self.complaints.wait_for(|_| false)).await;
    }

    /// The last lines of its standard error, redacted.
    pub fn last_words(&self, app: &App) -> String {
        let printed = String::from_utf8_lossy(&self.complaints.borrow()).into_owned();
        let printed = app.redactor().text(&printed);
        let is_message = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("at ");
        let lines: Vec<_> = printed.lines().filter(is_message).map(|line| one_line(line, 300)).collect();
        lines[lines.len().saturating_sub(4)..].join(" | ")
    }
}
