//! An agent's end of `kcap mcp`, and of the hooks that go with it.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::installation::Installation;

pub struct Mcp {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// The answer to `initialize`.
    pub greeting: Value,
    /// Sent with each call, as Codex does.
    pub meta: Value,
}

impl Mcp {
    /// In the installation's HOME, with no session.
    pub fn start(kcap: &Installation, groups: &[&str]) -> Self {
        Self::spawn(&mut kcap.command(&[&["mcp"], groups].concat()))
    }

    /// As Claude Code starts it for a session in a folder.
    pub fn in_session(kcap: &Installation, groups: &[&str], folder: &Path, session: &str) -> Self {
        let mut command = kcap.command(&[&["mcp"], groups].concat());
        Self::spawn(command.current_dir(folder).env("CLAUDE_CODE_SESSION_ID", session))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut mcp = Self { process, answers, greeting: Value::Null, meta: json!({}) };
        let client = json!({"name": "test", "version": "1"});
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": client,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let discovered = mcp.request("server/discover", json!({"_meta": meta}));
        assert!(discovered["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        mcp.greeting = mcp.request("initialize", hello)["result"].take();
        mcp.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        mcp
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("{method} was answered with {line:?}"))
    }

    pub fn tools(&mut self) -> Vec<Value> {
        serde_json::from_value(self.request("tools/list", json!({}))["result"]["tools"].take()).unwrap()
    }

    /// The text of each block of a call's result.
    pub fn blocks(&mut self, tool: &str, arguments: Value, is_error: bool) -> Vec<String> {
        let answer = self.request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": self.meta}));
        assert_eq!(answer["result"]["isError"], is_error, "{tool} {arguments}: {answer}");
        let blocks = answer["result"]["content"].as_array().unwrap().iter();
        blocks.map(|block| block["text"].as_str().unwrap().to_owned()).collect()
    }

    /// The answer of a call that must succeed: its JSON, or else its text.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let text = self.blocks(tool, arguments, false).remove(0);
        serde_json::from_str(&text).unwrap_or(Value::String(text))
    }

    /// The message of a call that must fail.
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        self.blocks(tool, arguments, true).remove(0)
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

/// A checkout of `acme/<name>` in the installation's HOME.
pub fn checkout(kcap: &Installation, name: &str) -> PathBuf {
    let folder = kcap.write(format!("{name}/README.md"), "").parent().unwrap().canonicalize().unwrap();
    for args in
        [&["init", "--quiet"][..], &["remote", "add", "origin", &format!("https://example.com/acme/{name}.git")]]
    {
        assert!(kcap.program("git").args(args).current_dir(&folder).status().unwrap().success());
    }
    folder
}

/// Runs one of Claude Code's hooks, and returns the context that it gives the model.
pub fn hook(mut command: Command, event: &str, source: &str, session: &str, folder: &Path) -> String {
    let command = command.args(["hook", "--claude"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn().unwrap();
    let payload = json!({"hook_event_name": event, "source": source, "session_id": session, "cwd": folder});
    write!(process.stdin.take().unwrap(), "{payload}").unwrap();
    let output = process.wait_with_output().unwrap();
    assert!(output.status.success());
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
}

/// One field of each item.
pub fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default()).collect()
}
