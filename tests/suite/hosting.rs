//! Agents that the server runs, played by a scripted one.

mod conversation;
mod custody;
mod permissions;
mod survival;
mod worktrees;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::installation::{Installation, eventually};

/// Puts the scripted agent on the installation's PATH under this name.
pub fn install_agent(kcap: &Installation, name: &str) -> PathBuf {
    let file = kcap.write(format!(".local/bin/{name}"), include_str!("hosting/agent.py"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    // The system's profile must not put a real agent first.
    let profile = fs::read_to_string(kcap.home().join(".profile")).unwrap_or_default();
    kcap.write(".profile", profile + "PATH=$HOME/.local/bin:$PATH\n");
    file
}

/// A server that can host the scripted agent as `gemini`.
fn hosting() -> Installation {
    let kcap = Installation::new();
    install_agent(&kcap, "gemini");
    kcap
}

/// What `kcap agent` printed: its output if it is to succeed, and else its errors. It may wait for an agent, so a
/// deadline ends it.
#[track_caller]
fn agent_command(kcap: &Installation, args: &[&str], succeeds: bool) -> String {
    let mut command = kcap.command(&[&["agent"], args].concat());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, (_running, ended)) = (Pid::from_child(&child), mpsc::channel::<()>());
    thread::spawn(move || {
        if ended.recv_timeout(Duration::from_secs(90)) == Err(RecvTimeoutError::Timeout) {
            kill_process(pid, Signal::KILL).unwrap();
        }
    });
    let output = child.wait_with_output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.code().is_some(), "kcap agent {args:?} never ended: {printed}{errors}");
    assert_eq!(output.status.success(), succeeds, "kcap agent {args:?}: {printed}{errors}");
    if succeeds { printed } else { errors }
}

struct Agent<'a> {
    kcap: &'a Installation,
    id: String,
    session: String,
    cwd: PathBuf,
}

impl<'a> Agent<'a> {
    fn start(kcap: &'a Installation, flags: &[&str]) -> Self {
        Self::of(kcap, &kcap.json(&[&["agent", "start", "gemini", "--detach", "--json"], flags].concat()))
    }

    fn of(kcap: &'a Installation, hosted: &Value) -> Self {
        let text = |name: &str| hosted[name].as_str().unwrap_or_else(|| panic!("{hosted}")).to_owned();
        Self { kcap, id: text("id"), session: text("session_id"), cwd: text("cwd").into() }
    }

    #[track_caller]
    fn run(&self, verb: &str, args: &[&str]) -> String {
        agent_command(self.kcap, &[&[verb, &self.id], args].concat(), true)
    }

    #[track_caller]
    fn fail(&self, verb: &str, args: &[&str]) -> String {
        agent_command(self.kcap, &[&[verb, &self.id], args].concat(), false)
    }

    /// What a turn that completes printed.
    #[track_caller]
    fn turn(&self, text: &str) -> String {
        self.run("send", &["--wait", text])
    }

    fn get(&self, route: &str) -> Value {
        self.kcap.get(&format!("/api/hosted/{}{route}", self.id)).1
    }

    fn post(&self, route: &str, body: Value) -> (u16, Value) {
        self.kcap.post(&format!("/api/hosted/{}/{route}", self.id), &body)
    }

    #[track_caller]
    fn send(&self, id: &str, text: &str) -> Value {
        let (status, accepted) = self.post("messages", json!({ "id": id, "text": text }));
        assert_eq!(status, 200, "{accepted}");
        accepted
    }

    /// The agent, once it is in this state.
    #[track_caller]
    fn becomes(&self, state: &str) -> Value {
        let is_there = |hosted: &Value| hosted["state"] == state && (state != "idle" || hosted["queue"] == json!([]));
        eventually(&format!("the agent is {state}"), || Some(self.get("")).filter(is_there))
    }

    /// One field of each of the feed's items of a type.
    fn told(&self, kind: &str, field: &str) -> Vec<Value> {
        let feed = self.get("/feed");
        feed["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| item["type"] == kind)
            .map(|item| item[field].clone())
            .collect()
    }

    fn recorded(&self, route: &str) -> (u16, Value) {
        self.kcap.get(&format!("/api/sessions/{}{route}", self.session))
    }
}

/// A step of the scripted agent that asks permission for this call.
fn permit(call: Value) -> String {
    format!("@permit {call}")
}

/// The requests with this method that any scripted agent has had.
fn requests(kcap: &Installation, method: &str) -> Vec<Value> {
    let log = fs::read_to_string(kcap.home().join("agent-log.jsonl")).unwrap_or_default();
    log.lines().flat_map(serde_json::from_str::<Value>).filter(|request| request["method"] == method).collect()
}

fn prompts(kcap: &Installation) -> Vec<String> {
    let text = |request: &Value| request["params"]["prompt"][0]["text"].as_str().unwrap().to_owned();
    requests(kcap, "session/prompt").iter().map(text).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

fn is_running(pid: &str) -> bool {
    let listed = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap();
    listed.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
fn git(kcap: &Installation, folder: &Path, args: &[&str]) -> String {
    let identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "core.hooksPath=/dev/null"];
    let output = kcap.program("git").current_dir(folder).args(identity).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
