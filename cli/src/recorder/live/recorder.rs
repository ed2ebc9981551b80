//! One pass of live recording: from what changed to what is stored.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use kcap_api::{
    Time,
    ingest::{Signal, SourceKind, Workspace},
};

use super::{
    News,
    follower::{Due, Follower, Knowledge},
    limits::Limits,
    watches::Watches,
};
use crate::{
    config::Config,
    paths::{Paths, create_private_dir},
    recorder::{
        Agent, git,
        parcel::{Content, Parcel},
        place::Places,
        rules::Rules,
        server::Server,
        shipper::{Outcome, Shipper},
        spool,
        stored::Stored,
    },
};

/// Between sweeps, which list everything in case a change was missed.
const SWEEP: Duration = Duration::from_secs(300);
const SWEEP_AFTER_FAILURE: Duration = Duration::from_secs(30);
const SWEEP_WITHOUT_WATCHES: Duration = Duration::from_secs(3);
/// The branch that is checked out now says nothing of a transcript last written longer ago than this.
const RUNNING_MILLIS: i64 = 30_000;

pub struct Recorder {
    paths: Paths,
    server: Server,
    shipper: Shipper,
    config: Config,
    known: Knowledge,
    followers: Vec<Follower>,
    /// The last workspace sent for each running session.
    workspaces: HashMap<String, Workspace>,
    /// The sessions whose branch was looked up since their last turn ended.
    branch_checked: HashSet<String>,
    limits: Limits,
    next_sweep: Instant,
}

impl Recorder {
    pub fn new(paths: &Paths, server: &Server) -> Result<Self> {
        let config = Config::load(paths)?;
        let mut shipper = Shipper::new(paths, &config, server.clone())?;
        shipper.bookmarks = Some(HashMap::new());
        Ok(Self {
            paths: paths.clone(),
            server: server.clone(),
            shipper,
            known: knowledge(paths, &config, Stored::default()),
            config,
            followers: Vec::new(),
            workspaces: HashMap::new(),
            branch_checked: HashSet::new(),
            limits: Limits::default(),
            next_sweep: Instant::now(),
        })
    }

    /// Ships what the news leads to, and returns when the next sweep is due. After an error the next pass must sweep.
    pub fn pass(&mut self, news: News, watches: &mut Watches) -> Result<Instant> {
        news.replaced.iter().for_each(|path| watches.forget(path));
        // Read on every pass, so that nothing is sent under rules that have been changed.
        let config = Config::load(&self.paths)?;
        let sweep = news.sweep
            || config != self.config
            || Instant::now() >= self.next_sweep
            || news.replaced.iter().any(|path| self.rearranges(path));
        let mut recheck = HashSet::new();
        if sweep {
            // A file that grew was checked only at its ends. Each is now checked in full, once.
            recheck = self.shipper.bookmarks.iter().flat_map(HashMap::keys).cloned().collect();
            self.sweep(config, watches)?;
        }
        for path in &news.changed {
            self.followers.iter_mut().for_each(|follower| follower.notice(path, watches));
        }
        let (mut parcels, mut hook_files) = (Vec::new(), HashMap::new());
        let spool = self.paths.spool();
        if sweep || news.replaced.iter().any(|path| path.starts_with(&spool)) {
            for (spool::Spooled { entry, usage }, file) in spool::take(&self.paths, sweep)? {
                match self.heed(&entry, watches)? {
                    Some(parcel) => {
                        let event = |event| Parcel::event(parcel.harness, &entry.session_id, entry.hook.at, event);
                        parcels.extend(usage.map(event));
                        hook_files.entry((parcel.key.clone(), parcel.modified_at)).or_insert(Vec::new()).push(file);
                        parcels.push(parcel);
                    }
                    None => spool::discard(&file),
                }
            }
        }
        let mut transcripts = Vec::new();
        for at in 0..self.followers.len() {
            let harness = self.followers[at].agent.harness;
            for due in self.followers[at].due(&mut self.known, &recheck) {
                parcels.extend(self.workspace(harness, &due)?);
                let Due { source, identity, .. } = due;
                if recheck.contains(&source.key)
                    || self.known.stored.session_if_current(&source.key, source.stamp).is_none()
                {
                    transcripts.extend((source.kind == SourceKind::Transcript).then(|| (at, source.clone())));
                    parcels.push(Parcel::source(harness, identity.session_id, identity.agent_id, source));
                }
            }
        }
        self.ship(parcels, hook_files)?;
        for (at, transcript) in transcripts {
            if let Err(error) = self.limits.report(&self.paths, &self.server, &self.followers[at].agent, &transcript) {
                tracing::warn!("cannot pass on the plan limits in {}: {error:#}", transcript.key);
            }
        }
        if sweep {
            self.shipper.bookmarks = Some(HashMap::new());
        }
        for follower in self.followers.iter_mut().filter(|follower| follower.catalog.is_whole()) {
            follower.catalog.forget_history();
        }
        if sweep {
            kcap_memory::release();
        }
        Ok(self.next_sweep)
    }

    fn ship(&mut self, mut parcels: Vec<Parcel>, mut hook_files: HashMap<(String, Time), Vec<PathBuf>>) -> Result<()> {
        parcels.sort_by_cached_key(|parcel| (parcel.session_id.key(), parcel.rank()));
        // Two folders of one agent may hold the same source, and each of a session's sources asks for its workspace.
        let mut keys = HashSet::new();
        let is_from_hook =
            |parcel: &Parcel| matches!(parcel.content, Content::Record(_)) && parcel.kind != SourceKind::Workspace;
        parcels.retain(|parcel| is_from_hook(parcel) || keys.insert(parcel.key.clone()));
        let sources = parcels.iter().filter(|parcel| matches!(parcel.content, Content::Source(_)));
        self.shipper.prepare(sources.map(|parcel| parcel.key.as_str()), &self.known.stored)?;
        self.shipper.ship(parcels.into_iter(), &mut |parcel, outcome| {
            match outcome {
                Outcome::Stored(_) => self.known.stored.note(&parcel),
                Outcome::Deleted => drop(self.known.stored.deleted.insert(parcel.session_id.key())),
                Outcome::Failed(error) => {
                    tracing::warn!("cannot record {}: {error:#}", parcel.key);
                    self.next_sweep = self.next_sweep.min(Instant::now() + SWEEP_AFTER_FAILURE);
                    return;
                }
            }
            hook_files.remove(&(parcel.key, parcel.modified_at)).iter().flatten().for_each(|file| spool::discard(file));
        })
    }

    /// Whether what has to be watched changes when this path appears or goes.
    fn rearranges(&self, path: &Path) -> bool {
        let records = Agent::records(&self.paths);
        let mut roots = self.followers.iter().flat_map(|follower| follower.catalog.roots());
        (path.parent() == Some(&records) && path.extension().is_some_and(|kind| kind == "json" || kind == "declined"))
            || spool::taken(&self.paths).starts_with(path)
            || roots.any(|root| root != path && root.starts_with(path))
    }

    /// Learns everything again: the settings, the wired agents, what the server holds and what is on disk.
    fn sweep(&mut self, config: Config, watches: &mut Watches) -> Result<()> {
        self.save_exclusions()?;
        let own = [self.paths.spool(), Agent::records(&self.paths), self.paths.config_dir.clone()];
        for folder in own.iter().chain([&spool::taken(&self.paths)]) {
            create_private_dir(folder)?;
        }
        for folder in &own {
            watches.add(folder);
        }
        self.known = knowledge(&self.paths, &config, self.server.stored()?);
        self.config = config;
        self.shipper.forget_cursors();
        self.shipper.bookmarks = Some(HashMap::new());
        self.branch_checked.clear();

        let wired = Agent::recorded(&self.paths)?;
        self.followers.retain(|follower| {
            wired.contains(&follower.agent) || follower.baseline.is_none() && !follower.agent.is_declined(&self.paths)
        });
        for agent in wired {
            let baseline = agent.baseline(&self.paths)?;
            self.follower(agent).baseline = baseline;
        }
        let (mut first, mut rest) = (own.to_vec(), Vec::new());
        for follower in &mut self.followers {
            let roots = follower.catalog.roots();
            first.extend(
                roots
                    .iter()
                    .filter_map(|root| root.ancestors().skip(1).find(|above| above.is_dir()))
                    .map(Path::to_owned),
            );
            for folder in follower.catalog.scan() {
                let is_top = folder.ancestors().take(2).any(|above| roots.iter().any(|root| root == above));
                if is_top { first.push(folder) } else { rest.push(folder) }
            }
            follower.notice_all(&self.known);
        }
        rest.sort_by_cached_key(|folder| Reverse(folder.metadata().and_then(|folder| folder.modified()).ok()));
        first.append(&mut rest);
        // What was written between the listing and a new watch is found by sweeping once more.
        let pause = match (watches.set(first), watches.failing) {
            (true, _) => Duration::ZERO,
            (false, true) => SWEEP_WITHOUT_WATCHES,
            (false, false) => SWEEP,
        };
        self.next_sweep = Instant::now() + pause;
        Ok(())
    }

    fn follower(&mut self, agent: Agent) -> &mut Follower {
        let at = self.followers.iter().position(|follower| follower.agent == agent).unwrap_or_else(|| {
            self.followers.push(Follower::new(agent));
            self.followers.len() - 1
        });
        &mut self.followers[at]
    }

    /// Brings a hook's session to life, and returns the hook as a parcel, unless the session may not be recorded.
    fn heed(&mut self, entry: &spool::Entry, watches: &mut Watches) -> Result<Option<Parcel>> {
        let Some(harness) = kcap_harness::by_id(&entry.agent) else { return Ok(None) };
        if !self.followers.iter().any(|follower| follower.agent.id() == entry.agent) {
            let agent = Agent { harness, folder: harness.folder(&self.paths.home) };
            if agent.is_declined(&self.paths) {
                return Ok(None);
            }
            self.follower(agent);
            // The sweep finds the session's other files, and sets the watches.
            self.next_sweep = Instant::now();
        }
        let followers = self.followers.iter_mut().filter(|follower| follower.agent.id() == entry.agent);
        let identity = followers.map(|follower| follower.heed(entry, watches)).fold(None, Option::or);
        // The hook's folder is wherever the agent has gone since it started.
        let (cwd, remote) = identity.map_or((None, None), |identity| (identity.cwd, identity.remote));
        let cwd = cwd.as_deref().or(entry.cwd.as_deref());
        let session = entry.session_id.key();
        if matches!(entry.hook.signal, Signal::Start | Signal::Idle) {
            self.branch_checked.remove(&session);
            self.known.places.forget(cwd.unwrap_or_default());
        }
        let excluded = self.known.rules.exclusion(&self.known.places.of(cwd, remote.as_deref())).is_some();
        (!excluded).then(|| Parcel::hook(harness, &entry.session_id, &entry.hook)).transpose()
    }

    /// The session's workspace, if the server lacks it or it has changed.
    fn workspace(&mut self, harness: &'static dyn kcap_harness::Harness, due: &Due) -> Result<Option<Parcel>> {
        let Some(cwd) = &due.place.workspace.cwd else { return Ok(None) };
        let (session, remaps) = (&due.identity.session_id, self.known.places.version);
        let mut is_due = !self.known.stored.has_workspace(harness, &session.key(), remaps);
        let mut workspace = due.place.workspace.clone();
        workspace.branch = self.workspaces.get(&session.key()).and_then(|sent| sent.branch.clone());
        let is_running = Time::now().millis() - due.source.modified_at.millis() < RUNNING_MILLIS;
        if is_running && self.branch_checked.insert(session.key()) {
            workspace.branch = workspace.root.as_ref().and_then(|_| git::branch(Path::new(cwd)));
            is_due |= self.workspaces.insert(session.key(), workspace.clone()).as_ref() != Some(&workspace);
        }
        is_due.then(|| Parcel::workspace(harness, session, &workspace, remaps, due.source.modified_at)).transpose()
    }

    pub fn save_exclusions(&mut self) -> Result<()> {
        self.followers.iter_mut().try_for_each(|follower| follower.save_exclusions(&self.paths))
    }
}

fn knowledge(paths: &Paths, config: &Config, stored: Stored) -> Knowledge {
    Knowledge {
        rules: Rules::new(paths, config),
        places: Places::new(&paths.home, &config.cwd_remap),
        live: stored.sessions().map(str::to_owned).collect(),
        stored,
    }
}
