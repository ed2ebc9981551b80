//! Where a session ran: its folder as it is today, and its repository.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use kcap_api::{Repo, ingest::Workspace};
use xxhash_rust::xxh3::xxh3_64;

use super::{git, remap, rules::resolve};
use crate::config::Remap;

#[derive(Default)]
pub struct Place {
    pub workspace: Workspace,
    /// The folder as recorded and as remapped, each also with its links resolved.
    pub folders: Vec<PathBuf>,
    /// The same folder in its repository's first working tree. Agents make their worktrees far from it.
    in_main_tree: Option<PathBuf>,
    /// Every repository that the session may have belonged to, for keeping it out.
    pub repos: Vec<Repo>,
    /// The folder is gone, and nothing tells its repository.
    pub missing: bool,
    /// The folder is in a repository, and git could not be run to name it.
    pub git_failed: bool,
}

impl Place {
    pub fn is_under(&self, folder: &Path) -> bool {
        self.folders.iter().any(|own| own.starts_with(folder))
    }

    /// Whether keeping `folder` out keeps this out: it is under it, or is a worktree of what is.
    pub fn shows(&self, folder: &Path) -> bool {
        self.is_under(folder) || self.in_main_tree.as_ref().is_some_and(|own| own.starts_with(folder))
    }
}

/// Finds places, and asks git about each folder once.
pub struct Places {
    home: PathBuf,
    remaps: Vec<Remap>,
    known: HashMap<(String, Option<String>), Arc<Place>>,
    /// Differs when the remap rules do.
    pub version: u64,
}

impl Places {
    pub fn new(home: &Path, remaps: &[Remap]) -> Self {
        let rules: String = remaps.iter().map(|rule| format!("{}\0{}\0", rule.from, rule.to)).collect();
        Self {
            home: home.to_owned(),
            remaps: remaps.to_vec(),
            known: HashMap::new(),
            version: xxh3_64(rules.as_bytes()),
        }
    }

    /// `remote` is what the agent noted, which still names the repository when the folder is gone.
    pub fn of(&mut self, cwd: Option<&str>, remote: Option<&str>) -> Arc<Place> {
        let Some(cwd) = cwd else { return Arc::default() };
        let find = || Arc::new(find(Path::new(cwd), remap::apply(&self.remaps, &self.home, Path::new(cwd)), remote));
        self.known.entry((cwd.to_owned(), remote.map(str::to_owned))).or_insert_with(find).clone()
    }

    pub fn forget(&mut self, cwd: &str) {
        self.known.retain(|(known, _), _| known != cwd);
    }
}

fn find(recorded: &Path, cwd: PathBuf, remote: Option<&str>) -> Place {
    let existing = cwd.ancestors().find(|folder| folder.is_absolute() && folder.is_dir());
    let checkout = existing.map_or(Ok(None), git::checkout);
    let git_failed = checkout.is_err();
    let checkout = checkout.ok().flatten();
    let in_main_tree =
        checkout.as_ref().and_then(|found| Some(found.main.join(resolve(&cwd).strip_prefix(&found.root).ok()?)));
    let noted = remote.and_then(Repo::from_remote);
    let repos = checkout.iter().map(|checkout| checkout.repo.clone()).chain(noted.clone()).collect();
    // What is left above a deleted folder may be another repository, such as a home folder kept in git.
    let is_here = existing.is_some_and(|existing| existing == cwd || owns_worktree(existing, &cwd));
    let (root, repo) = checkout.filter(|_| is_here).map(|checkout| (checkout.root, checkout.repo)).unzip();
    Place {
        folders: vec![resolve(recorded), resolve(&cwd), recorded.to_owned(), cwd.clone()],
        in_main_tree,
        repos,
        missing: !is_here && noted.is_none(),
        git_failed,
        workspace: Workspace { cwd: Some(cwd.to_string_lossy().into()), root, repo: repo.or(noted), branch: None },
    }
}

/// Whether `gone` was under `<project>/.<tool>/worktrees`, and `existing` is at or under that project.
fn owns_worktree(existing: &Path, gone: &Path) -> bool {
    let hidden = |folder: &&Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let tools = gone.ancestors().filter(|folder| folder.ends_with("worktrees")).filter_map(Path::parent);
    tools.filter(hidden).filter_map(Path::parent).any(|project| existing.starts_with(project))
}
