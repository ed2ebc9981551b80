//! `kcap hook`: what an agent runs at each event. It leaves a note in the spool, and never fails.

use std::{
    env,
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read, Write},
    path::Path,
    process::ExitCode,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use kcap_api::{SessionId, Time, ingest::HookRecord, text::one_line};
use kcap_harness::{Harness, hook::Payload};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    approval, briefing, installation,
    paths::{Paths, create_private_dir},
    recorder::spool::Entry,
};

/// A session that is resumed after this long is briefed again.
const MARK_LIFE: Duration = Duration::from_hours(30 * 24);
/// How long to wait for the event. An agent writes it at once.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long to wait after it for the agent to close the pipe, which it may count as an error if we close it first.
const PARTING: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Reads the event as JSON on stdin, and always exits 0. `kcap plugin install` sets this up.")]
pub struct Args {
    /// The agent whose settings hold the hook, such as --claude, and then the event if the input does not name it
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
    let mut payload = read_payload()?;
    if env::var_os("KCAP_OWN_RUN").is_some_and(|mark| !mark.is_empty()) || payload.is_subagents() {
        return Ok(());
    }
    let named = flags.iter().find_map(|flag| kcap_harness::by_id(flag.strip_prefix("--")?));
    let agent = payload.sender(named).context("the event is from an agent that kcap does not record")?;
    if let [_, event] = flags
        && !event.starts_with('-')
    {
        payload.hook_event_name.clone_from(event);
    }
    let hook = HookRecord {
        at: Time::now(),
        signal: payload.signal(),
        event: one_line(&payload.hook_event_name, 60),
        source: payload.source.as_deref().map(|source| one_line(source, 60)),
        decision: None,
    };
    let usage = agent.wire().usage(&payload).map(|usage| usage.to_record());
    let spooled = Entry::new(agent.id(), &payload, hook).write_with(paths, usage);
    // An agent that runs another's hook expects other answers, and gets them from its own.
    let is_own_hook = named.is_some_and(|named| named.id() == agent.id());
    let asks = matches!(payload.hook_event_name.as_str(), "PreToolUse" | "PermissionRequest");
    let decision = (is_own_hook && asks).then(|| approval::on_hook(paths, agent.id(), &payload)).flatten();
    installation::revive_if_down(paths);
    if matches!(payload.hook_event_name.as_str(), "PostToolUse" | "Stop") {
        // This only sends the plan documents that were edited.
        briefing::on_hook(paths, agent.id(), &payload);
    }
    if let Some(answer) = decision.or_else(|| is_own_hook.then(|| brief(paths, agent, payload))?) {
        writeln!(io::stdout(), "{answer}")?;
    }
    spooled
}

/// Context for the session, in the agent's own shape, if this is the event at which it takes that.
fn brief(paths: &Paths, agent: &dyn Harness, mut payload: Payload) -> Option<String> {
    let way = agent.wire().briefing().filter(|way| way.event == payload.hook_event_name)?;
    if way.event != "SessionStart" {
        mark_briefed(paths, &payload.session_id).ok()?;
        (payload.hook_event_name, payload.source) = ("SessionStart".into(), None);
    }
    payload.source = payload.source.filter(|source| source != "new").or(Some("startup".into()));
    let text = briefing::on_hook(paths, agent.id(), &payload);
    // Only Claude Code and Codex have approvals, and both show this field to the user.
    let cwd = payload.cwd.as_deref().filter(|_| matches!(agent.id(), "claude" | "codex"));
    let notices = cwd.map(|cwd| approval::notices(paths, Path::new(cwd))).unwrap_or_default();
    let context = text.into_iter().chain(notices.clone()).reduce(|all, more| format!("{all}\n\n{more}"));
    let answer = (way.answer)(&context?);
    if notices.is_empty() {
        return Some(answer);
    }
    let mut answer: Map<String, Value> = serde_json::from_str(&answer).ok()?;
    answer.insert("systemMessage".into(), notices.join("\n").into());
    Some(Value::from(answer).to_string())
}

/// Fails if the session has been briefed.
fn mark_briefed(paths: &Paths, session: &SessionId) -> Result<()> {
    let marks = paths.root.join("briefed");
    ensure!(paths.root.is_dir(), installation::NOT_SET_UP);
    create_private_dir(&marks)?;
    File::create_new(marks.join(session.as_str()))?;
    for mark in marks.read_dir()?.flatten() {
        if mark.metadata().is_ok_and(|mark| mark.modified().is_ok_and(|at| at + MARK_LIFE < SystemTime::now())) {
            let _ = fs::remove_file(mark.path());
        }
    }
    Ok(())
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
