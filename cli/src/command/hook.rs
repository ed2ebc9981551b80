//! `kcap hook`: what an agent runs at each event. It leaves a note in the spool, and never fails.

use std::{
    env,
    io::{self, BufReader, ErrorKind, Read},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use kcap_api::{Time, ingest::HookRecord, text::one_line};
use kcap_harness::hook::Payload;
use serde::Deserialize;

use crate::{installation, paths::Paths, recorder::spool::Entry};

/// How long to wait for the event. An agent writes it at once.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long to wait after it for the agent to close the pipe, which it may count as an error if we close it first.
const PARTING: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Reads the event as JSON on stdin, and always exits 0. `kcap plugin install` sets this up.")]
pub struct Args {
    /// The agent whose settings hold the hook, as --claude or --codex. Anything else is ignored
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "--AGENT")]
    flags: Vec<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        // Whatever goes wrong, the agent must not hear of it. The recorder reads the transcript without hooks too.
        let _ = take(paths, &self.flags);
        Ok(ExitCode::SUCCESS)
    }
}

/// Handles `kcap hook` before the command tree is built, which takes longer than the hook itself.
pub fn shortcut() -> Option<ExitCode> {
    let mut words = env::args_os().skip(1);
    words.next().filter(|command| command == "hook")?;
    let flags: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    if flags.iter().any(|flag| flag == "--help" || flag == "-h") {
        return None;
    }
    Some(Paths::from_env().and_then(|paths| Args { flags }.run(&paths)).unwrap_or(ExitCode::SUCCESS))
}

fn take(paths: &Paths, flags: &[String]) -> Result<()> {
    let payload = read_payload()?;
    if env::var_os("KCAP_OWN_RUN").is_some_and(|mark| !mark.is_empty()) {
        return Ok(());
    }
    let named = flags.iter().find_map(|flag| kcap_harness::by_id(flag.strip_prefix("--")?));
    let agent = payload.sender(named).context("the event is from an agent that kcap does not record")?;
    let hook = HookRecord {
        at: Time::now(),
        signal: payload.signal(),
        event: one_line(&payload.hook_event_name, 60),
        source: payload.source.as_deref().map(|source| one_line(source, 60)),
    };
    let Payload { session_id, cwd, transcript_path: transcript, .. } = payload;
    let spooled = Entry { agent: agent.id().into(), session_id, cwd, transcript, hook }.write(paths);
    installation::revive_if_down(paths);
    // An answer to the agent, such as context for a new session or a decision on a tool call, belongs here, on stdout.
    spooled
}

/// Streams through the event, so a large tool result is never held.
fn read_payload() -> Result<Payload> {
    let mut input = BufReader::with_capacity(16 << 10, Input { deadline: Instant::now() + PATIENCE });
    let payload = Payload::deserialize(&mut serde_json::Deserializer::from_reader(&mut input));
    input.get_mut().deadline = Instant::now() + PARTING;
    let _ = io::copy(&mut input, &mut io::sink());
    Ok(payload?)
}

/// Stdin, until a deadline.
struct Input {
    deadline: Instant,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now()).as_millis() as i32;
        let mut stdin = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one `pollfd` that outlives the call.
        if left == 0 || unsafe { libc::poll(&mut stdin, 1, left) } < 1 {
            return Err(ErrorKind::TimedOut.into());
        }
        Ok(rustix::io::read(io::stdin(), buffer)?)
    }
}
