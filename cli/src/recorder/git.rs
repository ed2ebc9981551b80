//! What the `git` program says about a folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use kcap_api::Repo;

pub struct Checkout {
    /// The top of the working tree.
    pub root: String,
    /// The top of the repository's first working tree, or its git folder if it has none.
    pub main: PathBuf,
    pub repo: Repo,
}

/// `None` for a folder that is in no repository, and an error if git cannot be run.
pub fn checkout(folder: &Path) -> io::Result<Option<Checkout>> {
    // Most of the cost is starting git, and most folders outside a repository can be told without it.
    if !folder.canonicalize()?.ancestors().any(|above| above.join(".git").exists()) {
        return Ok(None);
    }
    let Some(answer) = git(folder, &["rev-parse", "--show-toplevel", "--git-common-dir"])? else { return Ok(None) };
    let Some((root, shared)) = answer.split_once('\n') else { return Ok(None) };
    let remotes = git(folder, &["remote", "--verbose"])?.unwrap_or_default();
    let mut remotes: Vec<_> = remotes.lines().filter_map(|line| line.split_once('\t')).collect();
    remotes.sort_by_key(|&(name, _)| name != "origin");
    let named = remotes.into_iter().find_map(|(_, rest)| Repo::from_remote(rest.split(' ').next()?));
    let git_folder = folder.join(shared).canonicalize()?;
    let main = git_folder.parent().filter(|_| git_folder.ends_with(".git")).unwrap_or(&git_folder);
    let repo = named.unwrap_or_else(|| local(&git_folder, main));
    Ok(Some(Checkout { root: root.to_owned(), main: main.to_owned(), repo }))
}

/// A repository's worktrees share its git folder, so they are one repository.
fn local(git_folder: &Path, main: &Path) -> Repo {
    let machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let place = format!("{}{}", machine.trim(), git_folder.display());
    Repo::local(&place, &main.file_name().unwrap_or_default().to_string_lossy())
}

pub fn branch(folder: &Path) -> Option<String> {
    git(folder, &["symbolic-ref", "--short", "--quiet", "HEAD"]).ok()?
}

fn git(folder: &Path, arguments: &[&str]) -> io::Result<Option<String>> {
    let mut git = Command::new("git");
    // Someone else's checkout still has to match `excluded_repos`, and these commands run nothing that it configures.
    git.args(["-c", "safe.directory=*", "-C"]).arg(folder).args(arguments);
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR"] {
        git.env_remove(variable);
    }
    let output = git.stdin(Stdio::null()).stderr(Stdio::null()).output()?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()))
}
