//! Running git in a repository whose hooks and configuration are not trusted to run anything.

use std::{
    path::Path,
    process::{Output, Stdio},
};

use kcap_api::text::one_line;
use tokio::process::Command;

use crate::{ApiError, Result};

/// Git in `folder`, whatever the environment says, for commands that only read. Paths are literal.
pub fn reading(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.args([
        "--literal-pathspecs",
        "--no-optional-locks",
        "-c",
        "core.fsmonitor=false",
        "-c",
        "core.quotePath=false",
    ]);
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_DIFF_OPTS"] {
        git.env_remove(variable);
    }
    git.arg("-C").arg(folder).stdin(Stdio::null()).kill_on_drop(true);
    git
}

/// Git in `folder`, without the filters and hooks that the repository configures. The user's own, such as LFS, stay.
pub async fn command(folder: &Path) -> Result<Command> {
    let names = ["config", "-z", "--show-scope", "--name-only", "--get-regexp", r"^(filter|hook)\."];
    let listed = reading(folder).args(names).output().await.map_err(cannot_run)?.stdout;
    let listed =
        String::from_utf8(listed).map_err(|_| ApiError::conflict("the repository's git config is not UTF-8"))?;
    let words: Vec<_> = listed.split_terminator('\0').collect();
    let (scoped, _) = words.as_chunks();
    let own = scoped.iter().filter(|[scope, key]| !matches!(*scope, "system" | "global") || key.starts_with("hook."));
    let mut overrides = Vec::new();
    for (section, _) in own.filter_map(|[_, key]| key.rsplit_once('.')) {
        let keys = [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false"), ("enabled", "false")];
        overrides.extend(keys.map(|(key, value)| (format!("{section}.{key}"), value)));
    }
    let mut git = reading(folder);
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "submodule.recurse=false", "-c", "protocol.allow=never"]);
    git.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]).env("GIT_NO_LAZY_FETCH", "1").env("LC_ALL", "C");
    // SAFETY: umask is async-signal-safe. The server's own mask would make a checkout private.
    unsafe { git.pre_exec(|| Ok(_ = rustix::process::umask(0o022.into()))) };
    // Not with `-c`, which would split a name at its `=`.
    git.env("GIT_CONFIG_COUNT", overrides.len().to_string());
    for (place, (key, value)) in overrides.into_iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{place}"), key).env(format!("GIT_CONFIG_VALUE_{place}"), value);
    }
    Ok(git)
}

/// What git printed. If it failed, the error holds its message.
pub async fn run(folder: &Path, args: &[&str]) -> Result<String> {
    finish(command(folder).await?.args(args)).await
}

pub async fn finish(git: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = git.output().await.map_err(cannot_run)?;
    if !status.success() {
        return Err(ApiError::conflict(format!("git failed: {}", one_line(&String::from_utf8_lossy(&stderr), 500))));
    }
    Ok(String::from_utf8_lossy_owned(stdout))
}

pub fn cannot_run(cause: std::io::Error) -> ApiError {
    ApiError::conflict(format!("cannot run git: {cause}"))
}
