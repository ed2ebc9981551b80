//! Codex's tool calls, which up to three records describe: the request, an item for what ran, and the output.
//!
//! In code mode the request is a script, and its items have ids of their own. A script that only makes one call is
//! shown as that call: its item takes the script's place. Any other script is shown beside its items.

use kcap_api::{Action, EditKind, EventKind, FileEdit, Hunk};
use serde::{Deserialize, Serialize};

use super::record::{Item, Payload, WrappedOutput};
use crate::{
    Body, Key, Reading,
    build::remember,
    json::{self, Text},
    patch, tool,
};

/// How outputs begin when the call failed and there is no exit code.
#[rustfmt::skip]
const FAILURES: &[&str] = &[
    "Script failed", "aborted", "apply_patch verification failed", "exec_command failed", "write_stdin failed",
    "exec command rejected", "patch rejected", "execution error", "failed to parse function arguments",
    "failed in sandbox", "unsupported call", "unsupported custom tool call", "tool call error", "Command blocked by",
    "Tool call blocked by", "user rejected", "user cancelled",
];

/// A record's part in a tool call. `signature` stands for the command or tool that ran.
pub enum Step {
    Requested { signature: Option<Key> },
    Ran { signature: Key },
    Answered,
}

#[derive(Default, Serialize, Deserialize)]
pub struct OpenCalls(Vec<OpenCall>);

#[derive(Serialize, Deserialize)]
struct OpenCall {
    key: Key,
    signature: Option<Key>,
    ran: bool,
    answered: bool,
}

impl OpenCalls {
    pub fn settle(&mut self, reading: &mut Reading, step: Step) {
        let Some(first) = reading.events.first() else { return };
        let key = first.key;
        match step {
            Step::Requested { signature } => {
                remember(&mut self.0, OpenCall { key, signature, ran: false, answered: false });
            }
            Step::Ran { signature } => {
                let awaits = |call: &OpenCall| !call.ran && call.signature == Some(signature);
                let Some(index) = (self.0.iter().position(|call| call.key == key))
                    .or_else(|| self.0.iter().position(|call| awaits(call) && !call.answered))
                    .or_else(|| self.0.iter().rposition(awaits))
                else {
                    return;
                };
                let call = &mut self.0[index];
                call.ran = true;
                // A direct request has the model's own arguments; only an item has a patch's absolute paths.
                let keeps_request = call.key == key && signature != Key::of("apply_patch");
                reading.events.retain_mut(|event| {
                    let is_result = event.kind == EventKind::ToolResult;
                    event.key = if is_result { call.key.partner() } else { call.key };
                    is_result || !keeps_request
                });
                if call.answered {
                    self.0.remove(index);
                }
            }
            Step::Answered => {
                let Some(index) = self.0.iter().rposition(|call| call.key == key.partner()) else { return };
                let call = &mut self.0[index];
                call.answered = true;
                // A command that was interrupted or left running reports its item later.
                let may_run = call.signature.is_some() && !first.body.text.starts_with("Script failed");
                let ran = call.ran;
                if ran && !first.is_error {
                    reading.events.clear();
                }
                if ran || !may_run {
                    self.0.remove(index);
                }
            }
        }
    }
}

fn call_key(payload: &Payload) -> Key {
    Key::of(payload.call_id.given().unwrap_or(&payload.id))
}

pub fn request(reading: &mut Reading, payload: Payload) -> Step {
    let key = call_key(&payload);
    let name = match (&*payload.r#type, payload.namespace.strip_prefix("mcp__")) {
        ("local_shell_call", _) => "local_shell".into(),
        ("tool_search_call", _) => "tool_search".into(),
        (_, Some(server)) => format!("mcp__{}__{}", server.trim_end_matches('_'), &*payload.name),
        _ => payload.name.to_string(),
    };
    let mut signature = None;
    let body = match (&*payload.r#type, &*name) {
        ("custom_tool_call", "exec") => {
            let (inner, command) = only_call(&payload.input).unzip();
            let command = command.flatten();
            signature = command.as_deref().or(inner).map(Key::of);
            let action = if command.is_some() { Action::Shell } else { inner.map_or(Action::Other, action) };
            let target = command.as_deref().or(inner).unwrap_or(&payload.input);
            tool::freeform(&name, action, target, payload.input.to_string(), Vec::new())
        }
        ("custom_tool_call", _) => {
            let edits = if name == "apply_patch" { patch::edits(&payload.input) } else { Vec::new() };
            tool::freeform(&name, action(&name), "", payload.input.into(), edits)
        }
        _ => match json::parse::<Text>(payload.arguments).given() {
            Some(encoded) => match serde_json::from_str(&json::tidy(encoded)) {
                Ok(arguments) => tool::call(&name, action(&name), arguments),
                Err(_) => tool::freeform(&name, action(&name), "", encoded.into(), Vec::new()),
            },
            None => tool::call(&name, action(&name), payload.arguments.or(payload.action)),
        },
    };
    reading.push(key, EventKind::ToolInvocation, body);
    Step::Requested { signature }
}

/// The tool that a script calls, if it names only one, and the command if that is a literal.
fn only_call(script: &str) -> Option<(&str, Option<String>)> {
    let (_, call) = script.split_once("await tools.").filter(|(_, rest)| !rest.contains("await tools."))?;
    let (tool, arguments) = call.split_once('(')?;
    let command = arguments.split_once("cmd").filter(|_| tool == "exec_command").and_then(|(_, rest)| {
        let literal = rest.trim_start_matches('"').trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(literal).into_iter::<String>().next()?.ok()
    });
    Some((tool, command.filter(|command| !command.contains('\0'))))
}

pub fn output(reading: &mut Reading, payload: Payload) -> Step {
    let key = call_key(&payload);
    let mut body = payload.output.into_body();
    let mut failed = FAILURES.iter().any(|start| body.text.starts_with(start));
    if body.text.starts_with("{\"output\"")
        && let Ok(wrapped) = serde_json::from_str::<WrappedOutput>(&json::tidy(&body.text))
    {
        failed = wrapped.metadata.exit_code.is_failure();
        body.text = wrapped.output.into();
    } else if ["Chunk ID: ", "Exit code: ", "Wall time: "].iter().any(|start| body.text.starts_with(start))
        && let Some((header, output)) = body.text.split_once("\nOutput:")
    {
        let exit = header.lines().find(|line| line.starts_with("Process exited with") || line.starts_with("Exit code"));
        failed = exit.is_some_and(|line| !line.ends_with(" 0"));
        // The header is noise, but for the code of a failure and the id of a process that still runs.
        let status =
            exit.filter(|_| failed).or_else(|| header.lines().find(|line| line.starts_with("Process running")));
        let output = output.trim_prefix('\n');
        body.text = status.map_or_else(|| output.into(), |status| format!("{status}\n{output}"));
    }
    reading.result(key, body, failed);
    Step::Answered
}

/// Reads a `CommandExecution`, `FileChange` or `McpToolCall` item.
pub fn ran(reading: &mut Reading, item: Item, started: json::Stamp) -> Step {
    let key = Key::of(&*item.id);
    let failed =
        matches!(&*item.status, "failed" | "declined") || item.exit_code.is_failure() || item.result.is_error.0;
    let mut output = item.result.0.content.into_body();
    let (signature, invocation) = match &*item.r#type {
        "CommandExecution" => {
            let command = tool::command_line(&item.command.0);
            if let Some(code) = item.exit_code.0.filter(|_| failed) {
                output.append(format!("Process exited with code {code}"));
            }
            output.append(item.aggregated_output.0);
            (Key::of(&command), tool::freeform("exec_command", Action::Shell, &command, command.clone(), Vec::new()))
        }
        "FileChange" => {
            let (mut edits, mut text) = (Vec::new(), Body::default());
            for (path, change) in item.changes.0 {
                [&*path, &change.content, &change.unified_diff].into_iter().for_each(|part| text.append(part));
                let (kind, hunks) = match &*change.r#type {
                    "add" => (EditKind::Write, vec![Hunk { old: String::new(), new: change.content.into() }]),
                    "delete" => (EditKind::Delete, Vec::new()),
                    _ => (EditKind::Edit, patch::hunks(&change.unified_diff)),
                };
                edits.push(FileEdit { path, kind, hunks });
                if let Some(path) = change.move_path.given() {
                    patch::move_last(&mut edits, path);
                }
            }
            output.append(item.stdout.0);
            output.append(item.stderr.0);
            (Key::of("apply_patch"), tool::freeform("apply_patch", Action::Edit, "", text.text, edits))
        }
        _ => {
            let name = format!("mcp__{}__{}", &*item.server, &*item.tool);
            output.append(item.error.0.join("\n"));
            (Key::of(name.replace('-', "_")), tool::call(&name, Action::Mcp, item.arguments))
        }
    };
    reading.push(key, EventKind::ToolInvocation, invocation).at = started.0;
    reading.result(key, output, failed);
    Step::Ran { signature }
}

fn action(tool: &str) -> Action {
    match tool {
        "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec" | "write_stdin" => Action::Shell,
        "read_file" | "view_image" => Action::Read,
        "apply_patch" => Action::Edit,
        "grep_files" | "list_dir" => Action::Search,
        "web_search" | "web__run" => Action::Web,
        "spawn_agent" => Action::Subagent,
        "update_plan" => Action::Plan,
        "request_user_input" | "request_permissions" => Action::Ask,
        _ if tool.contains("__") => Action::Mcp,
        _ => Action::Other,
    }
}
