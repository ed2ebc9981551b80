//! `kcap record`: runs an MCP server, passes its traffic on untouched, and records the tool calls in it.

mod outbox;
mod traffic;

use std::{
    env,
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use kcap_api::{Time, Vendor, ingest::MAX_RECORD_BYTES};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedSender, unbounded_channel},
};

use self::{
    outbox::Outbox,
    traffic::{Line, Side, Traffic},
};
use crate::paths::Paths;

/// How long a process that the server left behind may hold its output open.
const PARTING: Duration = Duration::from_secs(1);
/// Leaves room for a message to grow as it becomes an event.
const LONGEST_LINE: usize = MAX_RECORD_BYTES / 2;

#[derive(clap::Args)]
#[command(
    after_help = "Put it in front of an MCP server's command in a client that kcap cannot otherwise record. Each \
run with a tool call is one session. The server runs whether or not kcap's is up, and its exit code is passed on.

Example:
  kcap record -- npx some-mcp-server --flag"
)]
pub struct Args {
    /// The agent to file the session under
    #[arg(long, default_value = "mcp", value_name = "ID")]
    agent: Vendor,
    /// The session's title [default: the names of the client and the server]
    #[arg(long, alias = "name")]
    title: Option<String>,
    /// The MCP server's command
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let code = runtime.block_on(self.proxy(paths));
        // A read of stdin cannot be cancelled, and the client may never close it.
        runtime.shutdown_background();
        code
    }

    async fn proxy(self, paths: &Paths) -> Result<ExitCode> {
        let (program, arguments) = self.command.split_first().context("give a command after --")?;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let child = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("the server has no pipes")?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).context("the server has no id")?;

        let (seen, lines) = unbounded_channel();
        let requests = tokio::spawn(pump(Side::Client, io::stdin(), input, seen.clone()));
        let mut answers = tokio::spawn(pump(Side::Server, output, io::stdout(), seen));
        let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
        let traffic = Traffic::new(self.agent, self.title, name, env::current_dir()?)?;
        // On a thread of its own, so that recording never holds up the traffic.
        let (paths, folder) = (paths.clone(), traffic.folder.clone());
        let recording = tokio::task::spawn_blocking(move || {
            let handle = tokio::runtime::Handle::current();
            handle.block_on(async { Outbox::open(paths, &folder)?.drain(traffic, lines).await })
        });
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                _ = terminate.recv() => kill_process(pid, Signal::TERM)?,
                _ = interrupt.recv() => kill_process(pid, Signal::INT)?,
            }
        };
        let _ = tokio::time::timeout(PARTING, &mut answers).await;
        requests.abort();
        answers.abort();
        if let Err(error) = recording.await? {
            crate::show::note(format_args!("kcap did not record this run: {error:#}"));
        }
        Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }
}

/// Copies bytes as they come, and tells of each line before the other side can answer it.
async fn pump(
    side: Side,
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    seen: UnboundedSender<Line>,
) -> io::Result<()> {
    let (mut buffer, mut line, mut is_cut) = (vec![0; 64 << 10], Vec::new(), false);
    loop {
        let read = from.read(&mut buffer).await?;
        for piece in buffer[..read].split_inclusive(|&byte| byte == b'\n').chain((read == 0).then_some(&b"\n"[..])) {
            is_cut |= line.len() + piece.len() > LONGEST_LINE;
            if !is_cut {
                line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let bytes = (!std::mem::take(&mut is_cut)).then_some(std::mem::take(&mut line));
                let _ = seen.send(Line { side, at: Time::now(), bytes });
            }
        }
        if read == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..read]).await?;
        to.flush().await?;
    }
}
