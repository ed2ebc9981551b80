//! Starting, stopping and outliving the server and its Postgres.

use std::{fs, io::Write, net::TcpListener, process::Stdio};

use rustix::process::Signal;
use serde_json::json;

use super::{kill_server, server_pid, signal, wait_until_ready};
use crate::support::installation::{Installation, QUIET, eventually};

/// With a private cluster, even when the suite runs on another Postgres.
fn with_own_postgres() -> Installation {
    let mut kcap = Installation::bare();
    kcap.unset_env("KCAP_DATABASE_URL");
    kcap.setup(&QUIET);
    kcap
}

fn postgres_pid(kcap: &Installation) -> Option<i64> {
    fs::read_to_string(kcap.root().join("data/postgres/postmaster.pid")).ok()?.lines().next()?.parse().ok()
}

#[test]
fn stop_lasts_until_start() {
    let kcap = with_own_postgres();
    kcap.run(&["local", "stop"]);
    assert!(kcap.fail(&["local", "open", "--print"]).contains("kcap local start"));
    // What a service runs at the next login.
    kcap.run(&["local", "serve", "--background"]);
    let status = kcap.status();
    assert_eq!((status["condition"].as_str(), status["database"].as_str()), (Some("stopped"), Some("down")));
    assert_eq!(kcap.output(&["local", "status"]).status.code(), Some(1));
    kcap.run(&["local", "start"]);
    assert_eq!(kcap.get("/api/status").0, 200);
}

#[test]
fn next_command_revives_a_killed_server_and_replaces_its_postgres() {
    let kcap = with_own_postgres();
    let orphan = postgres_pid(&kcap);
    kill_server(&kcap);
    assert_eq!(kcap.status()["condition"], "orphaned_postgres");
    assert_eq!(kcap.json(&["status", "--json"])["server"]["sessions"], 0);
    assert_ne!(postgres_pid(&kcap), orphan);
}

#[test]
fn next_hook_revives_a_killed_server_but_not_a_stopped_one() {
    let kcap = Installation::bare();
    kcap.write(".claude/settings.json", "{}");
    kcap.setup(&["--no-embeddings", "--skip-import"]);
    let transcript = kcap.write(".claude/projects/-work/s1.jsonl", "");
    let event = json!({ "hook_event_name": "SessionStart", "session_id": "s1", "transcript_path": transcript });
    let event = kcap.write("event.json", event.to_string());
    let hook = || kcap.command(&["hook", "--claude"]).stdin(fs::File::open(&event).unwrap()).output().unwrap();
    kill_server(&kcap);
    assert!(hook().status.success());
    wait_until_ready(&kcap);
    kcap.run(&["local", "stop"]);
    assert!(hook().status.success());
    assert_eq!(kcap.status()["condition"], "stopped");
}

#[test]
fn stop_ends_an_orphaned_postgres() {
    let kcap = with_own_postgres();
    kill_server(&kcap);
    kcap.run(&["local", "stop"]);
    assert_eq!(kcap.status()["database"], "down");
    assert_eq!(postgres_pid(&kcap), None);
}

#[test]
fn killed_postgres_is_restarted_under_the_same_server() {
    let kcap = with_own_postgres();
    let (server, postgres) = (server_pid(&kcap), postgres_pid(&kcap).unwrap());
    signal(postgres, Signal::KILL);
    eventually("a new Postgres", || postgres_pid(&kcap).filter(|pid| *pid != postgres));
    wait_until_ready(&kcap);
    assert_eq!(server_pid(&kcap), server);
}

#[test]
fn stale_pid_file_neither_blocks_a_start_nor_kills_the_pids_new_owner() {
    let kcap = with_own_postgres();
    kcap.run(&["local", "stop"]);
    let mut bystander = kcap.program("cat").stdin(Stdio::piped()).spawn().unwrap();
    fs::write(kcap.root().join("data/postgres/postmaster.pid"), format!("{}\n", bystander.id())).unwrap();
    fs::write(kcap.root().join("run/server.pid"), bystander.id().to_string()).unwrap();
    kcap.run(&["local", "restart"]);
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn taken_port_is_named_and_gets_no_token() {
    let kcap = Installation::new();
    kill_server(&kcap);
    let holder = TcpListener::bind(kcap.url().trim_start_matches("http://")).unwrap();
    holder.set_nonblocking(true).unwrap();
    let named = format!("(pid {})", std::process::id());
    assert!(kcap.fail(&["local", "open", "--print"]).contains(&named));
    assert!(kcap.fail(&["local", "start"]).contains(&named));
    assert_eq!(kcap.status()["condition"], "port_taken");
    assert!(holder.accept().is_err());
}

#[test]
fn commands_run_at_once_take_turns() {
    let kcap = Installation::new();
    let spawn = |action| kcap.command(&["local", action]).stdout(Stdio::null()).spawn().unwrap();
    for mut command in ["restart", "start", "restart", "start"].map(spawn) {
        assert!(command.wait().unwrap().success());
    }
    assert_eq!(kcap.status()["condition"], "ready");
}

#[test]
fn restart_replaces_lost_and_invalid_tokens_and_keeps_good_ones() {
    let kcap = Installation::new();
    let record = kcap.token("record");
    fs::remove_file(kcap.config_dir().join("tokens/agent")).unwrap();
    fs::write(kcap.config_dir().join("tokens/owner"), "nonsense").unwrap();
    kcap.run(&["local", "restart"]);
    assert_eq!(kcap.status()["condition"], "ready");
    assert_eq!(kcap.get("/api/status").0, 200);
    assert_eq!(kcap.run(&["local", "token", "--scope", "record"]).trim(), record);
}

#[test]
fn server_that_cannot_start_says_why() {
    let kcap = with_own_postgres();
    kcap.run(&["local", "stop"]);
    fs::write(kcap.root().join("data/postgres/PG_VERSION"), "9.1\n").unwrap();
    assert!(kcap.fail(&["local", "start"]).contains("database files are incompatible"));
    assert_eq!(kcap.status()["condition"], "failed");
}

#[test]
fn log_rotates_and_holds_the_lines_of_postgres() {
    let kcap = with_own_postgres();
    let log = kcap.root().join("logs/server.log");
    fs::File::options().append(true).open(&log).unwrap().write_all("old line\n".repeat(600_000).as_bytes()).unwrap();
    kcap.run(&["local", "restart"]);
    assert!(fs::metadata(&log).unwrap().len() < 100_000);
    let tail = kcap.run(&["local", "logs", "-n", "200"]);
    assert_eq!(tail.lines().count(), 200);
    assert!(tail.starts_with("old line") && tail.contains("database system is ready"));
}

#[test]
fn open_hands_the_browser_a_private_file_and_never_the_link() {
    use std::os::unix::fs::PermissionsExt;
    let kcap = Installation::new();
    for opener in [".local/bin/xdg-open", ".local/bin/open"] {
        let script = kcap.write("script", "#!/bin/sh\necho \"$@\" > \"$HOME/opened\"\n");
        assert!(kcap.program("install").arg(script).arg(opener).status().unwrap().success());
    }
    let link = kcap.run(&["local", "open"]);
    let arguments = || fs::read_to_string(kcap.home().join("opened")).ok().filter(|text| text.ends_with('\n'));
    let file = eventually("the browser is opened", arguments);
    assert!(fs::read_to_string(file.trim()).unwrap().contains(link.trim()));
    assert_eq!(fs::metadata(file.trim()).unwrap().permissions().mode() & 0o777, 0o600);
}
