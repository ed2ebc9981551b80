//! The sources in one agent's folder, and the session that each belongs to.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::Result;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use kcap_api::{AgentId, SessionId, Time, ingest::SourceKind};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Harness, ListSubagents, Source, Thread, walk::Walk};

/// Ends a loop of threads that name each other as parents.
const DEEPEST_SUBAGENT: usize = 64;

pub struct Catalog {
    pub harness: &'static dyn Harness,
    folder: PathBuf,
    sources: HashMap<String, Source>,
    /// The keys of each thread's sources.
    threads: HashMap<String, Vec<String>>,
    /// What [`Harness::describe`] said of a transcript, by its key.
    described: HashMap<String, Thread>,
    /// The threads that each transcript started, by its key, with the stamp that it had then.
    started: HashMap<String, (u64, Vec<String>)>,
    /// Who started each thread that does not say so itself.
    parents: HashMap<String, Option<String>>,
    /// The threads that [`Self::forget_history`] keeps: those that were written to or asked for.
    in_use: HashSet<String>,
    /// A hash of the name of each thread that it let go.
    forgotten: HashSet<u64>,
    /// What could not be listed, and why. Whoever reports these takes them out.
    pub unreadable: Vec<(PathBuf, anyhow::Error)>,
}

/// Where a source's records go. All but `agent_id` describe the session's main thread.
#[derive(Debug, Clone)]
pub struct Identity {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub cwd: Option<String>,
    pub remote: Option<String>,
    pub started_at: Option<Time>,
}

impl Catalog {
    /// An empty catalog; [`Self::scan`] fills it.
    pub fn new(harness: &'static dyn Harness, folder: &Path) -> Self {
        Self {
            harness,
            folder: folder.to_owned(),
            sources: HashMap::new(),
            threads: HashMap::new(),
            described: HashMap::new(),
            started: HashMap::new(),
            parents: HashMap::new(),
            in_use: HashSet::new(),
            forgotten: HashSet::new(),
            unreadable: Vec::new(),
        }
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.harness.roots(&self.folder)
    }

    /// Whether a path is at or under a root.
    pub fn holds(&self, path: &Path) -> bool {
        self.roots().iter().any(|root| is_within(path, root))
    }

    /// Lists everything afresh, and returns the folders that it entered.
    pub fn scan(&mut self) -> Vec<PathBuf> {
        self.sources.clear();
        self.threads.clear();
        self.forgotten.clear();
        // A root need not be in the agent's folder.
        let mut walk = self.walk(Path::new("/"));
        walk.finish_in_parallel();
        self.sources.reserve(walk.sources.len());
        self.take_in(walk)
    }

    /// Lists again whatever of the agent's is at or under `path`, and returns the keys found. `entering` hears of each
    /// folder before it is listed.
    pub fn update(&mut self, path: &Path, entering: &mut dyn FnMut(&Path)) -> Vec<String> {
        let mut walk = self.walk(path);
        walk.finish(entering);
        let (keys, threads): (_, Vec<_>) =
            walk.sources.iter().map(|source| (source.key.clone(), source.thread.clone())).unzip();
        self.take_in(walk);
        threads.iter().for_each(|thread| self.keep(thread));
        keys
    }

    /// Lets go of the threads that are not in use, so that a catalog which is kept does not grow with history. When one
    /// of them is needed after all, everything is listed again.
    pub fn forget_history(&mut self) {
        // Any transcript may be the one that started a thread.
        if self.harness.subagents().is_some() {
            return;
        }
        let unused = self.threads.extract_if(|thread, _| !self.in_use.contains(thread));
        self.forgotten.extend(unused.map(|(thread, _)| xxh3_64(thread.as_bytes())));
        self.sources.retain(|_, source| self.threads.contains_key(&source.thread));
        self.described.retain(|key, _| self.sources.contains_key(key));
        self.threads.shrink_to_fit();
        self.sources.shrink_to_fit();
        self.described.shrink_to_fit();
    }

    /// Has all of a thread's sources listed, from now on.
    pub fn keep(&mut self, thread: &str) {
        self.in_use.insert(thread.to_owned());
        if self.is_forgotten(thread) {
            self.scan();
        }
    }

    fn is_forgotten(&self, thread: &str) -> bool {
        self.forgotten.contains(&xxh3_64(thread.as_bytes()))
    }

    /// Whether no thread has been forgotten since the last scan.
    pub fn is_whole(&self) -> bool {
        self.forgotten.is_empty()
    }

    /// A walk of what is both the agent's and at or under `path`.
    fn walk(&self, path: &Path) -> Walk {
        let mut walk = Walk::new(self.harness, &self.folder);
        for root in self.roots() {
            if root.starts_with(path) {
                walk.start_at(root);
            } else if is_within(path, &root) {
                walk.start_at(path.to_owned());
            }
        }
        walk
    }

    /// Returns the folders that the walk entered.
    fn take_in(&mut self, walk: Walk) -> Vec<PathBuf> {
        for source in walk.sources {
            match self.sources.get(&source.key) {
                Some(copy) if stands_for(copy, &source) => continue,
                Some(_) => (),
                None => self.threads.entry(source.thread.clone()).or_default().push(source.key.clone()),
            }
            self.sources.insert(source.key.clone(), source);
        }
        self.unreadable.extend(walk.unreadable);
        walk.entered
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.values()
    }

    pub fn get(&self, key: &str) -> Option<&Source> {
        self.sources.get(key)
    }

    /// A thread's transcript and side files.
    pub fn of_thread(&self, thread: &str) -> impl Iterator<Item = &Source> {
        self.threads.get(thread).into_iter().flatten().filter_map(|key| self.sources.get(key))
    }

    /// Finds a source's session, by reading the start of its thread's transcript and of those above it. `None` means
    /// that too little is written to tell.
    pub fn identify(&mut self, source: &Source) -> Result<Option<Identity>> {
        let own = match source.kind {
            SourceKind::Transcript => self.describe(source)?,
            _ => self.thread(&source.thread)?,
        };
        let Some(mut top) = own else { return Ok(None) };
        let agent_id = top.parent.is_some().then(|| top.id.parse()).transpose()?;
        for _ in 0..DEEPEST_SUBAGENT {
            let Some(parent) = top.parent.take() else { break };
            top = match self.thread(&parent)? {
                Some(above) => Thread { cwd: above.cwd.or(top.cwd), ..above },
                None => Thread { id: parent, ..top },
            };
        }
        let Thread { id, cwd, remote, started_at, .. } = top;
        Ok(Some(Identity { session_id: id.try_into()?, agent_id, cwd, remote, started_at }))
    }

    fn thread(&mut self, thread: &str) -> Result<Option<Thread>> {
        if self.is_forgotten(thread) {
            self.keep(thread);
        }
        let transcripts = self.of_thread(thread).filter(|source| source.kind == SourceKind::Transcript);
        match transcripts.min_by_key(|source| &source.key).cloned() {
            Some(transcript) => self.describe(&transcript),
            None => Ok(None),
        }
    }

    fn describe(&mut self, transcript: &Source) -> Result<Option<Thread>> {
        if let Some(known) = self.described.get(&transcript.key) {
            return Ok(Some(known.clone()));
        }
        let mut thread = match self.harness.describe(transcript) {
            Err(error) if is_gone(&error) => None,
            thread => thread?,
        };
        if let Some((thread, list)) = thread.as_mut().zip(self.harness.subagents()) {
            thread.parent = self.parent(&transcript.thread, list);
        }
        if let Some(thread) = thread.as_ref().filter(|thread| thread.cwd.is_some()) {
            self.described.insert(transcript.key.clone(), thread.clone());
        }
        Ok(thread)
    }

    /// Reads the transcripts that have changed since the last time, to find the one that started a thread.
    fn parent(&mut self, thread: &str, list: ListSubagents) -> Option<String> {
        if let Some(known) = self.parents.get(thread) {
            return known.clone();
        }
        for source in self.sources.values().filter(|source| source.kind == SourceKind::Transcript) {
            if self.started.get(&source.key).is_none_or(|(stamp, _)| *stamp != source.stamp) {
                // One that cannot be read is reported when it is sent.
                self.started.insert(source.key.clone(), (source.stamp, list(source).unwrap_or_default()));
            }
        }
        let starters = self.started.iter().filter(|(_, (_, started))| started.iter().any(|child| child == thread));
        let parent = starters.filter_map(|(key, _)| Some(self.sources.get(key)?.thread.clone())).min();
        self.parents.insert(thread.to_owned(), parent.clone());
        parent
    }
}

/// Two copies under one key would take turns to look rewritten, so one stands for both: the longer, or else the first by
/// its path, since they are found in no set order.
fn stands_for(copy: &Source, other: &Source) -> bool {
    copy.path != other.path && (copy.extent, &other.path) > (other.extent, &copy.path) && copy.path.exists()
}

/// A path may come from a hook's input, and must not lead out of the root.
fn is_within(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|below| below.iter().all(|part| part != ".."))
}

/// Agents move and delete their files at any time.
pub(crate) fn is_gone(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}
