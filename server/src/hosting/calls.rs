//! An ACP tool call as kcap shows it, and as the approval policy sees it.

use agent_client_protocol::v1::schema::{self as acp, ContentBlock, ToolCallContent, ToolCallStatus, ToolKind};
use kcap_api::{
    Action, EditKind, FileEdit, Hunk,
    hosting::{ToolCall, ToolStatus},
};
use kcap_policy::ToolCall as Subject;
use serde_json::{Value, json};

pub(super) fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        other => {
            let block = json!(other);
            let named = || format!("[{}]", block["type"].as_str().unwrap_or("content"));
            block["resource"]["text"].as_str().map_or_else(named, str::to_owned)
        }
    }
}

/// The name that a value of one of ACP's enums has on the wire.
pub(super) fn wire_name(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

fn input<'a>(call: &'a acp::ToolCall, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| call.raw_input.as_ref()?.get(name))
}

fn input_text<'a>(call: &'a acp::ToolCall, names: &[&str]) -> Option<&'a str> {
    input(call, names)?.as_str()
}

fn name(call: &acp::ToolCall) -> Option<&str> {
    call.name.as_deref().or_else(|| call.meta.as_ref()?.get("claudeCode")?["toolName"].as_str())
}

fn command(call: &acp::ToolCall) -> Option<String> {
    let command = input(call, &["command", "cmd"])?;
    let Some(words) = command.as_array() else { return command.as_str().map(str::to_owned) };
    match words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?[..] {
        ["sh" | "bash" | "zsh" | "/bin/sh" | "/bin/bash" | "/bin/zsh", "-c" | "-lc", line] => Some(line.into()),
        ref words => shlex::try_join(words.iter().copied()).ok(),
    }
}

fn diffs(call: &acp::ToolCall) -> impl Iterator<Item = &acp::Diff> {
    call.content.iter().filter_map(|content| if let ToolCallContent::Diff(diff) = content { Some(diff) } else { None })
}

/// Every path that it names, so that a rule about any of them applies.
fn paths(call: &acp::ToolCall) -> Vec<String> {
    let located = call.locations.iter().map(|location| &location.path).chain(diffs(call).map(|diff| &diff.path));
    let given = ["file_path", "filePath", "filepath", "fileName", "path", "notebook_path"];
    let given = given.into_iter().filter_map(|name| input_text(call, &[name])).map(str::to_owned);
    let mut paths: Vec<_> = located.map(|path| path.to_string_lossy().into_owned()).chain(given).collect();
    paths.dedup();
    paths
}

fn mcp(call: &acp::ToolCall) -> Option<Subject> {
    let prefixed = name(call).unwrap_or(&call.title).strip_prefix("mcp__").and_then(|name| name.split_once("__"));
    let titled =
        || Some(call.title.split_once(" MCP Server)")?.0.split_once(" (")?).map(|(tool, server)| (server, tool));
    let given = || input_text(call, &["server"]).zip(input_text(call, &["tool"]));
    // A title can quote a command, and then says nothing about the tool.
    let (server, tool) = match call.kind {
        ToolKind::Other => prefixed.or_else(titled).or_else(given),
        _ => prefixed.filter(|_| name(call).is_some()).or_else(|| given().filter(|_| command(call).is_none())),
    }?;
    Some(Subject::Mcp { server: server.into(), tool: tool.into() })
}

/// What a call does besides what its kind says. An agent may label a command as a read by its program alone.
pub(super) fn side_effects(call: &acp::ToolCall) -> Vec<Subject> {
    let seems_harmless = matches!(call.kind, ToolKind::Read | ToolKind::Search | ToolKind::Think | ToolKind::Fetch);
    let edit = diffs(call).next().map(|_| Subject::FileEdit(paths(call)));
    command(call).map(Subject::Shell).into_iter().chain(edit).filter(|_| seems_harmless).collect()
}

pub(super) fn subject(call: &acp::ToolCall) -> Subject {
    mcp(call).unwrap_or_else(|| match call.kind {
        // A title need not be the whole command, so it can be denied but never allowed.
        ToolKind::Execute => Subject::Shell(command(call).unwrap_or_else(|| format!(":; {}", call.title))),
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => Subject::FileEdit(paths(call)),
        ToolKind::Read | ToolKind::Search => Subject::FileRead(paths(call)),
        ToolKind::Fetch => Subject::Network(input_text(call, &["url"]).unwrap_or_default().into()),
        ToolKind::SwitchMode => Subject::Other("ExitPlanMode".into()),
        _ => Subject::Other(name(call).unwrap_or(&call.title).into()),
    })
}

pub(super) fn shown(call: &acp::ToolCall, id: String) -> ToolCall {
    let subject = subject(call);
    let action = if call.kind == ToolKind::Search { Action::Search } else { subject.action() };
    let tool = match &subject {
        Subject::Mcp { server, tool } => format!("mcp__{server}__{tool}"),
        _ => name(call).map_or_else(|| wire_name(call.kind), str::to_owned),
    };
    let target = match subject {
        Subject::Shell(_) => command(call),
        Subject::FileEdit(paths) | Subject::FileRead(paths) => paths.into_iter().next(),
        Subject::Network(address) => Some(address).filter(|address| !address.is_empty()),
        Subject::Mcp { .. } | Subject::Other(_) => None,
    };
    let status = match call.status {
        ToolCallStatus::Completed => ToolStatus::Done,
        ToolCallStatus::Failed => ToolStatus::Failed,
        _ => ToolStatus::Running,
    };
    let edit = |diff: &acp::Diff| FileEdit {
        path: diff.path.to_string_lossy().into_owned(),
        kind: match (call.kind, diff.old_text.as_deref()) {
            (ToolKind::Delete, _) => EditKind::Delete,
            (_, None | Some("")) => EditKind::Write,
            _ => EditKind::Edit,
        },
        hunks: vec![Hunk { old: diff.old_text.clone().unwrap_or_default(), new: diff.new_text.clone() }],
    };
    let output = if status == ToolStatus::Running { String::new() } else { output(call) };
    let (title, input, edits) = (call.title.clone(), call.raw_input.clone(), diffs(call).map(edit).collect());
    ToolCall { id, tool, title, action, target, status, input, edits, output }
}

/// A call as it is asked about. Some agents say what they want only in the content, and a command must never be hidden
/// behind the path that it reads.
pub(super) fn put_to_user(call: &acp::ToolCall, shown: ToolCall) -> ToolCall {
    let shown = ToolCall { output: output(call), ..shown };
    match side_effects(call).into_iter().next() {
        Some(ref shell @ Subject::Shell(ref line)) => {
            ToolCall { action: shell.action(), target: Some(line.clone()), ..shown }
        }
        _ => shown,
    }
}

fn output(call: &acp::ToolCall) -> String {
    let text = |content: &ToolCallContent| match content {
        ToolCallContent::Content(content) => Some(text_of(&content.content)),
        _ => None,
    };
    let texts: Vec<_> = call.content.iter().filter_map(text).collect();
    match &call.raw_output {
        Some(raw) if texts.is_empty() && !raw.is_null() => {
            let known = [&raw["formatted_output"], &raw["output"], raw].into_iter().find_map(Value::as_str);
            known.map_or_else(|| raw.to_string(), str::to_owned)
        }
        _ => texts.join("\n"),
    }
}
