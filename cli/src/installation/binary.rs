//! The installed copy of this binary, and its link on the PATH.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::Path,
};

use anyhow::{Context, Result};

use crate::paths::{Paths, create_private_dir};

/// Whether the installed binary is this build. A copy keeps its original's time, which tells builds of one version
/// apart without reading them.
pub fn is_current(paths: &Paths) -> bool {
    let build = |file: &Path| fs::metadata(file).and_then(|found| Ok((found.len(), found.modified()?))).ok();
    build(&paths.binary()).is_some_and(|installed| env::current_exe().is_ok_and(|ours| build(&ours) == Some(installed)))
}

/// Copies the running binary into the installation, in one step.
pub fn install(paths: &Paths) -> Result<()> {
    let (running, installed) = (env::current_exe()?, paths.binary());
    create_private_dir(installed.parent().context("the binary needs a folder")?)?;
    let draft = installed.with_extension("new");
    let replace = || -> io::Result<()> {
        let _ = fs::remove_file(&draft);
        fs::copy(&running, &draft)?;
        let copy = File::open(&draft)?;
        copy.set_modified(running.metadata()?.modified()?)?;
        copy.sync_all()?;
        fs::rename(&draft, &installed)
    };
    replace().with_context(|| format!("cannot write {}", installed.display()))
}

/// Links the binary into `~/.local/bin`, never over another program. Returns a warning if `kcap` will not run it.
pub fn link(paths: &Paths) -> Option<String> {
    let (folder, binary) = (paths.home.join(".local/bin"), paths.binary());
    let link = folder.join("kcap");
    let is_ours = |program: &Path| program.canonicalize().ok() == binary.canonicalize().ok();
    if !link.exists() && fs::read_link(&link).is_ok_and(|target| target.ends_with("bin/current/kcap")) {
        // Left by an installation that has been deleted. If it stays, the next step says so.
        let _ = fs::remove_file(&link);
    }
    if !is_ours(&link)
        && let Err(error) = fs::create_dir_all(&folder).and_then(|()| symlink(&binary, &link))
    {
        let cause = match error.kind() {
            io::ErrorKind::AlreadyExists => "is another program, and was left alone".to_owned(),
            _ => format!("cannot be created ({error})"),
        };
        return Some(format!("{} {cause}. This kcap is {}", link.display(), binary.display()));
    }
    let path = env::var_os("PATH").unwrap_or_default();
    match env::split_paths(&path).map(|folder| folder.join("kcap")).find(|program| program.is_file()) {
        Some(first) if is_ours(&first) => None,
        Some(first) if env::split_paths(&path).any(|entry| entry == folder) => {
            Some(format!("{} comes before {} on your PATH", first.display(), link.display()))
        }
        _ => Some(format!(
            "{} is not on your PATH. Add to your shell's profile: export PATH=\"$HOME/.local/bin:$PATH\"",
            folder.display()
        )),
    }
}

/// Removes the link, if it is still ours.
pub fn unlink(paths: &Paths) -> Result<()> {
    let link = paths.home.join(".local/bin/kcap");
    if fs::read_link(&link).is_ok_and(|target| target == paths.binary()) {
        fs::remove_file(&link).with_context(|| format!("cannot remove {}", link.display()))?;
    }
    Ok(())
}
