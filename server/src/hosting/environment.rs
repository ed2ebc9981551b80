//! The environment of an agent that no terminal started: what the user's login shell exports.
//!
//! The server's own is a short allow-list, with no keys and perhaps a service's PATH.

use std::{env, path::Path, time::Duration};

use kcap_api::hosting::Environment;
use tokio::{io::AsyncReadExt, time::Instant};

use super::process::Process;
use crate::App;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long the list of installed agents may lag.
const FRESH: Duration = Duration::from_secs(10);
/// Follows whatever the shell's start-up files print.
const MARK: &str = "KCAP_ENVIRONMENT_FOLLOWS";

/// These say which shell or session a process is in, and would mislead an agent that inherited them.
const NOT_INHERITED: [&str; 12] = [
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_THREAD_ID",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
    "KCAP_SESSION_ID",
    "KCAP_TOKEN",
    "OLDPWD",
    "PWD",
];

pub(super) fn inheritable(mut environment: Environment) -> Environment {
    environment.retain(|name, _| !NOT_INHERITED.contains(&name.as_str()));
    environment.entry("HOME".into()).or_insert_with(|| env::var("HOME").unwrap_or_default());
    environment
}

pub(super) fn path_of(environment: &Environment) -> &str {
    environment.get("PATH").map_or("", String::as_str)
}

/// The folders of both, each once.
pub(super) fn joined_paths(first: &str, second: &str) -> String {
    let mut seen = std::collections::HashSet::new();
    first
        .split(':')
        .chain(second.split(':'))
        .filter(|dir| !dir.is_empty() && seen.insert(*dir))
        .collect::<Vec<_>>()
        .join(":")
}

pub(super) async fn login(app: &App) -> Environment {
    let own: Environment =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect();
    let exported = tokio::time::timeout(PATIENCE, ask_shell(app, &own)).await.ok().flatten();
    let mut environment = exported.unwrap_or_else(|| {
        tracing::warn!("the login shell did not print its environment, so agents get the server's");
        own.clone()
    });
    // The system's profile may replace the PATH that setup saw.
    let path = joined_paths(path_of(&environment), path_of(&own));
    app.hosting.login_path.send_replace(Some((Instant::now(), path.clone())));
    environment.insert("PATH".into(), path);
    environment
}

/// The last PATH seen, so that a page need not wait for a shell.
pub(super) async fn login_path(app: &App) -> String {
    let known = app.hosting.login_path.borrow().clone();
    let Some((seen, path)) = known else { return path_of(&login(app).await).to_owned() };
    if seen.elapsed() > FRESH {
        app.hosting.login_path.send_replace(Some((Instant::now(), path.clone())));
        let app = app.clone();
        tokio::spawn(async move { drop(login(&app).await) });
    }
    path
}

/// Interactive too, since many people export their keys in `.bashrc` or `.zshrc`.
async fn ask_shell(app: &App, own: &Environment) -> Option<Environment> {
    let shell = Path::new(own.get("SHELL").map_or("/bin/sh", String::as_str));
    let args = ["-l", "-i", "-c", &format!("echo {MARK}; /usr/bin/env -0")].map(String::from);
    let (mut process, _, output) = Process::spawn(app, shell, &args, Path::new(own.get("HOME")?), own).ok()?;
    let mut printed = Vec::new();
    output.take(4 << 20).read_to_end(&mut printed).await.ok()?;
    process.end().await;
    let printed = String::from_utf8_lossy(&printed);
    let variables = printed.split_once(&format!("{MARK}\n"))?.1.split_inclusive('\0');
    let pairs = variables.filter_map(|variable| variable.strip_suffix('\0')?.split_once('='));
    Some(pairs.map(|(name, value)| (name.into(), value.into())).collect()).filter(|all: &Environment| !all.is_empty())
}
