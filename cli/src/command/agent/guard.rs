//! `kcap agent guard`: runs a hosted agent, and makes sure that none of its processes outlives the server.
//!
//! Its standard error is a socket to the server, which ends when the server lets go of the agent or dies in any way.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Command, ExitCode, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kcap_runtime::platform;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use crate::{command::block_on, installation::interruption};

/// First for the agent to notice that its input has ended, and then for it to act on SIGTERM.
const PATIENCE: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    args: Vec<OsString>,
}

enum Event {
    Ended(WaitStatus),
    Stop,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // Out of reach of the signals that a terminal sends the server.
        let _ = process::setsid();
        // The server's own mask would make every file that the agent writes private.
        process::umask(0o022.into());
        platform::adopt_orphans()?;

        let mut command = Command::new(&self.program);
        // This process can be killed too, as when every kcap is.
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is async-signal-safe.
        unsafe {
            command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let spawned = command.args(&self.args).process_group(0).stderr(Stdio::piped()).spawn();
        let mut agent = spawned.with_context(|| format!("cannot run {}", self.program.display()))?;
        let pid = Pid::from_child(&agent);

        let mut complaints = agent.stderr.take().context("the agent has no standard error")?;
        let (relaying, relayed) = mpsc::channel::<()>();
        thread::spawn(move || drop((io::copy(&mut complaints, &mut io::stderr()), relaying)));
        let events = watch(pid)?;

        let mut status = None;
        if let Ok(Event::Ended(ended)) = events.recv() {
            status = Some(ended);
        }
        for (patience, signal) in PATIENCE.into_iter().zip([Signal::TERM, Signal::KILL]) {
            if status.is_none()
                && let Ok(Event::Ended(ended)) = events.recv_timeout(patience)
            {
                status = Some(ended);
            }
            let _ = process::kill_process_group(pid, signal);
        }
        end_descendants();

        let _ = relayed.recv_timeout(Duration::from_millis(200));
        let signalled = || Some(format!("signal {}", status?.terminating_signal()?));
        let how =
            status.and_then(|status| status.exit_status()).map(|code| format!("exit code {code}")).or_else(signalled);
        let _ = io::Write::write_all(&mut io::stderr(), format!("\n{}\n", how.unwrap_or_default()).as_bytes());
        Ok(ExitCode::SUCCESS)
    }
}

fn watch(agent: Pid) -> Result<mpsc::Receiver<Event>> {
    let (event, events) = mpsc::channel();
    let (ended, let_go) = (event.clone(), event.clone());
    // Orphans become children of this process, and are collected here too.
    thread::spawn(move || {
        loop {
            match process::wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == agent => drop(ended.send(Event::Ended(status))),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(_) => return,
            }
        }
    });
    let mut lifeline = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    thread::spawn(move || drop((lifeline.read_to_end(&mut Vec::new()), let_go.send(Event::Stop))));
    thread::spawn(move || {
        block_on(async {
            interruption()?.await;
            Ok(event.send(Event::Stop)?)
        })
    });
    Ok(events)
}

/// Kills this process's children until it has none: each one's own then become its children. Only Linux allows that.
fn end_descendants() {
    // A child that changed its user cannot be killed, and is not waited for long.
    for _ in 0..100 {
        let children: Vec<_> =
            platform::children().iter().filter_map(|child| Pid::from_raw(child.pid as i32)).collect();
        if children.is_empty() {
            return;
        }
        children.into_iter().for_each(|child| _ = process::kill_process(child, Signal::KILL));
        thread::sleep(Duration::from_millis(10));
    }
}
