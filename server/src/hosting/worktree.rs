//! An agent's own git worktree.
//!
//! It lives inside its repository, so the rules that cover the repository (kcap's, and the agent's own about trusted
//! folders) cover it too, and nothing that removes kcap's data can reach it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use kcap_api::{
    HostedId,
    hosting::Worktree,
    text::{counted, one_line},
};
use tokio::sync::Mutex;

use crate::{ApiError, Result, git, provenance::Checkout};

/// Held while the folder of worktrees is made or removed.
static LAYOUT: Mutex<()> = Mutex::const_new(());

/// The names and extensions of what a build or a package manager makes again.
#[rustfmt::skip]
const REMADE: [&str; 25] = [
    ".DS_Store", ".cache", ".coverage", ".eslintcache", ".gradle", ".mypy_cache", ".next", ".nuxt", ".pytest_cache",
    ".ruff_cache", ".svelte-kit", ".tox", ".turbo", ".venv", "__pycache__", "build", "coverage", "dist", "node_modules",
    "target", "*.class", "*.egg-info", "*.o", "*.pyc", "*.tsbuildinfo",
];

/// Also returns the place in it that corresponds to `folder`.
pub(super) async fn create(folder: &Path, id: &HostedId) -> Result<(PathBuf, Worktree)> {
    let refuse = |why: &str| ApiError::conflict(format!("{} {why}", folder.display()));
    let checkout =
        Checkout::around(folder).ok_or_else(|| refuse("is not in a git repository, so it can have no worktree"))?;
    let base = checkout.resolve("HEAD").await?.ok_or_else(|| refuse("has no commit to start a worktree from"))?;
    let _layout = LAYOUT.lock().await;
    let (origin, mut home) = (&checkout.root, checkout.root.clone());
    for name in [".kcap", "worktrees"] {
        home.push(name);
        let _ = fs::create_dir(&home);
        // A repository can hold a link that leads anywhere.
        if !home.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(ApiError::conflict(format!("cannot make {} a plain folder for worktrees", home.display())));
        }
    }
    if home.join(".gitignore").symlink_metadata().is_err() {
        fs::write(home.join(".gitignore"), "*\n")?;
    }
    let (path, branch) = (home.join(id.as_str()), format!("kcap/{id}"));
    let text = |path: &Path| path.to_string_lossy().into_owned();
    git::run(origin, &["worktree", "add", "--quiet", "-b", &branch, "--", &text(&path), &base]).await?;
    // A folder that holds nothing committed is not in the worktree.
    let cwd = path.join(folder.strip_prefix(origin).unwrap_or(Path::new(""))).canonicalize().ok();
    let cwd = cwd.filter(|cwd| cwd.starts_with(&path)).unwrap_or_else(|| path.clone());
    Ok((cwd, Worktree { path: text(&path), branch, origin: text(origin), base }))
}

async fn has_branch(worktree: &Worktree) -> bool {
    git::run(Path::new(&worktree.origin), &["show-ref", "--verify", &format!("refs/heads/{}", worktree.branch)])
        .await
        .is_ok()
}

fn is_remade(ignored: &Path) -> bool {
    let name = ignored.file_name().unwrap_or_default().to_string_lossy();
    let is_named = |known: &&str| known.strip_prefix('*').map_or(name == *known, |ending| name.ends_with(ending));
    REMADE.iter().any(is_named) || ignored.join("CACHEDIR.TAG").exists()
}

/// Work is merged once another branch or a tag has it. A pushed copy of its own branch does not count.
pub(super) async fn ensure_nothing_to_lose(worktree: &Worktree) -> Result<()> {
    let (path, branch) = (Path::new(&worktree.path), &worktree.branch);
    let (mut losses, mut tips, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
    if path.exists() {
        if !path.join(".git").exists() {
            return Err(ApiError::conflict(format!(
                "{} is no longer a git worktree; move or delete it",
                worktree.path
            )));
        }
        let mut status = git::command(path).await?;
        status.args(["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"]);
        let status = git::finish(status.arg("--ignore-submodules=dirty")).await?;
        let entries = || status.split_terminator('\0');
        losses.push((entries().filter(|entry| !entry.starts_with("!! ")).count(), "uncommitted file"));
        let names = entries().filter_map(|entry| entry.strip_prefix("!! "));
        ignored.extend(names.filter(|name| !is_remade(&path.join(name))).map(str::to_owned));
        tips.push(git::run(path, &["rev-parse", "HEAD"]).await?.trim().to_owned());
    }
    if has_branch(worktree).await {
        tips.push(format!("refs/heads/{branch}"));
    }
    if !tips.is_empty() {
        let (local, pushed) = (format!("--exclude={branch}"), format!("--exclude=*/{branch}"));
        let mut unmerged = git::command(Path::new(&worktree.origin)).await?;
        unmerged.arg("rev-list").args(tips).args(["--not", &worktree.base, &local, "--branches", &pushed, "--remotes"]);
        losses.push((git::finish(unmerged.args(["--tags", "--"])).await?.lines().count(), "unmerged commit"));
    }
    let mut losses: Vec<_> =
        losses.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| counted(count, what)).collect();
    let advice = match (losses.is_empty(), ignored.is_empty()) {
        (true, true) => return Ok(()),
        (true, false) => "move out what you need".into(),
        (false, _) => format!("commit and merge the work on {branch}"),
    };
    if !ignored.is_empty() {
        losses.push(format!("work that git ignores ({})", one_line(&ignored.join(", "), 200)));
    }
    let (path, losses) = (&worktree.path, losses.join(" and "));
    Err(ApiError::conflict(format!("{path} holds {losses}; {advice}, or discard it")))
}

pub(super) async fn remove(worktree: &Worktree, force: bool) -> Result<()> {
    let (origin, path) = (Path::new(&worktree.origin), Path::new(&worktree.path));
    if !force {
        ensure_nothing_to_lose(worktree).await?;
    }
    // Without its own `--force`, git also refuses a worktree with submodules, whose work is not looked at here.
    let args = [&["worktree", "remove"][..], if force { &["--force"] } else { &[] }, &["--", &worktree.path]].concat();
    if let Err(error) = git::run(origin, &args).await
        && path.exists()
    {
        return Err(error);
    }
    if has_branch(worktree).await {
        // It stays if the user has it checked out elsewhere.
        let _ = git::run(origin, &["branch", "--delete", "--force", "--", &worktree.branch]).await;
    }
    let (_layout, home) = (LAYOUT.lock().await, origin.join(".kcap/worktrees"));
    if fs::read_dir(&home)
        .is_ok_and(|mut left| left.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".gitignore")))
    {
        let _ = (fs::remove_file(home.join(".gitignore")), fs::remove_dir(&home), fs::remove_dir(origin.join(".kcap")));
    }
    Ok(())
}
