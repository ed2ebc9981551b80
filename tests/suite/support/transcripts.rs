//! Invented sessions, in the files that Claude Code and Codex write.

use std::{fs, io::Write, path::PathBuf};

use serde_json::{Value, json};

use super::installation::Installation;

pub const MODEL: &str = "claude-sonnet-4-5-20250929";

/// A session id that is a UUID, and shares no prefix with that of another number.
pub fn session_id(number: u32) -> String {
    format!("{:08x}-0000-4000-8000-{number:012x}", number.wrapping_mul(0x9e37_79b9))
}

/// A Claude Code transcript. Each record is one second after the one before it.
#[derive(Clone)]
pub struct Claude {
    pub id: String,
    pub cwd: String,
    pub branch: String,
    pub model: String,
    /// Uncached input, cache read, cache write and output of each model call.
    pub usage: [i64; 4],
    pub now: jiff::Timestamp,
    pub records: Vec<Value>,
    pub agent: Option<String>,
}

impl Claude {
    pub fn new(number: u32) -> Self {
        Self {
            id: session_id(number),
            cwd: "/work/orchard".into(),
            branch: "main".into(),
            model: MODEL.into(),
            usage: [10, 1000, 100, 50],
            now: "2026-06-01T10:00:00Z".parse::<jiff::Timestamp>().unwrap()
                + jiff::SignedDuration::from_mins(number.into()),
            records: Vec::new(),
            agent: None,
        }
    }

    pub fn at(self, time: &str) -> Self {
        Self { now: time.parse().unwrap(), ..self }
    }

    pub fn in_folder(self, cwd: impl AsRef<std::path::Path>) -> Self {
        Self { cwd: cwd.as_ref().to_str().unwrap().into(), ..self }
    }

    /// A new session that starts with a copy of this one, as `--fork-session` makes it.
    pub fn fork(&self, number: u32) -> Self {
        let mut fork = Self { id: session_id(number), ..self.clone() };
        fork.records.iter_mut().for_each(|record| record["sessionId"] = session_id(number).into());
        fork
    }

    /// An empty transcript of a subagent of this session.
    pub fn subagent(&self, agent: &str) -> Self {
        Self { records: Vec::new(), agent: Some(agent.into()), ..self.clone() }
    }

    fn fresh_id(&self, prefix: &str) -> String {
        format!("{prefix}{}{}-{}", &self.id[..8], self.agent.as_deref().unwrap_or_default(), self.records.len())
    }

    pub fn record(mut self, kind: &str, message: Value) -> Self {
        self.now += jiff::SignedDuration::from_secs(1);
        let mut record = json!({
            "type": kind, "uuid": self.fresh_id("u"), "sessionId": self.id, "timestamp": self.now, "cwd": self.cwd,
            "gitBranch": self.branch, "isSidechain": self.agent.is_some(), "message": message,
        });
        if let Some(agent) = &self.agent {
            record["agentId"] = agent.as_str().into();
        }
        self.records.push(record);
        self
    }

    fn block(self, block: Value, stop_reason: &str) -> Self {
        let [input, read, write, output] = self.usage;
        let usage = json!({ "input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": write, "output_tokens": output });
        let message = json!({ "id": self.fresh_id("msg_"), "role": "assistant", "model": self.model, "content": [block], "stop_reason": stop_reason, "usage": usage });
        self.record("assistant", message)
    }

    pub fn prompt(self, text: &str) -> Self {
        self.record("user", json!({ "role": "user", "content": text }))
    }

    /// One model call that ends the turn.
    pub fn reply(self, text: &str) -> Self {
        self.block(json!({ "type": "text", "text": text }), "end_turn")
    }

    pub fn thinking(self, text: &str) -> Self {
        self.block(json!({ "type": "thinking", "thinking": text }), "tool_use")
    }

    /// One model call that invokes a tool, and the tool's result.
    pub fn tool(self, name: &str, input: Value, output: &str, is_error: bool) -> Self {
        let id = self.fresh_id("toolu_");
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error });
        self.block(json!({ "type": "tool_use", "id": id, "name": name, "input": input }), "tool_use")
            .record("user", json!({ "role": "user", "content": [result] }))
    }

    pub fn shell(self, command: &str, output: &str) -> Self {
        self.tool("Bash", json!({ "command": command }), output, false)
    }

    pub fn failing_shell(self, command: &str, output: &str) -> Self {
        self.tool("Bash", json!({ "command": command }), &format!("Exit code 1\n{output}"), true)
    }

    pub fn edit(self, path: &str, old: &str, new: &str) -> Self {
        self.tool(
            "Edit",
            json!({ "file_path": path, "old_string": old, "new_string": new }),
            "The file has been updated.",
            false,
        )
    }

    pub fn lines(&self) -> Vec<String> {
        self.records.iter().map(Value::to_string).collect()
    }

    pub fn path(&self, kcap: &Installation) -> PathBuf {
        let project =
            kcap.home().join(".claude/projects").join(self.cwd.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        match &self.agent {
            Some(agent) => project.join(format!("{}/subagents/agent-{agent}.jsonl", self.id)),
            None => project.join(format!("{}.jsonl", self.id)),
        }
    }

    /// Appends whatever its file does not hold yet.
    pub fn save(self, kcap: &Installation) -> Self {
        append_missing(&self.path(kcap), &self.lines());
        self
    }
}

/// A Codex rollout of whole turns.
pub struct Codex {
    pub id: String,
    now: jiff::Timestamp,
    lines: Vec<String>,
}

impl Codex {
    pub fn new(number: u32, cwd: &str, remote: &str) -> Self {
        let (id, now) = (session_id(number), "2026-06-02T10:00:00Z".parse().unwrap());
        let meta = json!({ "id": id, "cwd": cwd, "git": { "branch": "trunk", "repository_url": remote } });
        Self { id, now, lines: Vec::new() }.record("session_meta", meta)
    }

    fn record(mut self, kind: &str, payload: Value) -> Self {
        self.now += jiff::SignedDuration::from_secs(1);
        self.lines.push(json!({ "timestamp": self.now, "type": kind, "payload": payload }).to_string());
        self
    }

    /// A prompt and its reply, from one call to `gpt-5.4` with 200 uncached, 800 cached and 40 output tokens.
    pub fn turn(self, prompt: &str, reply: &str) -> Self {
        let (turn, calls) = (format!("{}-{}", self.id, self.lines.len()), 1 + self.lines.len() as i64 / 6);
        let usage = |times: i64| json!({ "input_tokens": 1000 * times, "cached_input_tokens": 800 * times, "output_tokens": 40 * times, "total_tokens": 1040 * times });
        self.record("event_msg", json!({ "type": "task_started", "turn_id": turn }))
            .record("turn_context", json!({ "turn_id": turn, "model": "gpt-5.4" }))
            .record("event_msg", json!({ "type": "user_message", "message": prompt }))
            .record("event_msg", json!({ "type": "agent_message", "message": reply }))
            .record("event_msg", json!({ "type": "token_count", "info": { "total_token_usage": usage(calls), "last_token_usage": usage(1) } }))
            .record("event_msg", json!({ "type": "task_complete", "turn_id": turn }))
    }

    pub fn save(self, kcap: &Installation) -> Self {
        append_missing(
            &kcap.home().join(format!(".codex/sessions/2026/06/02/rollout-2026-06-02T10-00-00-{}.jsonl", self.id)),
            &self.lines,
        );
        self
    }
}

fn append_missing(path: &std::path::Path, lines: &[String]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let held = fs::read_to_string(path).unwrap_or_default().lines().count();
    let text: String = lines.iter().skip(held).map(|line| format!("{line}\n")).collect();
    fs::OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Imports everything in the installation's HOME.
pub fn import(kcap: &Installation) {
    kcap.run(&["import", "--all", "--yes"]);
}
