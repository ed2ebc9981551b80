//! Asking the user's own Claude Code or Codex, with nothing that it could run and nothing that would be recorded.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use kcap_api::intelligence::{FailureCode, Provider};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Ask, Failure, ask::Reply, connection::Connection, http::code_of, wire};
use crate::App;

/// Each gives Codex a tool, or lets the user's setup add one. Its `exec` tool stays on offer whatever is turned off,
/// but without `code_mode_host` there is nothing for it to run in.
const CODEX_FEATURES: &[&str] = &[
    "apps",
    "apply_patch_freeform",
    "browser_use",
    "code_mode",
    "code_mode_host",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    "js_repl",
    "memories",
    "multi_agent",
    "multi_agent_v2",
    "plugins",
    "shell_snapshot",
    "shell_tool",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
    "unified_exec",
    "view_image",
];
const CODEX_SETTINGS: &[&str] = &[
    "agents.enabled=false",
    "analytics.enabled=false",
    "approval_policy=\"never\"",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "web_search=\"disabled\"",
];
const FOLDER_PREFIX: &str = "ask-";

fn runs(app: &App) -> PathBuf {
    app.settings.root.join("runs")
}

/// Removes the folders of runs that a crash cut short.
pub(super) fn clear_runs(app: &App) {
    let entries = fs::read_dir(runs(app)).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)) {
        let _ = fs::remove_dir_all(entry.path());
    }
}

pub(super) async fn run(app: &App, connection: &Connection, ask: &Ask<'_>) -> Result<Reply, Failure> {
    let folder = fs::create_dir_all(runs(app))
        .and_then(|()| tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(runs(app)));
    let folder = folder.map_err(crate::ApiError::from)?;
    let agent = Agent { connection, folder: folder.path() };
    // Before any tool is involved, Claude Code reads the file that `@path` names, and Codex the skill that `$name` does.
    let is_claude = connection.stored.settings.provider == Provider::Claude;
    let (live, inert) = if is_claude { ("@", "\u{ff20}") } else { ("$", "\u{ff04}") };
    let prompt = ask.prompt().replace(live, inert);
    let mut reply = if is_claude { agent.claude(ask, &prompt).await? } else { agent.codex(ask, &prompt).await? };
    reply.text = reply.text.map(|text| text.replace(inert, live));
    Ok(reply)
}

struct Agent<'a> {
    connection: &'a Connection,
    folder: &'a Path,
}

/// Ends an agent and whatever it started, also when its call is dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

impl Agent<'_> {
    fn command(&self) -> Command {
        let stored = &self.connection.stored;
        let mut command = Command::new(stored.settings.provider.to_string());
        command.envs(stored.environment.iter().map(|(name, value)| (name, &value.0)));
        command.env("KCAP_OWN_RUN", "1").env_remove("KCAP_TOKEN").current_dir(self.folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn finish(&self, command: &mut Command, input: &str) -> Result<Output, Failure> {
        let settings = &self.connection.stored.settings;
        let cannot_run = |error: std::io::Error| {
            let why =
                if error.kind() == ErrorKind::NotFound { "it is not on the PATH".into() } else { error.to_string() };
            Failure::new(FailureCode::Misconfigured, format!("`{}` cannot be run: {why}", settings.provider))
        };
        let mut child = command.spawn().map_err(cannot_run)?;
        let _group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let stdin = child.stdin.take();
        let feed = async move {
            // An agent that leaves without reading says why in its output.
            let _ = stdin?.write_all(input.as_bytes()).await;
            Some(())
        };
        let seconds = settings.timeout_seconds.into();
        let both = tokio::time::timeout(Duration::from_secs(seconds), async {
            tokio::join!(feed, child.wait_with_output()).1
        });
        both.await.map_err(|_| Failure::too_slow(seconds))?.map_err(cannot_run)
    }

    fn failed(&self, code: FailureCode, said: Option<&str>, output: &Output) -> Failure {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let said = said.or(stderr.lines().rfind(|line| !line.trim().is_empty())).unwrap_or("it gave no reason");
        Failure::new(code, format!("{} failed: {said}", self.connection.stored.settings.provider.label()))
    }

    async fn claude(&self, ask: &Ask<'_>, prompt: &str) -> Result<Reply, Failure> {
        let settings = &self.connection.stored.settings;
        let mut command = self.command();
        command.args([
            "-p",
            "--tools",
            "",
            "--strict-mcp-config",
            "--disable-slash-commands",
            "--no-session-persistence",
        ]);
        command.args(["--settings", r#"{"disableAllHooks":true}"#, "--output-format", "json"]);
        command.args(["--system-prompt", ask.system, "--json-schema", &ask.schema.to_string()]);
        command.args(ask.model(settings).into_iter().flat_map(|model| ["--model", model]));
        let off = ["ATTACHMENTS", "AUTO_MEMORY", "CLAUDE_MDS", "NONESSENTIAL_TRAFFIC"];
        command.envs(off.map(|what| (format!("CLAUDE_CODE_DISABLE_{what}"), "1")));
        command.envs(settings.url.iter().map(|url| ("ANTHROPIC_BASE_URL", url)));
        let output = self.finish(&mut command, prompt).await?;

        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        // With `verbose` in its settings, it prints every message, and the result last.
        let result = printed.as_array().and_then(|messages| messages.last()).unwrap_or(&printed);
        let tokens = wire::anthropic_tokens(&result["usage"]);
        let said = result["result"].as_str();
        let failure =
            |otherwise| self.failed(result["api_error_status"].as_u64().map_or(otherwise, code_of), said, &output);
        let text = match &result["structured_output"] {
            _ if result["is_error"] != false && tokens.total() == 0 => return Err(failure(FailureCode::Misconfigured)),
            _ if result["is_error"] != false => Err(failure(FailureCode::MalformedAnswer)),
            Value::Null => Ok(said.unwrap_or_default().to_owned()),
            answer => Ok(answer.to_string()),
        };
        let models = result["modelUsage"].as_object().into_iter().flatten();
        let model = models.max_by_key(|(_, usage)| wire::count(&usage["outputTokens"])).map(|(name, _)| name.clone());
        Ok(Reply { text, model, tokens, cost: result["total_cost_usd"].as_f64().map(Into::into) })
    }

    /// Those of [`CODEX_FEATURES`] that this Codex knows. It refuses to start if told to turn off any other.
    async fn codex_features(&self) -> Result<Vec<&'static str>, Failure> {
        let output = self.finish(self.command().args(["features", "list"]), "").await?;
        let listed = String::from_utf8_lossy(&output.stdout);
        let current =
            || listed.lines().filter(|line| !line.contains(" removed ")).filter_map(|line| line.split(' ').next());
        let known: Vec<_> =
            CODEX_FEATURES.iter().copied().filter(|feature| current().any(|name| name == *feature)).collect();
        if !["shell_tool", "code_mode_host"].iter().all(|vital| known.contains(vital)) {
            let said = "this version's tools cannot be turned off; update it, or choose another provider";
            return Err(self.failed(FailureCode::Misconfigured, output.status.success().then_some(said), &output));
        }
        Ok(known)
    }

    async fn codex(&self, ask: &Ask<'_>, prompt: &str) -> Result<Reply, Failure> {
        let settings = &self.connection.stored.settings;
        let schema = self.folder.join("schema.json");
        fs::write(&schema, ask.schema.to_string()).map_err(crate::ApiError::from)?;
        let mut command = self.command();
        command.args([
            "exec",
            "--json",
            "--ephemeral",
            "--ignore-user-config",
            "--ignore-rules",
            "--skip-git-repo-check",
        ]);
        command.args(["--sandbox", "read-only", "--output-schema"]).arg(schema);
        command.args(self.codex_features().await?.into_iter().flat_map(|feature| ["--disable", feature]));
        command.args(CODEX_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(["-c", &format!("developer_instructions={}", toml::Value::from(ask.system))]);
        command.args(ask.model(settings).into_iter().flat_map(|model| ["--model", model]));
        if let Some(url) = &settings.url {
            let url = toml::Value::from(url.as_str());
            let provider = format!(
                r#"model_providers.kcap={{name="kcap",base_url={url},env_key="CODEX_API_KEY",wire_api="responses"}}"#
            );
            command.args(["-c", &provider, "-c", r#"model_provider="kcap""#]);
        }
        let output = self.finish(command.arg("-"), prompt).await?;

        let events: Vec<Value> =
            output.stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let items = || events.iter().map(|event| &event["item"]).filter(|item| item.is_object());
        let is_tool = |item: &Value| !matches!(item["type"].as_str(), Some("agent_message" | "reasoning" | "error"));
        // A call that Codex itself turned down shows only in its log.
        if items().any(is_tool) || String::from_utf8_lossy(&output.stderr).contains("tools::router") {
            return Err(Failure::new(
                FailureCode::ToolAttempt,
                "Codex tried to use a tool, so its answer was thrown away",
            ));
        }
        let Some(usage) = events.iter().rfind(|event| event["type"] == "turn.completed").map(|event| &event["usage"])
        else {
            let said =
                events.iter().rev().find_map(|event| event["error"]["message"].as_str().or(event["message"].as_str()));
            return Err(self.failed(FailureCode::Unavailable, said, &output));
        };
        let text = items().rfind(|item| item["type"] == "agent_message").and_then(|item| item["text"].as_str());
        let counts = ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"]
            .map(|name| &usage[name]);
        Ok(Reply {
            text: Ok(text.unwrap_or_default().into()),
            model: None,
            tokens: wire::inclusive_tokens(counts),
            cost: None,
        })
    }
}
