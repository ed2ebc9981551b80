//! How far an upgrade has got. Each step is one rename, so the files themselves say, whenever it was cut short.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_server::custody::snapshots;
use serde::{Deserialize, Serialize};

use crate::{
    installation::removal::remove,
    paths::{Paths, create_private_dir, write_private},
};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub version: String,
    pub from_version: String,
    /// The user had stopped the server.
    pub was_stopped: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    /// The old build is selected, and the data is untouched.
    Preparing,
    /// The new build is selected, and has acknowledged nothing.
    Switched,
    /// The old build is selected again, and the snapshot has yet to be put back.
    RollingBack,
    /// The new server came up, or the rollback is done.
    Over,
}

pub struct Journal {
    folder: PathBuf,
    plan: PathBuf,
    pub snapshot: PathBuf,
    pub next: PathBuf,
    current: PathBuf,
    previous: PathBuf,
    kept_snapshot: PathBuf,
}

impl Journal {
    pub fn of(paths: &Paths) -> Self {
        let folder = paths.data().join("upgrade");
        Self {
            plan: folder.join("plan.json"),
            snapshot: folder.join("snapshot.kcap"),
            folder,
            next: paths.root.join("bin/next/kcap"),
            current: paths.binary(),
            previous: paths.root.join("bin/previous/kcap"),
            kept_snapshot: snapshots::folder(&paths.root).join("before-upgrade.kcap"),
        }
    }

    /// `None` if no upgrade is under way.
    pub fn stage(&self) -> Option<Stage> {
        self.plan.exists().then(|| match (self.next.exists(), self.snapshot.exists(), self.previous.exists()) {
            (true, ..) => Stage::Preparing,
            (false, true, true) => Stage::Switched,
            (false, true, false) => Stage::RollingBack,
            (false, false, _) => Stage::Over,
        })
    }

    pub fn begin(&self, plan: &Plan) -> Result<()> {
        write_private(&self.plan, serde_json::to_vec(plan)?)
    }

    pub fn plan(&self) -> Result<Plan> {
        serde_json::from_slice(&fs::read(&self.plan)?).with_context(|| format!("{} is damaged", self.plan.display()))
    }

    pub fn switch(&self) -> Result<()> {
        create_private_dir(folder_of(&self.previous))?;
        fs::hard_link(&self.current, &self.previous)?;
        File::open(folder_of(&self.previous))?.sync_all()?;
        rename(&self.next, &self.current)
    }

    pub fn switch_back(&self) -> Result<()> {
        rename(&self.previous, &self.current)
    }

    /// The server calls this when it is up, before it answers anybody. From here on there is no way back.
    pub fn confirm(&self) -> Result<()> {
        match self.stage() {
            Some(Stage::Switched) => {
                create_private_dir(folder_of(&self.kept_snapshot))?;
                rename(&self.snapshot, &self.kept_snapshot)
            }
            // The old server is about to make it out of date.
            Some(Stage::Preparing) => remove(&self.snapshot),
            _ => Ok(()),
        }
    }

    /// The plan goes first: without it, whatever else is left means nothing.
    pub fn clear(&self) -> Result<()> {
        if self.plan.exists() {
            remove(&self.plan)?;
            File::open(&self.folder)?.sync_all()?;
        }
        [&self.folder, folder_of(&self.next), folder_of(&self.previous)].into_iter().try_for_each(remove)
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().expect("each of the journal's files is in a folder")
}

/// Lasts through a power cut.
fn rename(from: &Path, to: &Path) -> Result<()> {
    let renamed = fs::rename(from, to).and_then(|()| File::open(folder_of(to))?.sync_all());
    renamed.with_context(|| format!("cannot write {}", to.display()))
}
