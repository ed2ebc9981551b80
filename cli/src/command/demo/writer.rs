//! Writing a story's steps as the records of Claude Code, Codex or Gemini CLI.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::script::{self, Step, Story};

const FRESH_CONTEXT: i64 = 24_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

pub struct Writer {
    agent: Agent,
    id: String,
    model: &'static str,
    cwd: String,
    branch: String,
    /// The thread being written: its file, and a subagent's id.
    thread: (PathBuf, Option<String>),
    random: StdRng,
    context: i64,
    /// All the input so far, which Codex reports.
    total: i64,
    /// Milliseconds since the session began.
    clock: i64,
    unsaved: Vec<(PathBuf, i64, Value)>,
}

/// One model call's tokens.
struct Usage {
    cached: i64,
    added: i64,
    output: i64,
}

impl Writer {
    pub fn start(home: &Path, folder: &Path, agent: Agent, story: &Story, seed: u64) -> Result<Self> {
        let mut random = StdRng::seed_from_u64(seed);
        let id = uuid::Builder::from_random_bytes(random.random()).into_uuid().to_string();
        let (cwd, repo) = (folder.to_string_lossy().into_owned(), &story.repo);
        let (file, model, header) = match agent {
            Agent::Claude => (
                format!(".claude/projects/{repo}/{id}.jsonl"),
                if seed.is_multiple_of(3) { "claude-sonnet-4-6" } else { "claude-opus-4-7" },
                json!({ "type": "ai-title", "sessionId": id, "aiTitle": story.title }),
            ),
            Agent::Codex => (
                format!(".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{id}.jsonl"),
                "gpt-5.4",
                json!({ "type": "session_meta", "payload": { "id": id, "cwd": cwd, "git": { "branch": story.branch } } }),
            ),
            Agent::Gemini => {
                fs::create_dir_all(home.join(".gemini/tmp").join(repo))?;
                fs::write(home.join(format!(".gemini/tmp/{repo}/.project_root")), &cwd)?;
                let header = json!({ "sessionId": id, "projectHash": repo, "kind": "main", "summary": story.title });
                (format!(".gemini/tmp/{repo}/chats/session-{id}.jsonl"), "gemini-2.5-pro", header)
            }
        };
        let (file, branch) = (home.join(file), story.branch.clone());
        let unsaved = vec![(file.clone(), 0, header)];
        Ok(Self {
            agent,
            id,
            model,
            cwd,
            branch,
            thread: (file, None),
            random,
            context: FRESH_CONTEXT,
            total: 0,
            clock: 0,
            unsaved,
        })
    }

    /// Appends what is new, dated so that it ends at `end`.
    pub fn save(&mut self, end: Timestamp) -> Result<()> {
        let is_first = !self.thread.0.exists();
        for (file, clock, mut record) in self.unsaved.drain(..) {
            // A step added live must not be dated before the one that came before it.
            let before = if is_first { self.clock - clock } else { (self.clock - clock).min(3000) };
            record["timestamp"] = json!(end.checked_sub(SignedDuration::from_millis(before))?);
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::OpenOptions::new().create(true).append(true).open(file)?.write_all(format!("{record}\n").as_bytes())?;
        }
        Ok(())
    }

    fn push(&mut self, record: Value) {
        self.unsaved.push((self.thread.0.clone(), self.clock, record));
    }

    fn fresh_id(&mut self) -> String {
        format!("{:016x}", self.random.random::<u64>())
    }

    fn run_tool(&mut self, step: &Step) {
        let is_slow = matches!(step.sign, '$' | '!') && !step.line.starts_with("git");
        self.clock += self.random.random_range(if is_slow { 2500..42_000 } else { 15..190 });
    }

    pub fn step(&mut self, step: &Step) {
        self.clock += self.random.random_range(if step.sign == '>' { 30_000..240_000 } else { 4000..26_000 });
        let usage = Usage {
            cached: self.context,
            added: self.random.random_range(600..4200),
            output: self.random.random_range(200..1900),
        };
        self.context = if step.sign == '=' { FRESH_CONTEXT } else { usage.cached + usage.added };
        match self.agent {
            Agent::Claude => self.claude(step, &usage),
            Agent::Codex => self.codex(step, &usage),
            Agent::Gemini => self.gemini(step, &usage),
        }
    }

    fn claude_record(&mut self, role: &str, mut message: Value, is_summary: bool) {
        message["role"] = role.into();
        let record = json!({
            "type": role, "uuid": self.fresh_id(), "sessionId": self.id, "cwd": self.cwd, "gitBranch": self.branch,
            "isSidechain": self.thread.1.is_some(), "agentId": self.thread.1, "isCompactSummary": is_summary, "message": message,
        });
        self.push(record);
    }

    fn claude(&mut self, step: &Step, usage: &Usage) {
        let (id, path, line) =
            (format!("toolu_{}", self.fresh_id()), format!("{}/{}", self.cwd, step.line), &step.line);
        let call = |name: &str, input: Value| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
        let block = match step.sign {
            '>' | '=' => return self.claude_record("user", json!({ "content": step.text() }), step.sign == '='),
            '.' => json!({ "type": "text", "text": step.text() }),
            '~' => json!({ "type": "thinking", "thinking": step.text() }),
            'r' => call("Read", json!({ "file_path": path })),
            'g' => call("Grep", json!({ "pattern": line })),
            'e' => {
                call("Edit", json!({ "file_path": path, "old_string": step.side('-'), "new_string": step.side('+') }))
            }
            '?' => call("AskUserQuestion", json!({ "questions": [{ "question": line }] })),
            '@' => call("Agent", json!({ "description": line, "subagent_type": "Explore" })),
            _ => call("Bash", json!({ "command": line })),
        };
        let usage = json!({
            "input_tokens": 6, "cache_read_input_tokens": usage.cached, "cache_creation_input_tokens": usage.added, "output_tokens": usage.output,
        });
        let stop = if step.sign == '.' { "end_turn" } else { "tool_use" };
        let message = json!({ "id": id, "model": self.model, "content": [block], "stop_reason": stop, "usage": usage });
        self.claude_record("assistant", message, false);
        let output = match step.sign {
            '.' | '~' | '?' => return,
            '@' => self.subagent(step, &id),
            'e' => "The file has been updated.".into(),
            '!' => format!("Exit code 1\n{}", step.body),
            _ => step.body.clone(),
        };
        self.run_tool(step);
        let result =
            json!({ "type": "tool_result", "tool_use_id": id, "content": output, "is_error": step.sign == '!' });
        self.claude_record("user", json!({ "content": [result] }), false);
    }

    /// Writes its thread, and returns its last reply.
    fn subagent(&mut self, step: &Step, call: &str) -> String {
        let file = self.thread.0.with_extension("").join(format!("subagents/agent-{call}.jsonl"));
        let meta = json!({ "agentType": "Explore", "description": step.line, "toolUseId": call });
        self.unsaved.push((file.with_extension("meta.json"), self.clock, meta));
        let parent = (std::mem::replace(&mut self.thread, (file, Some(call.into()))), self.context, self.model);
        (self.context, self.model) = (FRESH_CONTEXT, "claude-haiku-4-5");
        let steps = script::steps(&step.body);
        steps.iter().for_each(|step| self.step(step));
        (self.thread, self.context, self.model) = parent;
        steps.last().map(Step::text).unwrap_or_default()
    }

    fn codex_record(&mut self, kind: &str, payload: Value) {
        self.push(json!({ "type": kind, "payload": payload }));
    }

    fn codex(&mut self, step: &Step, usage: &Usage) {
        let id = self.fresh_id();
        match step.sign {
            '>' => {
                self.codex_record("event_msg", json!({ "type": "task_started", "turn_id": id }));
                self.codex_record("turn_context", json!({ "turn_id": id, "model": self.model }));
                return self.codex_record("event_msg", json!({ "type": "user_message", "message": step.text() }));
            }
            '.' => self.codex_record("event_msg", json!({ "type": "agent_message", "message": step.text() })),
            '~' => self.codex_record("event_msg", json!({ "type": "agent_reasoning", "text": step.text() })),
            'e' => {
                let input =
                    format!("*** Begin Patch\n*** Update File: {}\n@@\n{}\n*** End Patch", step.line, step.body);
                self.codex_record(
                    "response_item",
                    json!({ "type": "custom_tool_call", "name": "apply_patch", "call_id": id, "input": input }),
                );
                self.run_tool(step);
                self.codex_record(
                    "response_item",
                    json!({ "type": "custom_tool_call_output", "call_id": id, "output": "Done." }),
                );
            }
            _ => {
                let arguments = json!({ "command": ["bash", "-lc", command(step)] }).to_string();
                self.codex_record(
                    "response_item",
                    json!({ "type": "function_call", "name": "shell", "call_id": id, "arguments": arguments }),
                );
                self.run_tool(step);
                let output = json!({ "output": step.body, "metadata": { "exit_code": i32::from(step.sign == '!') } })
                    .to_string();
                self.codex_record(
                    "response_item",
                    json!({ "type": "function_call_output", "call_id": id, "output": output }),
                );
            }
        }
        self.total += self.context;
        let last =
            json!({ "input_tokens": self.context, "cached_input_tokens": usage.cached, "output_tokens": usage.output });
        let info = json!({ "total_token_usage": { "input_tokens": self.total }, "last_token_usage": last });
        self.codex_record("event_msg", json!({ "type": "token_count", "info": info }));
        if step.sign == '.' {
            self.codex_record("event_msg", json!({ "type": "task_complete" }));
        }
    }

    fn gemini(&mut self, step: &Step, usage: &Usage) {
        let (id, path) = (self.fresh_id(), format!("{}/{}", self.cwd, step.line));
        let tokens = json!({ "input": self.context, "cached": usage.cached, "output": usage.output });
        let mut record = json!({ "id": id, "type": "gemini", "content": "", "model": self.model, "tokens": tokens });
        let call = |name: &str, args: Value, output: &str| {
            let (status, result) =
                (if step.sign == '!' { "error" } else { "success" }, json!({ "response": { "output": output } }));
            json!([{ "id": id, "name": name, "args": args, "status": status, "result": [{ "functionResponse": result }] }])
        };
        match step.sign {
            '>' => record = json!({ "id": id, "type": "user", "content": step.text() }),
            '.' => record["content"] = step.text().into(),
            '~' => record["thoughts"] = json!([{ "description": step.text() }]),
            'r' => record["toolCalls"] = call("read_file", json!({ "file_path": path }), &step.body),
            'e' => {
                let args = json!({ "file_path": path, "old_string": step.side('-'), "new_string": step.side('+') });
                record["toolCalls"] = call("replace", args, "Done.");
            }
            _ => record["toolCalls"] = call("run_shell_command", json!({ "command": command(step) }), &step.body),
        }
        self.push(record);
    }
}

/// A read or a search, for an agent that does those in the shell.
fn command(step: &Step) -> String {
    match step.sign {
        'r' => format!("cat {}", step.line),
        'g' => format!("rg -n '{}'", step.line),
        _ => step.line.clone(),
    }
}
