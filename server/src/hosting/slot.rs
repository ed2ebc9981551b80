//! What the server holds in memory for each hosted agent: its process, and whatever must not be stored.

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use kcap_api::{
    HostedId, MessageId,
    hosting::{Answer, Ask, Draft, Environment, HostedState, SettingChange},
};
use serde_json::{Map, Value};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{App, Result};

/// Is shown an ACP tool call as JSON, and says whether to allow it.
pub type Gate = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

/// What another feature adds to an agent's launch. It may hold a token, so it is never stored.
#[derive(Clone, Default)]
pub struct Extras {
    pub mcp_servers: Vec<McpServer>,
    pub environment: Environment,
    pub args: Vec<String>,
    /// The `_meta` of `session/new`.
    pub session_meta: Option<Map<String, Value>>,
    /// What a read-only agent may do besides reading.
    pub also_allowed: Option<Gate>,
}

impl Extras {
    pub(super) fn is_empty(&self) -> bool {
        self.mcp_servers.is_empty()
            && self.environment.is_empty()
            && self.args.is_empty()
            && self.session_meta.is_none()
    }
}

#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub environment: Environment,
}

pub(super) type Reply = oneshot::Sender<Result<()>>;

pub(super) enum Order {
    /// A message was queued.
    Look,
    Cancel(Reply),
    Answer(i32, Answer, Reply),
    Set(SettingChange, Reply),
}

/// The way to the task that runs an agent's process.
#[derive(Clone)]
pub(super) struct Live {
    pub orders: mpsc::UnboundedSender<Order>,
    /// The state that it is to end in.
    pub end_as: watch::Sender<Option<HostedState>>,
    pub ended: CancellationToken,
    pub pid: Option<u32>,
}

#[derive(Default)]
pub(super) struct Held {
    pub live: Option<Live>,
    /// These three are as they were given, where the stored ones are redacted or absent.
    pub environment: Option<Environment>,
    pub command: Option<Vec<String>>,
    pub messages: HashMap<MessageId, String>,
    pub extras: Option<Extras>,
    pub asks: Vec<Ask>,
    /// With the length of the feed that it follows.
    pub draft: Option<(i32, Draft)>,
    /// The latest records of a feed that is not recorded, with their numbers.
    pub unstored: VecDeque<(i32, String)>,
}

#[derive(Default)]
pub(super) struct Slot {
    /// Taken to queue a message, and to start or end the process.
    pub turn: tokio::sync::Mutex<()>,
    /// Taken to take a message off the queue, so that it is delivered or withdrawn but not both.
    pub queue: tokio::sync::Mutex<()>,
    /// Fires when its feed, draft or state has changed.
    pub changed: watch::Sender<()>,
    held: Mutex<Held>,
}

impl Slot {
    pub fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn live(&self) -> Option<Live> {
        self.held().live.clone()
    }

    /// Tells those who follow this agent, and those who follow them all.
    pub fn announce(&self, app: &App) {
        self.changed.send_replace(());
        app.hosting.changed.send_replace(());
    }
}

#[derive(Default)]
pub(crate) struct State {
    slots: Mutex<HashMap<HostedId, Arc<Slot>>>,
    /// Taken to count the live agents and add one.
    pub(super) seating: tokio::sync::Mutex<()>,
    pub(super) changed: watch::Sender<()>,
    pub(super) login_path: watch::Sender<Option<(Instant, String)>>,
}

impl State {
    fn slots(&self) -> MutexGuard<'_, HashMap<HostedId, Arc<Slot>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn slot(&self, id: &HostedId) -> Arc<Slot> {
        self.slots().entry(id.clone()).or_default().clone()
    }

    pub(super) fn existing(&self, id: &HostedId) -> Option<Arc<Slot>> {
        self.slots().get(id).cloned()
    }

    pub(super) fn forget(&self, id: &HostedId) {
        self.slots().remove(id);
    }

    pub(super) fn live(&self) -> Vec<(HostedId, Live)> {
        let slots = self.slots().clone();
        slots.into_iter().filter_map(|(id, slot)| Some((id, slot.live()?))).collect()
    }
}

/// Fires when any agent's state, queue or asks have changed.
pub fn changes(app: &App) -> watch::Receiver<()> {
    app.hosting.changed.subscribe()
}

/// The live agent that a process belongs to, given the process's ancestors.
pub fn of_process(app: &App, pids: &[u32]) -> Option<HostedId> {
    app.hosting.live().into_iter().find(|(_, live)| live.pid.is_some_and(|pid| pids.contains(&pid))).map(|(id, _)| id)
}
