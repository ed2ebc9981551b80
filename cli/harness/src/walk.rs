//! Going through an agent's folders for its sources.

use std::{
    fs::{self, Metadata},
    io, mem,
    num::NonZero,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::Result;

use crate::{Harness, Source, catalog::is_gone};

/// Deeper than any agent nests its folders. It ends a loop of symbolic links.
const DEEPEST_FOLDER: usize = 12;
/// With fewer folders than this to itself, a thread costs more than it saves.
const FOLDERS_FOR_A_THREAD: usize = 4;
const MOST_THREADS: usize = 8;

pub(crate) struct Walk {
    harness: &'static dyn Harness,
    /// The agent's folder.
    top: PathBuf,
    /// Folders that are yet to be listed, each with its depth.
    waiting: Vec<(PathBuf, usize)>,
    pub entered: Vec<PathBuf>,
    pub sources: Vec<Source>,
    pub unreadable: Vec<(PathBuf, anyhow::Error)>,
}

/// What is at a path. A folder's listing tells which of its entries are folders, so only the others are looked up.
enum Entry {
    Folder,
    File(Metadata),
    Other,
}

impl From<Metadata> for Entry {
    fn from(metadata: Metadata) -> Self {
        match metadata.file_type() {
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_file() => Self::File(metadata),
            _ => Self::Other,
        }
    }
}

impl Walk {
    pub fn new(harness: &'static dyn Harness, top: &Path) -> Self {
        let top = top.to_owned();
        Self { harness, top, waiting: Vec::new(), entered: Vec::new(), sources: Vec::new(), unreadable: Vec::new() }
    }

    /// Looks at a file, or puts a folder in line.
    pub fn start_at(&mut self, path: PathBuf) {
        let entry = fs::metadata(&path).map(Entry::from);
        self.look(path, entry, 0);
    }

    /// Lists all that is in line. `entering` hears of each folder before it is listed.
    pub fn finish(&mut self, entering: &mut dyn FnMut(&Path)) {
        while let Some((folder, depth)) = self.waiting.pop() {
            entering(&folder);
            self.enter(folder, depth);
        }
    }

    /// As [`Self::finish`], on several cores if there are folders enough. Most of a walk is spent in the kernel.
    pub fn finish_in_parallel(&mut self) {
        while (1..2 * FOLDERS_FOR_A_THREAD).contains(&self.waiting.len()) {
            mem::take(&mut self.waiting).into_iter().for_each(|(folder, depth)| self.enter(folder, depth));
        }
        if self.waiting.is_empty() {
            return;
        }
        let (shared, taken) = (mem::take(&mut self.waiting), AtomicUsize::new(0));
        let take_a_share = |walk: &mut Self| {
            while let Some(folder) = shared.get(taken.fetch_add(1, Ordering::Relaxed)) {
                walk.waiting.push(folder.clone());
                walk.finish(&mut |_| ());
            }
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = cores.min(MOST_THREADS).min(shared.len() / FOLDERS_FOR_A_THREAD);
        let mut helpers: Vec<_> = (1..threads).map(|_| Self::new(self.harness, &self.top)).collect();
        thread::scope(|scope| {
            helpers.iter_mut().for_each(|helper| drop(scope.spawn(|| take_a_share(helper))));
            take_a_share(self);
        });
        for helper in helpers {
            self.entered.extend(helper.entered);
            self.sources.extend(helper.sources);
            self.unreadable.extend(helper.unreadable);
        }
    }

    fn enter(&mut self, folder: PathBuf, depth: usize) {
        if let Err(error) = self.list(&folder, depth) {
            self.fail(folder.clone(), error.into());
        }
        self.entered.push(folder);
    }

    fn list(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        for listed in fs::read_dir(folder)? {
            let listed = listed?;
            let path = listed.path();
            let entry = match listed.file_type()? {
                kind if kind.is_dir() => Ok(Entry::Folder),
                kind if kind.is_symlink() => fs::metadata(&path).map(Entry::from),
                _ => listed.metadata().map(Entry::from),
            };
            self.look(path, entry, depth + 1);
        }
        Ok(())
    }

    fn look(&mut self, path: PathBuf, entry: io::Result<Entry>, depth: usize) {
        let below = path.strip_prefix(&self.top).unwrap_or(&path).to_string_lossy();
        let parts: Vec<&str> = below.split('/').collect();
        let found: Result<_> = match entry {
            Ok(Entry::File(metadata)) => self.harness.sources(&path, &parts, &metadata),
            Ok(Entry::Folder) if depth < DEEPEST_FOLDER && self.harness.enters(&parts) => {
                return self.waiting.push((path, depth));
            }
            Ok(Entry::Folder | Entry::Other) => return,
            Err(error) => Err(error.into()),
        };
        match found {
            Ok(sources) => self.sources.extend(sources),
            Err(error) => self.fail(path, error),
        }
    }

    fn fail(&mut self, path: PathBuf, error: anyhow::Error) {
        if !is_gone(&error) {
            self.unreadable.push((path, error));
        }
    }
}
