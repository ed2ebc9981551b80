//! A session's row: where it ran, what it is called, and what it is doing.
//!
//! Hooks and transcripts arrive in any order, so each rule here goes by the records' times and not by their arrival.

use jiff::SignedDuration;
use kcap_api::{
    Action, Activity, EventKind, Repo, SessionId, Time, Vendor,
    ingest::{HookRecord, Signal, Workspace},
};
use kcap_transcript::Fact;
use serde::Serialize;

use super::{VERSION, event::EventRow, label, path};

/// How long a silent session counts as open. One whose hooks fire reports its own end, unless it crashes.
const LAPSE: SignedDuration = SignedDuration::from_hours(1);
const LAPSE_WITH_HOOKS: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, PartialEq, Serialize, sqlx::FromRow)]
pub(crate) struct SessionRow {
    pub id: i32,
    pub key: String,
    pub session_id: SessionId,
    pub vendor: Vendor,
    projection: i32,
    activity: Activity,
    #[serde(flatten)]
    #[sqlx(flatten)]
    derived: Derived,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, sqlx::FromRow)]
pub(crate) struct Derived {
    pub listed: bool,
    cwd: Option<String>,
    recorded_cwd: Option<String>,
    root: Option<String>,
    repo_hash: Option<String>,
    repo_owner: Option<String>,
    repo_name: Option<String>,
    pub branch: Option<String>,
    pub model: Option<String>,
    pub renamed: Option<String>,
    pub agent_title: Option<String>,
    first_prompt: Option<String>,
    first_command: Option<String>,
    last_prompt: Option<String>,
    forked_from: Option<SessionId>,
    pub is_fork: bool,
    started_at: Option<Time>,
    last_activity_at: Option<Time>,
    activity_at: Option<Time>,
    busy_at: Option<Time>,
    ended_at: Option<Time>,
    hooked: bool,
    active_until: Time,
    turn_count: i32,
    event_count: i32,
    tool_count: i32,
    error_count: i32,
    pub subagent_count: i32,
}

impl std::ops::Deref for SessionRow {
    type Target = Derived;

    fn deref(&self) -> &Derived {
        &self.derived
    }
}

impl std::ops::DerefMut for SessionRow {
    fn deref_mut(&mut self) -> &mut Derived {
        &mut self.derived
    }
}

impl SessionRow {
    pub fn new(id: i32, session_id: SessionId, vendor: Vendor) -> Self {
        let (key, derived) = (session_id.key(), Derived::default());
        Self { id, key, session_id, vendor, projection: VERSION, activity: Activity::Idle, derived }
    }

    /// Adds an event to the counts, or with a `sign` of -1 takes it off.
    pub fn count(&mut self, event: &EventRow, sign: i32) {
        self.event_count += sign;
        self.tool_count += sign * i32::from(event.kind == EventKind::ToolInvocation);
        self.error_count += sign * i32::from(event.is_error && event.kind != EventKind::ToolInvocation);
    }

    /// Takes note of a new event.
    pub fn event(&mut self, event: &EventRow, in_main_thread: bool) {
        self.started_at = Some(self.started_at.map_or(event.at, |start| start.min(event.at)));
        self.last_activity_at = self.last_activity_at.max(Some(event.at));
        self.listed |= !matches!(event.kind, EventKind::UserCommand | EventKind::Notice);
        if !in_main_thread {
            return;
        }
        self.turn_count = event.turn + 1;
        let text = || event.label.clone().filter(|label| !label.is_empty());
        match event.kind {
            EventKind::UserMessage => {
                self.first_prompt = self.first_prompt.take().or_else(text);
                self.last_prompt = text();
            }
            EventKind::UserCommand => self.first_command = self.first_command.take().or_else(text),
            _ => {}
        }
        match event.kind {
            EventKind::UserCommand | EventKind::Notice | EventKind::Compaction => {}
            EventKind::Interrupt | EventKind::Error => self.became(Activity::Idle, event.at),
            EventKind::ToolInvocation if event.action == Some(Action::Ask) => self.became(Activity::Waiting, event.at),
            _ => self.became(Activity::Working, event.at),
        }
    }

    /// Takes note of a fact from the main thread.
    pub fn fact(&mut self, fact: Fact, at: Time) {
        let title = |text: &str| Some(label(text)).filter(|title| !title.is_empty());
        match fact {
            Fact::Cwd(cwd) if self.recorded_cwd.is_none() && !cwd.is_empty() => {
                self.cwd.get_or_insert_with(|| path(&cwd));
                self.recorded_cwd = Some(path(&cwd));
            }
            Fact::Remote(url) if self.repo_hash.is_none() => self.set_repo(Repo::from_remote(&url)),
            Fact::Title(text) => self.agent_title = title(&text),
            Fact::Renamed(text) => self.renamed = title(&text),
            Fact::ForkedFrom(origin) if origin.key() != self.key => {
                self.forked_from.get_or_insert(origin);
                self.is_fork = true;
            }
            Fact::TurnEnded => self.became(Activity::Idle, at),
            Fact::Ended => self.became(Activity::Ended, at),
            _ => {}
        }
    }

    pub fn hook(&mut self, hook: &HookRecord) {
        self.hooked = true;
        self.is_fork |= hook.source.as_deref() == Some("fork");
        match hook.signal {
            // A compaction starts the session again in the middle of a turn.
            Signal::Start if hook.source.as_deref() == Some("compact") => {}
            Signal::Start => {
                self.busy_at = self.busy_at.max(Some(hook.at));
                self.became(Activity::Idle, hook.at);
            }
            Signal::Working => self.became(Activity::Working, hook.at),
            Signal::Waiting => self.became(Activity::Waiting, hook.at),
            Signal::Idle => self.became(Activity::Idle, hook.at),
            Signal::End => self.became(Activity::Ended, hook.at),
            Signal::Other => {}
        }
    }

    /// Git's word on the folder and repository outranks the transcript's; on the branch it only fills a gap.
    pub fn workspace(&mut self, workspace: Workspace) {
        self.cwd = workspace.cwd.as_deref().map(path).or(self.cwd.take());
        self.root = workspace.root.as_deref().map(path).or(self.root.take());
        self.branch = self.branch.take().or(workspace.branch.as_deref().map(label));
        self.set_repo(workspace.repo);
    }

    fn set_repo(&mut self, repo: Option<Repo>) {
        if let Some(Repo { hash, owner, name }) = repo.map(|repo| Repo::new(&label(&repo.owner), &label(&repo.name))) {
            (self.repo_hash, self.repo_owner, self.repo_name) = (Some(hash), Some(owner), Some(name));
        }
    }

    fn became(&mut self, activity: Activity, at: Time) {
        match activity {
            Activity::Ended => return self.ended_at = self.ended_at.max(Some(at)),
            Activity::Working | Activity::Waiting => self.busy_at = self.busy_at.max(Some(at)),
            Activity::Idle => {}
        }
        if self.activity_at <= Some(at) {
            (self.activity, self.activity_at) = (activity, Some(at));
        }
    }

    /// Works out until when it counts as active.
    pub fn conclude(&mut self) {
        let closed = self.ended_at.filter(|end| Some(*end) >= self.busy_at);
        let latest = self.last_activity_at.max(self.busy_at).unwrap_or_default();
        self.active_until = match closed {
            // Never later than its last sign of life, so that a clock ahead of ours cannot keep it open.
            Some(end) => end.min(latest),
            None => Time(latest.0 + if self.hooked { LAPSE_WITH_HOOKS } else { LAPSE }),
        };
    }
}
