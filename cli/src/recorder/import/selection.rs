//! Which sessions one import takes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kcap_api::Time;
use kcap_harness::Identity;

use crate::recorder::{
    git,
    place::Place,
    rules::{names, resolve, typed},
};

/// The default is everything.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The agents' ids. None means all of them.
    pub agents: Vec<&'static str>,
    /// If there are any owners, repositories or folders, a session must be in one.
    pub owners: Vec<String>,
    pub repos: Vec<String>,
    pub folders: Vec<PathBuf>,
    pub skip_repos: Vec<String>,
    pub skip_folders: Vec<PathBuf>,
    /// Only sessions that ran in this very folder.
    pub cwd: Option<PathBuf>,
    /// Only sessions whose ids start like one of these, dashes aside.
    pub sessions: Vec<String>,
    /// Only sessions that started at or after this.
    pub since: Option<Time>,
}

impl Selection {
    pub fn has_scope(&self) -> bool {
        !(self.owners.is_empty() && self.repos.is_empty() && self.folders.is_empty())
    }

    /// Whether a session has to be read in order to tell if it is selected.
    pub(super) fn narrows(&self) -> bool {
        let skips = !(self.skip_repos.is_empty() && self.skip_folders.is_empty());
        self.has_scope() || skips || self.cwd.is_some() || !self.sessions.is_empty() || self.since.is_some()
    }

    /// With folders made absolute, and `.` for a repository made the current one.
    pub(super) fn resolved(&self, home: &Path) -> Result<Self> {
        let mut resolved = self.clone();
        for folder in resolved.folders.iter_mut().chain(&mut resolved.skip_folders).chain(&mut resolved.cwd) {
            *folder = resolve(&typed(folder, home)?);
        }
        for name in resolved.repos.iter_mut().chain(&mut resolved.skip_repos).filter(|name| *name == ".") {
            let here = git::checkout(Path::new(".")).context("cannot run git")?;
            *name = here.context("this folder is in no git repository; use --folder .")?.repo.to_string();
        }
        Ok(resolved)
    }

    pub(super) fn takes_session(&self, identity: &Identity, started_at: Time) -> bool {
        let key = identity.session_id.key();
        let named = self.sessions.is_empty() || self.sessions.iter().any(|id| key.starts_with(&id.replace('-', "")));
        named && self.since.is_none_or(|since| started_at >= since)
    }

    pub(super) fn takes_place(&self, place: &Place) -> bool {
        let in_scope = place.workspace.repo.as_ref().is_some_and(|repo| {
            self.owners.iter().any(|owner| owner.eq_ignore_ascii_case(&repo.owner))
                || self.repos.iter().any(|name| names(name, repo))
        }) || self.folders.iter().any(|folder| place.is_under(folder));
        let skipped = self.skip_repos.iter().any(|name| place.repos.iter().any(|repo| names(name, repo)))
            || self.skip_folders.iter().any(|folder| place.shows(folder));
        (in_scope || !self.has_scope()) && !skipped && self.cwd.as_ref().is_none_or(|cwd| place.folders.contains(cwd))
    }
}
