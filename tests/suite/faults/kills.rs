//! SIGKILL at random points.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{assert_arrives, recording, with_turn};
use crate::{
    custody::{
        found, machine_of, raw,
        upgrade::{BROKEN, build, version},
    },
    lifecycle::{server_pid, signal},
    support::{
        http::RUNTIME,
        installation::{Installation, eventually},
        transcripts::Claude,
    },
};

#[derive(Debug, Clone, Copy)]
enum Victim {
    Server,
    Postgres,
    /// As in a power cut.
    ServerAndPostgres,
    Recorder,
}

/// Sends a session a turn at a time, and remembers how much of it was acknowledged.
struct Sender {
    session: Claude,
    acknowledged: usize,
}

impl Sender {
    fn new(number: u32) -> Self {
        Self { session: Claude::new(number), acknowledged: 0 }
    }

    /// Sends the next turn, or the last one again if it got no answer. Returns whether it was acknowledged.
    fn send(&mut self, kcap: &Installation) -> bool {
        self.send_within(kcap, Duration::from_secs(60))
    }

    fn send_within(&mut self, kcap: &Installation, patience: Duration) -> bool {
        if self.acknowledged == self.session.records.len() {
            self.session = with_turn(self.session.clone());
        }
        let (id, records) = (&self.session.id, &self.session.records[self.acknowledged..]);
        let shipment = json!({
            "key": id, "kind": "transcript", "vendor": "claude", "session_id": id, "records": records.len(),
            "at": { "generation": 0, "position": self.acknowledged }, "modified_at": "2026-06-01T00:00:00Z",
        });
        let body: String = [&shipment].into_iter().chain(records).map(|line| format!("{line}\n")).collect();
        let request = kcap.request(Method::POST, "/api/ingest").bearer_auth(kcap.token("record")).body(body);
        let answer = RUNTIME
            .block_on(async { request.timeout(patience).send().await?.error_for_status()?.json::<Value>().await });
        let Ok(receipts) = answer else { return false };
        // A conflict would mean that the server lacks something that it has acknowledged.
        assert!(receipts[0]["outcome"] == "stored" || receipts[0]["outcome"] == "duplicate", "{receipts}");
        self.acknowledged = self.session.records.len();
        true
    }

    fn send_until(&mut self, kcap: &Installation, done: &AtomicBool) {
        while !done.load(Relaxed) {
            if !self.send(kcap) {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }

    /// Looks before anything is sent again, which would hide a loss.
    #[track_caller]
    fn assert_nothing_lost(&mut self, kcap: &Installation) {
        let stored =
            eventually("the session is read", || Some(raw(kcap, &self.session.id)).filter(|raw| !raw.is_empty()));
        assert!(stored.len() >= self.acknowledged && self.session.lines().starts_with(&stored), "{stored:#?}");
        eventually("the server takes records again", || self.send(kcap).then_some(()));
        assert_arrives(kcap, &self.session);
    }
}

fn pid_in(file: std::path::PathBuf) -> Option<i64> {
    fs::read_to_string(file).ok()?.lines().next()?.parse().ok()
}

/// Someone else's Postgres is not ours to kill, so there its connections are cut.
fn kill_postgres(kcap: &Installation) {
    match pid_in(kcap.root().join("data/postgres/postmaster.pid")) {
        Some(postmaster) => signal(postmaster, Signal::KILL),
        None => kcap.sql(
            "select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()",
        ),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn killing_the_server_postgres_or_the_recorder_loses_and_doubles_nothing() {
    let mut random = StdRng::seed_from_u64(setting("KCAP_FAULT_SEED", 1));
    let server = recording();
    let laptop = machine_of(&server, "laptop");
    let mut victims = [Victim::Server, Victim::Postgres, Victim::ServerAndPostgres, Victim::Recorder];
    let mut everything = Vec::new();
    for round in 0..setting("KCAP_FAULT_ROUNDS", 4) as u32 {
        let place = round as usize % victims.len();
        if place == 0 {
            victims.shuffle(&mut random);
        }
        let (victim, delay) = (victims[place], Duration::from_micros(random.random_range(0..250_000)));
        println!("round {round}: {victim:?} after {delay:?}");
        let (mut sender, done, pid) = (Sender::new(round * 3), AtomicBool::new(false), server_pid(&server));
        eventually("the server takes records", || sender.send(&server).then_some(()));
        let write = |number, machine: &Installation| {
            let mut session = with_turn(Claude::new(number)).save(machine);
            while !done.load(Relaxed) {
                session = with_turn(session).save(machine);
                thread::sleep(Duration::from_millis(7));
            }
            with_turn(session).save(machine)
        };
        let written = thread::scope(|scope| {
            scope.spawn(|| sender.send_until(&server, &done));
            let writers =
                [scope.spawn(|| write(round * 3 + 1, &server)), scope.spawn(|| write(round * 3 + 2, &laptop))];
            thread::sleep(delay);
            match victim {
                Victim::Server => signal(pid, Signal::KILL),
                Victim::Postgres => kill_postgres(&server),
                Victim::ServerAndPostgres => {
                    kill_postgres(&server);
                    signal(pid, Signal::KILL);
                }
                Victim::Recorder => signal(pid_in(laptop.root().join("run/server.pid")).unwrap(), Signal::KILL),
            }
            done.store(true, Relaxed);
            writers.map(|writer| writer.join().unwrap())
        });
        // Nobody starts anything: the next command does.
        eventually("the recorder is back", || {
            let status: Value = serde_json::from_slice(&laptop.output(&["status", "--json"]).stdout).unwrap();
            (server.output(&["status"]).status.success()
                && status["recorder_running"] == true
                && status["error"].is_null())
            .then_some(())
        });
        sender.assert_nothing_lost(&server);
        written.iter().for_each(|session| assert_arrives(&server, session));
        everything.extend(written.into_iter().chain([sender.session]));
    }
    server.run(&["local", "verify"]);
    for session in &everything {
        assert_arrives(&server, session);
        let last_prompt = session.records[session.records.len() - 2]["message"]["content"].as_str().unwrap();
        assert_eq!(found(&server, last_prompt).first(), Some(&session.id));
    }
    println!("{} lines", everything.iter().map(|session| session.records.len()).sum::<usize>());
}

#[test]
fn a_sender_that_hangs_up_at_any_moment_does_not_disturb_the_next() {
    let (kcap, mut sender) = (Installation::new(), Sender::new(1));
    let mut usual = Duration::ZERO;
    for percent in 0..100 {
        sender.send_within(&kcap, usual * percent / 100);
        assert!(sender.send(&kcap), "after a hang-up {percent}% into a request");
        let began = Instant::now();
        assert!(sender.send(&kcap));
        usual = began.elapsed();
    }
    sender.assert_nothing_lost(&kcap);
}

#[test]
fn an_upgrade_killed_at_any_step_is_finished_or_undone_by_the_next_command() {
    let kcap = Installation::new();
    let steps = ["verified", "stopping", "stopped", "snapshot_taken", "switched", "starting", "ready"];
    let failing = ["starting", "rolling_back", "rolled_back"];
    for (number, (step, quirk)) in
        (1..).zip(steps.map(|step| (step, "")).into_iter().chain(failing.map(|step| (step, BROKEN))))
    {
        let (old, new) = (version(&kcap), format!("{}.0.0", 100 + number));
        let next = build(&kcap, &new, quirk);
        let (mut sender, done) = (Sender::new(number), AtomicBool::new(false));
        assert!(sender.send(&kcap));
        thread::scope(|scope| {
            scope.spawn(|| sender.send_until(&kcap, &done));
            let mut command = kcap.command(&["local", "upgrade", "--json", "--from", next.to_str().unwrap()]);
            let mut upgrade = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let mut events = BufReader::new(upgrade.stdout.take().unwrap()).lines().map(Result::unwrap);
            let reached = events.any(|event| event.contains(&format!("\"event\":\"{step}\"")));
            upgrade.kill().unwrap();
            upgrade.wait().unwrap();
            done.store(true, Relaxed);
            assert!(reached, "the upgrade never got to {step}");
        });
        // Any command will do, and so will one that manages the server.
        if number % 2 == 0 {
            eventually("a command gets its answer", || kcap.output(&["status"]).status.success().then_some(()));
        }
        kcap.run(&["local", "start"]);
        let selected = version(&kcap);
        match (step, quirk) {
            ("switched" | "starting" | "ready", "") => assert_eq!(selected, new, "killed at {step}"),
            (_, "") => assert!(selected == old || selected == new, "killed at {step}"),
            _ => assert_eq!(selected, old, "killed at {step}"),
        }
        assert!(!kcap.root().join("data/upgrade").exists(), "killed at {step}");
        sender.assert_nothing_lost(&kcap);
    }
    kcap.run(&["local", "verify"]);
}
