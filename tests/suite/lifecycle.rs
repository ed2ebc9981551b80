//! Setting up, running and configuring an installation.

mod config;
mod embeddings;
mod server;
mod service;
mod setup;

use std::process::Output;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::installation::{Installation, UNATTENDED, eventually};

pub fn server_pid(kcap: &Installation) -> i64 {
    kcap.status()["server_pid"].as_i64().expect("the server is running")
}

pub fn signal(pid: i64, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn kill_server(kcap: &Installation) {
    signal(server_pid(kcap), Signal::KILL);
    eventually("the server is gone", || {
        let status = kcap.status();
        (status["server_pid"].is_null() && status["condition"] != "starting").then_some(())
    });
}

pub fn wait_until_ready(kcap: &Installation) {
    eventually("the server is ready", || (kcap.status()["condition"] == "ready").then_some(()));
}

pub fn events(output: &Output) -> Vec<Value> {
    String::from_utf8_lossy(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The events of a setup that must succeed.
fn setup_events(kcap: &Installation, flags: &[&str]) -> Vec<Value> {
    let output = kcap.output(&[&UNATTENDED[..], &["--json", "--no-service", "--port", "0"], flags].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    events(&output)
}

#[track_caller]
pub fn event<'a>(events: &'a [Value], name: &str) -> &'a Value {
    events.iter().find(|event| event["event"] == name).unwrap_or_else(|| panic!("no {name} in {events:#?}"))
}
