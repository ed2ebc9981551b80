//! Which sessions may be recorded: `kcap ignore`, `kcap allow` and the repository lists.

use std::{
    fmt,
    path::{self, Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::{Repo, ingest::Workspace};

use super::place::{Place, Places};
use crate::{config::Config, paths::Paths};

pub struct Rules {
    own_runs: PathBuf,
    excluded_paths: Vec<PathBuf>,
    allowed_paths: Vec<PathBuf>,
    excluded_repos: Vec<String>,
    allowed_repos: Vec<String>,
}

/// Why a session is kept out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    /// kcap started the agent, for a title or a judgement.
    OwnRun,
    Folder(PathBuf),
    Repo(String),
    FolderNotAllowed,
    RepoNotAllowed,
    GitFailed,
    Unplaced,
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OwnRun => write!(f, "run by kcap itself"),
            Self::Folder(folder) => write!(f, "in the ignored folder {}", folder.display()),
            Self::Repo(repo) => write!(f, "in the excluded repository {repo}"),
            Self::FolderNotAllowed => write!(f, "outside the allowed folders"),
            Self::RepoNotAllowed => write!(f, "outside the allowed repositories"),
            Self::GitFailed => write!(f, "not checked against excluded_repos, because git cannot be run"),
            Self::Unplaced => write!(f, "in an unknown folder, which may be one that is kept out"),
        }
    }
}

impl Rules {
    pub fn new(paths: &Paths, config: &Config) -> Self {
        let folders = |entries: &[String]| entries.iter().map(|entry| resolve(&expand(entry, &paths.home))).collect();
        Self {
            own_runs: resolve(&paths.root.join("runs")),
            excluded_paths: folders(&config.excluded_paths),
            allowed_paths: folders(&config.allowed_paths),
            excluded_repos: config.excluded_repos.clone(),
            allowed_repos: config.allowed_repos.clone(),
        }
    }

    /// Whether the user keeps any sessions out.
    pub(super) fn is_selective(&self) -> bool {
        let folders = self.excluded_paths.len() + self.allowed_paths.len();
        folders + self.excluded_repos.len() + self.allowed_repos.len() > 0
    }

    /// An allow list admits nothing that it cannot place.
    pub(super) fn exclusion(&self, place: &Place) -> Option<Exclusion> {
        let is_allowed = |repo: &Repo| self.allowed_repos.iter().any(|name| names(name, repo));
        if place.is_under(&self.own_runs) {
            Some(Exclusion::OwnRun)
        } else if let Some(folder) = self.excluded_paths.iter().find(|folder| place.shows(folder)) {
            Some(Exclusion::Folder(folder.clone()))
        } else if let Some(name) =
            self.excluded_repos.iter().find(|name| place.repos.iter().any(|repo| names(name, repo)))
        {
            Some(Exclusion::Repo(name.clone()))
        } else if place.git_failed && !self.excluded_repos.is_empty() {
            Some(Exclusion::GitFailed)
        } else if !self.allowed_paths.is_empty() && !self.allowed_paths.iter().any(|folder| place.is_under(folder)) {
            Some(Exclusion::FolderNotAllowed)
        } else if !self.allowed_repos.is_empty() && !place.workspace.repo.as_ref().is_some_and(is_allowed) {
            Some(Exclusion::RepoNotAllowed)
        } else {
            None
        }
    }
}

/// Whether a session that starts in this folder may be recorded.
pub fn is_recorded(paths: &Paths, folder: &Path) -> Result<bool> {
    Ok(recorded_workspace(paths, folder)?.is_some())
}

/// What git says about a folder, if a session that starts in it may be recorded.
pub fn recorded_workspace(paths: &Paths, folder: &Path) -> Result<Option<Workspace>> {
    let config = Config::load(paths)?;
    let place = Places::new(&paths.home, &config.cwd_remap).of(Some(&folder.to_string_lossy()), None);
    Ok(Rules::new(paths, &config).exclusion(&place).is_none().then(|| place.workspace.clone()))
}

/// Whether `name`, which is `owner/name`, `local~/folder` or a remote's address, means this repository.
pub(super) fn names(name: &str, repo: &Repo) -> bool {
    let name =
        Repo::from_remote(name).map_or_else(|| name.trim().trim_end_matches('/').to_owned(), |repo| repo.to_string());
    let (name, own) = (name.to_lowercase(), repo.to_string().to_lowercase());
    name == own || name.strip_suffix(".git") == Some(&own)
}

/// A folder from the settings. `~` is the home folder, and so is the start of a relative path.
pub fn expand(entry: &str, home: &Path) -> PathBuf {
    let path = Path::new(entry);
    home.join(path.strip_prefix("~").unwrap_or(path)).components().collect()
}

/// A folder as typed on a command line, made absolute, without `.` or `..`.
pub fn typed(folder: &Path, home: &Path) -> Result<PathBuf> {
    let folder = folder.strip_prefix("~").map_or_else(|_| folder.to_owned(), |below| home.join(below));
    let mut plain = PathBuf::new();
    for part in path::absolute(&folder).with_context(|| format!("{folder:?} is not a folder's name"))?.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    Ok(plain)
}

/// Resolves the links in as much of a path as still exists.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = path.ancestors().take_while(|above| above.is_absolute()).find_map(|above| {
        Some(above.canonicalize().ok()?.iter().chain(path.strip_prefix(above).ok()?).collect::<PathBuf>())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}
