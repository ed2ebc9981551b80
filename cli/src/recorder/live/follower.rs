//! Follows one agent's folder, and tells the sessions that are active from history that was never asked for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem,
    path::Path,
    sync::Arc,
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use kcap_harness::{Catalog, Identity, Source};
use xxhash_rust::xxh3::xxh3_64;

use super::watches::Watches;
use crate::{
    paths::Paths,
    recorder::{
        Agent,
        agent::Baseline,
        place::{Place, Places},
        rules::Rules,
        spool::Entry,
        stored::Stored,
    },
};

/// What every follower decides by.
pub struct Knowledge {
    pub rules: Rules,
    pub places: Places,
    pub stored: Stored,
    /// The keys of the sessions that the server has, or that were seen to be active.
    pub live: HashSet<String>,
}

pub struct Follower {
    pub agent: Agent,
    pub catalog: Catalog,
    /// `None` for an agent that was never wired and runs our hook anyway: then only a hook makes a session live.
    pub baseline: Option<Baseline>,
    /// The keys of the sessions that a hook named.
    named: HashSet<String>,
    /// The first folder that a hook gave for each session, for agents whose files name none.
    folders: HashMap<String, String>,
    /// The keys of the sources to look at.
    dirty: HashSet<String>,
    /// The sources that were passed over, in case their session comes to life: the [`hash`] of its key, and of theirs.
    dormant: BTreeSet<(u64, u64)>,
    /// The baseline marks of transcripts that a rule kept out, so that dropping the rule does not take them in.
    excluded: HashMap<String, u64>,
}

/// A source of a live session that may be recorded.
pub struct Due {
    pub source: Source,
    pub identity: Identity,
    pub place: Arc<Place>,
}

impl Follower {
    pub fn new(agent: Agent) -> Self {
        Self {
            catalog: agent.catalog(),
            agent,
            baseline: None,
            named: HashSet::new(),
            folders: HashMap::new(),
            dirty: HashSet::new(),
            dormant: BTreeSet::new(),
            excluded: HashMap::new(),
        }
    }

    /// After a scan, takes note of every source but those that were passed over and would be again.
    pub fn notice_all(&mut self, known: &Knowledge) {
        let live: HashSet<u64> = known.live.iter().map(|session| hash(session)).collect();
        let dormant: HashSet<u64> =
            self.dormant.iter().filter(|(session, _)| !live.contains(session)).map(|(_, key)| *key).collect();
        let sources =
            self.catalog.sources().filter(|source| !dormant.contains(&hash(&source.key)) || self.has_grown(source));
        self.dirty = sources.map(|source| source.key.clone()).collect();
    }

    /// Takes note of whatever of this agent's is at or under `path`.
    pub fn notice(&mut self, path: &Path, watches: &mut Watches) {
        for key in self.catalog.update(path, &mut |folder| _ = watches.add(folder)) {
            // A side file that came before its transcript could not be placed then.
            if let Some(source) = self.catalog.get(&key).filter(|source| source.kind == SourceKind::Transcript) {
                self.dirty.extend(self.catalog.of_thread(&source.thread).map(|sibling| sibling.key.clone()));
            }
            self.dirty.insert(key);
        }
    }

    /// Reads on in the session that a hook named, and returns its identity if it has a transcript here.
    pub fn heed(&mut self, hook: &Entry, watches: &mut Watches) -> Option<Identity> {
        self.catalog.keep(hook.session_id.as_str());
        let known = self.catalog.of_thread(hook.session_id.as_str()).map(|source| source.path.clone());
        for path in known.chain(hook.transcript.clone()).collect::<HashSet<_>>() {
            // A session resumed after months is in a folder too old to be watched.
            if let Some(folder) = path.parent().filter(|folder| self.catalog.holds(folder)) {
                watches.add(folder);
            }
            self.notice(&path, watches);
        }
        self.named.insert(hook.session_id.key());
        if let Some(cwd) = &hook.cwd {
            self.folders.entry(hook.session_id.key()).or_insert_with(|| cwd.clone());
        }
        let woken = self.wake(&hook.session_id.key());
        self.dirty.extend(woken);
        let source = self.catalog.of_thread(hook.session_id.as_str()).next()?.clone();
        self.catalog.identify(&source).ok()?
    }

    /// The dirty sources that have to be sent. Those in `recheck` are, even if their stamps say that nothing is new.
    pub fn due(&mut self, known: &mut Knowledge, recheck: &HashSet<String>) -> Vec<Due> {
        let mut keys: Vec<_> = mem::take(&mut self.dirty).into_iter().collect();
        let (mut due, harness) = (HashMap::new(), self.agent.harness);
        while let Some(key) = keys.pop() {
            let Some(source) = self.catalog.get(&key) else { continue };
            if known.stored.session_if_settled(harness, source, known.places.version).is_some()
                && !recheck.contains(&key)
            {
                continue;
            }
            let source = source.clone();
            let mut identity = match self.catalog.identify(&source) {
                Ok(Some(identity)) if !known.stored.deleted.contains(&identity.session_id.key()) => identity,
                Ok(_) => continue,
                Err(error) => {
                    self.catalog.unreadable.push((source.path, error));
                    continue;
                }
            };
            let session = identity.session_id.key();
            let has_grown = self.has_grown(&source);
            let is_known = self.baseline.is_some() && known.live.contains(&session);
            identity.cwd = identity.cwd.or_else(|| self.folders.get(&session).cloned());
            // Until a hook tells its folder, it might be one that is kept out.
            let is_in_doubt = identity.cwd.is_none() && known.rules.is_selective();
            if !(has_grown && !is_in_doubt || is_known || self.named.contains(&session)) {
                self.dormant.insert((hash(&session), hash(&key)));
                continue;
            }
            let place = known.places.of(identity.cwd.as_deref(), identity.remote.as_deref());
            if known.rules.exclusion(&place).is_some() {
                self.named.remove(&session);
                self.excluded.extend(has_grown.then(|| (key, Baseline::mark(&source))));
                continue;
            }
            keys.extend(self.wake(&session));
            known.live.insert(session);
            due.insert(key, Due { source, identity, place });
        }
        for (path, error) in self.catalog.unreadable.drain(..) {
            tracing::warn!("cannot read {}: {error:#}", path.display());
        }
        due.into_values().collect()
    }

    fn has_grown(&self, source: &Source) -> bool {
        source.kind == SourceKind::Transcript && self.baseline.as_ref().is_some_and(|baseline| !baseline.holds(source))
    }

    /// The keys of a session's sources that were passed over.
    fn wake(&mut self, session: &str) -> Vec<String> {
        let session = hash(session);
        let woken = self.dormant.extract_if((session, 0)..=(session, u64::MAX), |_| true);
        let woken: HashSet<u64> = woken.map(|(_, key)| key).collect();
        if woken.is_empty() {
            return Vec::new();
        }
        if !self.catalog.is_whole() {
            self.catalog.scan();
        }
        self.catalog.sources().map(|source| &source.key).filter(|key| woken.contains(&hash(key))).cloned().collect()
    }

    pub fn save_exclusions(&mut self, paths: &Paths) -> Result<()> {
        if !self.excluded.is_empty() {
            self.agent.extend_baseline(paths, self.excluded.values().copied())?;
            self.excluded.clear();
        }
        Ok(())
    }
}

/// What is remembered of history takes a few bytes a file.
fn hash(key: &str) -> u64 {
    xxh3_64(key.as_bytes())
}
