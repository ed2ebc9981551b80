//! Launching each kind of agent so that it can read and report, and do nothing else.
//!
//! Hosting refuses what a read-only agent asks to do, but an agent does not ask about what its user's settings allow. So
//! the tools that write are taken away too. Codex has no such switch, and keeps to its own read-only sandbox.

use std::{fs, path::Path, sync::Arc};

use kcap_api::{
    Vendor,
    hosting::{Environment, Start},
};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use crate::{
    ApiError, Result,
    hosting::{Extras, McpServer},
};

pub(super) const REVIEWERS: [&str; 6] = ["claude", "codex", "copilot", "gemini", "opencode", "vibe"];
/// With an underscore, because some agents would turn a dash into one.
pub(super) const SERVER: &str = "kcap_review";
const TOOL: &str = "submit_review_result";

/// Adds to `start` and returns the rest of the launch. `server` is how the reviewer reports.
pub(super) fn apply(agent: &Vendor, snapshot: &Snapshot, server: McpServer, start: &mut Start) -> Result<Extras> {
    let view = snapshot.view().canonicalize()?;
    // Without this, kcap's hook would brief it, and could approve a write by the user's policy.
    let mut environment = Environment::from([("KCAP_OWN_RUN".into(), "1".into())]);
    let mut extras = Extras { also_allowed: Some(Arc::new(is_report)), ..Extras::default() };
    match agent.as_str() {
        "claude" => {
            let options = json!({
                "tools": ["Read", "Grep", "Glob"],
                "allowedTools": [format!("mcp__{SERVER}__{TOOL}")],
                "strictMcpConfig": true,
                "settingSources": ["user"],
            });
            extras.session_meta = json!({"claudeCode": {"options": options}}).as_object().cloned();
        }
        "codex" => {
            // Its adapter makes a title in a thread that has tools and ignores the session's mode, but not this file.
            write(&view.join(".codex/config.toml"), "sandbox_mode = \"read-only\"\n")?;
            let trust = json!({"projects": {view.to_string_lossy(): {"trust_level": "trusted"}}});
            environment.insert("CODEX_CONFIG".into(), trust.to_string());
        }
        "copilot" => {
            // It starts no server that a session names.
            let (file, McpServer { command, args, environment, .. }) = (snapshot.folder.join("mcp.json"), &server);
            let entry = json!({"type": "local", "tools": ["*"], "command": command, "args": args, "env": environment});
            write(&file, json!({"mcpServers": {SERVER: entry}}).to_string())?;
            extras.args = vec![
                format!("--additional-mcp-config=@{}", file.display()),
                format!("--available-tools=view,grep,rg,glob,{SERVER}-{TOOL}"),
                format!("--allow-tool={SERVER}"),
                "--disable-builtin-mcps".into(),
                "--no-custom-instructions".into(),
            ];
        }
        "gemini" => {
            let file = snapshot.folder.join("policy.toml");
            let tools = json!(["read_file", "glob", "grep_search", "list_directory", format!("mcp_{SERVER}_{TOOL}")]);
            let rule = |tools: &Value, decision, priority| {
                format!("[[rule]]\ntoolName = {tools}\ndecision = \"{decision}\"\npriority = {priority}\n")
            };
            write(&file, rule(&json!("*"), "deny", 998) + &rule(&tools, "allow", 999))?;
            extras.args = vec![
                format!("--policy={}", file.display()),
                format!("--allowed-mcp-server-names={SERVER}"),
                "--extensions=none".into(),
                // It starts no server in a folder that it does not trust.
                "--skip-trust".into(),
            ];
        }
        "opencode" => {
            // The last rule that matches wins, and an agent's own come after its user's.
            let permission = json!({
                "*": "deny", "read": "allow", "grep": "allow", "glob": "allow", "list": "allow",
                format!("{SERVER}_{TOOL}"): "allow",
            });
            let agents = json!({"agent": {"kcap-reviewer": {"mode": "primary", "permission": permission}}});
            write(&view.join("opencode.json"), agents.to_string())?;
            start.settings.insert("mode".into(), "kcap-reviewer".into());
        }
        "vibe" => {
            let tools = json!(["read_file", "grep", format!("*{TOOL}")]);
            environment.insert("VIBE_ENABLED_TOOLS".into(), tools.to_string());
        }
        _ => {
            return Err(ApiError::bad_request(format!("{agent} cannot review, because kcap cannot make it read-only")));
        }
    }
    start.cwd = view.to_string_lossy().into_owned();
    Ok(Extras { mcp_servers: vec![server], environment, ..extras })
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(file, content)?)
}

/// Some agents ask even about this tool. A command's title is the model's to choose, so the kind counts too.
fn is_report(call: &Value) -> bool {
    let names = [format!("mcp_{SERVER}.{TOOL}"), format!("mcp__{SERVER}__{TOOL}")];
    call["kind"].as_str().is_none_or(|kind| kind == "other")
        && names.iter().any(|name| call["name"] == *name || call["title"] == *name)
}
