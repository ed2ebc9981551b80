//! The service, against stand-ins for `systemctl` and `launchctl`.
#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::PermissionsExt};

use super::{kill_server, wait_until_ready};
use crate::support::installation::{Installation, QUIET, UNATTENDED};

/// Notes each call, and starts the unit from the words and variables in its file.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/calls"
unit="$HOME/.config/systemd/user/kcap-local.service"
case "$2" in
  enable) [ ! -e "$HOME/refuse" ] ;;
  start|restart)
    exec >/dev/null 2>&1
    eval "exec env -i $(sed -n 's/^Environment=//p' "$unit") $(sed -n 's/^ExecStart=//p' "$unit")" & ;;
esac
"#;
/// Has one job, which takes two more calls to unload. It is started from the unit's file too.
const LAUNCHCTL: &str = r#"#!/bin/sh
cd
case "$1" in
  bootout) rm loaded && echo > unloading && echo > still ;;
  bootstrap) ! rm unloading && ! rm still && echo > loaded && .local/bin/systemctl --user start ;;
  kickstart) [ -e loaded ] && .local/bin/systemctl --user start ;;
esac
"#;
const UNIT: &str = ".config/systemd/user/kcap-local.service";

fn with_systemctl() -> Installation {
    let kcap = Installation::bare();
    fs::set_permissions(kcap.write(".local/bin/systemctl", SYSTEMCTL), fs::Permissions::from_mode(0o755)).unwrap();
    kcap
}

fn set_up(kcap: &Installation) -> String {
    kcap.run(&[&UNATTENDED[..], &QUIET, &["--port", "0"]].concat())
}

#[test]
fn service_starts_the_server_and_no_service_removes_it() {
    let mut kcap = with_systemctl();
    kcap.set_env("ANTHROPIC_API_KEY", "not-for-the-server");
    assert!(set_up(&kcap).contains("starts at login"));
    let calls = || fs::read_to_string(kcap.home().join("calls")).unwrap();
    assert!(calls().ends_with("--user daemon-reload\n--user enable kcap-local\n--user restart kcap-local\n"));
    assert!(!fs::read_to_string(kcap.home().join(UNIT)).unwrap().contains("not-for-the-server"));

    kill_server(&kcap);
    kcap.run(&["status"]);
    wait_until_ready(&kcap);
    assert!(calls().ends_with("--user start --no-block kcap-local\n"));

    kcap.setup(&[]);
    assert!(calls().ends_with("--user disable --now kcap-local\n") && !kcap.home().join(UNIT).exists());
    assert!(kcap.status()["service"].is_null());
}

#[test]
fn service_that_cannot_be_enabled_gives_way_to_a_detached_server() {
    let kcap = with_systemctl();
    kcap.write("refuse", "");
    assert!(set_up(&kcap).contains("will not start at login"));
    assert!(!kcap.home().join(UNIT).exists());
    assert_eq!(kcap.status()["condition"], "ready");
}

#[test]
fn launchd_job_is_loaded_once_the_old_one_is_gone_and_again_when_it_is_missing() {
    let kcap = with_systemctl();
    set_up(&kcap);
    kcap.run(&["local", "stop"]);
    fs::set_permissions(kcap.write(".local/bin/launchctl", LAUNCHCTL), fs::Permissions::from_mode(0o755)).unwrap();
    let record = kcap.root().join("data/installation.json");
    fs::write(&record, fs::read_to_string(&record).unwrap().replace(r#""systemd""#, r#""launchd""#)).unwrap();

    let loaded = kcap.write("loaded", "");
    kcap.run(&["local", "start"]);
    assert!(loaded.exists(), "the server runs outside launchd");

    fs::remove_file(&loaded).unwrap();
    kill_server(&kcap);
    kcap.run(&["status"]);
    wait_until_ready(&kcap);
    assert!(loaded.exists());
}

#[test]
fn postgres_keeps_nothing_in_the_shared_memory_that_a_logout_empties() {
    let kcap = Installation::new();
    let postmaster = fs::read_to_string(kcap.root().join("data/postgres/postmaster.pid")).unwrap();
    let mapped = fs::read_to_string(format!("/proc/{}/maps", postmaster.lines().next().unwrap())).unwrap();
    assert!(mapped.contains("/pg_dynshmem/") && !mapped.contains("/dev/shm/"), "{mapped}");
}
