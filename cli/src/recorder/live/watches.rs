//! Asks the system to tell of changes in a bounded set of folders.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::mpsc::Sender,
};

use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};

use super::Wake;
use crate::recorder::spool;

/// A user's programs share a limit on watches, which is 8,192 on older systems.
const MOST: usize = 2000;

pub struct Watches {
    watcher: Option<RecommendedWatcher>,
    folders: HashSet<PathBuf>,
    /// Whether a folder that is wanted could not be watched, so that only sweeps will see it change.
    pub failing: bool,
}

impl Watches {
    pub fn new(wake: Sender<Wake>) -> Self {
        let tell = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                let replaces = matches!(
                    event.kind,
                    EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
                );
                let is_hook_draft = |path: &PathBuf| {
                    spool::is_draft(path) && path.parent().is_some_and(|folder| folder.ends_with("spool"))
                };
                for path in event.paths.into_iter().filter(|path| !is_hook_draft(path)) {
                    let _ = wake.send(if replaces { Wake::Replaced(path) } else { Wake::Changed(path) });
                }
            }
            _ => drop(wake.send(Wake::Sweep)),
        };
        let kinds =
            EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_DATA | EventKindMask::MODIFY_NAME;
        let watcher = RecommendedWatcher::new(tell, notify::Config::default().with_event_kinds(kinds));
        let watcher = watcher.inspect_err(|error| tracing::warn!(%error, "cannot watch files; polling instead")).ok();
        Self { watcher, folders: HashSet::new(), failing: false }
    }

    /// Returns whether the folder was not watched before.
    pub fn add(&mut self, folder: &Path) -> bool {
        if self.folders.contains(folder) {
            return false;
        }
        match self.watcher.as_mut().map(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive)) {
            Some(Ok(())) => self.folders.insert(folder.to_owned()),
            _ => {
                self.failing |= folder.is_dir();
                false
            }
        }
    }

    /// Drops the watches at and under a path. They follow a folder that moves, and die with one that is deleted.
    pub fn forget(&mut self, path: &Path) {
        if self.folders.contains(path) {
            self.remove(|folder| folder.starts_with(path));
        }
    }

    /// Watches as many of these folders as are allowed, from the first, and no others. Returns whether any is new.
    pub fn set(&mut self, mut folders: Vec<PathBuf>) -> bool {
        folders.truncate(MOST);
        let wanted: HashSet<_> = folders.iter().map(PathBuf::as_path).collect();
        self.remove(|folder| !wanted.contains(folder));
        self.failing = false;
        folders.iter().filter(|folder| self.add(folder)).count() > 0
    }

    fn remove(&mut self, unwanted: impl Fn(&Path) -> bool) {
        for folder in self.folders.extract_if(|folder| unwanted(folder)) {
            // It fails when the system has dropped the watch already.
            let _ = self.watcher.as_mut().map(|watcher| watcher.unwatch(&folder));
        }
    }
}
