//! What has changed in an agent's folder.

use std::{fs, path::Path, process::Stdio};

use kcap_api::{
    HostedId,
    hosting::{ChangedFile, Diff},
};
use tokio::io::AsyncReadExt;

use super::row::Row;
use crate::{ApiError, App, Result, app::crunch, git, provenance::Checkout};

const LONGEST_PATCH: usize = 2 << 20;
#[rustfmt::skip]
const DIFF: [&str; 9] = [
    "diff", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--submodule=short", "--ignore-submodules=dirty",
    "--src-prefix=a/", "--dst-prefix=b/",
];

/// Commits, uncommitted changes and untracked files together, redacted. The repository's index is left as it is.
pub async fn diff(app: &App, id: &HostedId) -> Result<Diff> {
    let row = Row::load(app, id).await?;
    let checkout = Checkout::around(Path::new(&row.cwd));
    let checkout = checkout.ok_or_else(|| ApiError::conflict(format!("{} is not in a git repository", row.cwd)))?;
    let root = &checkout.root;
    let base = match checkout.resolve(row.worktree.as_ref().map_or("HEAD", |worktree| &worktree.base)).await? {
        Some(commit) => commit,
        None => git::run(root, &["hash-object", "-t", "tree", "/dev/null"]).await?.trim().to_owned(),
    };

    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    let real = root.join(git::run(root, &["rev-parse", "--git-path", "index"]).await?.trim_end_matches('\n'));
    if let Ok(written) = real.metadata().and_then(|real| real.modified()) {
        fs::copy(&real, &index)?;
        // By the index's age git knows which files may have changed within the second in which it was written.
        fs::File::options().write(true).open(&index)?.set_modified(written)?;
    }
    let git = async |args: &[&str]| {
        let mut git = git::command(root).await?;
        git.env("GIT_INDEX_FILE", &index).args(args);
        Result::<_>::Ok(git)
    };
    // A nested repository without a commit cannot be added, which is no reason to show nothing.
    let _ = git::finish(&mut git(&["add", "--intent-to-add", "--ignore-errors", "--", "."]).await?).await;

    let counts = git::finish(git(&DIFF).await?.args(["--numstat", "-z", &base, "--"])).await?;
    let file = |line: &str| {
        let mut parts = line.splitn(3, '\t');
        Some(ChangedFile {
            added: parts.next()?.parse().ok(),
            removed: parts.next()?.parse().ok(),
            path: parts.next()?.into(),
        })
    };
    let mut patching = git(&DIFF).await?;
    let mut patching =
        patching.args([&base, "--"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(git::cannot_run)?;
    let mut patch = Vec::new();
    if let Some(output) = patching.stdout.take() {
        output.take(LONGEST_PATCH as u64 + 1).read_to_end(&mut patch).await?;
    }
    let truncated = patch.len() > LONGEST_PATCH;
    if truncated {
        patch.truncate(memchr::memrchr(b'\n', &patch).map_or(0, |end| end + 1));
    }
    let patch = crunch(patch.len(), || app.redactor().text(&String::from_utf8_lossy(&patch)).into_owned());
    Ok(Diff { files: counts.split_terminator('\0').filter_map(file).collect(), patch, truncated })
}
