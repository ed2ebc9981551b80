//! Groups the sources on disk into sessions, and sets aside those that the server has in full.

use std::{cmp::Reverse, sync::Arc, thread};

use anyhow::Result;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use kcap_api::{AgentId, SessionId, Time, ingest::SourceKind};
use kcap_harness::{Catalog, Harness, Source};

use super::{
    Selection, Summary,
    summary::{ALREADY_STORED, DELETED, EMPTY, OUT_OF_SCOPE},
};
use crate::{
    config::Config,
    paths::Paths,
    recorder::{
        Agent,
        parcel::Parcel,
        place::{Place, Places},
        rules::{Exclusion, Rules},
        stored::Stored,
    },
};

pub struct Survey {
    /// The selected sessions that have something to send, newest first.
    pub sessions: Vec<Session>,
    /// Of all the others.
    pub summary: Summary,
}

pub struct Session {
    pub harness: &'static dyn Harness,
    pub id: SessionId,
    pub place: Arc<Place>,
    pub exclusion: Option<Exclusion>,
    pub started_at: Time,
    pub modified_at: Time,
    /// Those that the server lacks some of, each with its subagent.
    sources: Vec<(Source, Option<AgentId>)>,
    /// If the server lacks its workspace, the version of the rules that placed it.
    placed_by: Option<u64>,
}

impl Session {
    pub fn source_keys(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|(source, _)| source.key.as_str())
    }

    pub fn parcel_count(&self) -> usize {
        self.sources.len() + usize::from(self.placed_by.is_some())
    }

    /// Made only when it is the session's turn, since they take several times the room.
    pub fn into_parcels(self) -> Result<Vec<Parcel>> {
        let Self { harness, id, place, modified_at, sources, placed_by, .. } = self;
        let workspace = placed_by.map(|remaps| Parcel::workspace(harness, &id, &place.workspace, remaps, modified_at));
        let sources = sources.into_iter().map(|(source, agent)| Parcel::source(harness, id.clone(), agent, source));
        let mut parcels: Vec<_> = sources.chain(workspace.transpose()?).collect();
        parcels.sort_by_key(Parcel::rank);
        Ok(parcels)
    }
}

/// Lists the selected agents' sources.
pub fn list(paths: &Paths, selection: &Selection) -> Result<Vec<Catalog>> {
    let mut agents = Agent::everywhere(paths)?;
    agents.retain(|agent| selection.agents.is_empty() || selection.agents.contains(&agent.id()));
    let mut catalogs: Vec<_> = agents.iter().map(Agent::catalog).collect();
    let is_there = |catalog: &&mut Catalog| catalog.roots().iter().any(|root| root.try_exists().unwrap_or(true));
    let mut present = catalogs.iter_mut().filter(is_there);
    thread::scope(|scope| {
        let first = present.next();
        present.for_each(|catalog| drop(scope.spawn(|| catalog.scan())));
        first.map(Catalog::scan);
    });
    Ok(catalogs)
}

impl Survey {
    pub fn new(
        paths: &Paths,
        config: &Config,
        selection: &Selection,
        catalogs: Vec<Catalog>,
        stored: &Stored,
    ) -> Result<Self> {
        let selection = selection.resolved(&paths.home)?;
        let (rules, mut places) = (Rules::new(paths, config), Places::new(&paths.home, &config.cwd_remap));
        let mut summary = Summary::default();
        let mut found: HashMap<String, Session> = HashMap::new();
        let (mut settled, mut passed_over, mut keys) = (HashSet::new(), HashSet::new(), HashSet::new());
        for mut catalog in catalogs {
            let harness = catalog.harness;
            let mut unsettled: Vec<Source> = Vec::new();
            for source in catalog.sources() {
                match stored.session_if_settled(harness, source, places.version) {
                    Some(session) if !selection.narrows() => drop(settled.insert(session)),
                    _ => unsettled.push(source.clone()),
                }
            }
            // One folder may be reached by two names.
            unsettled.retain(|source| keys.insert(source.key.clone()));
            unsettled.sort_by_key(|source| Reverse(source.modified_at));
            for source in unsettled {
                let identity = match catalog.identify(&source) {
                    Ok(Some(identity)) => identity,
                    Ok(None) => {
                        summary.skip(EMPTY, usize::from(source.kind == SourceKind::Transcript));
                        continue;
                    }
                    Err(error) => {
                        catalog.unreadable.push((source.path, error));
                        continue;
                    }
                };
                let started_at = identity.started_at.unwrap_or(source.modified_at);
                let place = selection.takes_session(&identity, started_at);
                let place = place.then(|| places.of(identity.cwd.as_deref(), identity.remote.as_deref()));
                // If the server has its workspace, a hook told its folder.
                let is_in_doubt = identity.cwd.is_none()
                    && rules.is_selective()
                    && !stored.has_workspace(harness, &identity.session_id.key(), places.version);
                let exclusion = place.as_ref().and_then(|place| rules.exclusion(place));
                let exclusion = exclusion.or(is_in_doubt.then_some(Exclusion::Unplaced));
                if exclusion == Some(Exclusion::OwnRun) {
                    continue;
                }
                let Some(place) = place.filter(|place| selection.takes_place(place)) else {
                    passed_over.insert(identity.session_id.key());
                    continue;
                };
                let session = found.entry(identity.session_id.key()).or_insert_with(|| Session {
                    harness,
                    id: identity.session_id.clone(),
                    place,
                    exclusion: None,
                    started_at,
                    modified_at: source.modified_at,
                    sources: Vec::with_capacity(1),
                    placed_by: None,
                });
                // A session with files in two projects is kept out if either is.
                session.exclusion = session.exclusion.take().or(exclusion);
                if stored.session_if_current(&source.key, source.stamp).is_none() {
                    session.sources.push((source, identity.agent_id));
                }
            }
            for (path, error) in catalog.unreadable.drain(..) {
                summary.failed += 1;
                summary.note_failure(&path.to_string_lossy(), &error);
            }
        }
        summary.skip(ALREADY_STORED, settled.iter().filter(|&&key| !found.contains_key(key)).count());
        summary.skip(OUT_OF_SCOPE, passed_over.iter().filter(|&key| !found.contains_key(key)).count());
        let mut sessions = Vec::with_capacity(found.len());
        for (key, mut session) in found {
            let lacks_workspace =
                session.place.workspace.cwd.is_some() && !stored.has_workspace(session.harness, &key, places.version);
            session.placed_by = lacks_workspace.then_some(places.version);
            session.sources.shrink_to_fit();
            if stored.deleted.contains(&key) {
                summary.skip(DELETED, 1);
            } else if session.parcel_count() == 0 {
                summary.skip(ALREADY_STORED, 1);
            } else {
                sessions.push(session);
            }
        }
        sessions.sort_by_key(|session| Reverse((session.modified_at, session.started_at)));
        Ok(Self { sessions, summary })
    }
}
