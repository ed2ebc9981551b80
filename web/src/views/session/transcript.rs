//! A thread's events as lines, a block at a time, so that a page holds only the blocks near the reader.

use kcap_api::{Action, AgentId, Event, EventKind, Session, SessionId, Subagent};
use kcap_server::{
    overview,
    sessions::{
        self,
        events::{self, Span},
    },
};
use serde::Deserialize;

use super::detail;
use crate::{prelude::*, render::call, views::search::kind_label};

/// How many events make a block. Block `n` starts at index `n * BLOCK`.
pub const BLOCK: i32 = 40;
/// A longer message shows its start, and the rest on request.
const MOST_SHOWN_BYTES: usize = 6000;

#[derive(Clone)]
pub struct Thread {
    pub id: i32,
    pub session_id: SessionId,
    pub agent: Option<AgentId>,
    /// One more than its last index.
    pub total: i32,
    /// How many events at its start were copied from the session that this one is a fork of.
    pub inherited: i32,
    /// Drawn inside the call that started it, where its lines must not take the ids of its parent's.
    pub is_nested: bool,
    pub subagents: Vec<Subagent>,
    pub cwd: Option<String>,
}

#[derive(Template)]
#[template(path = "session/block.html")]
struct Block<'a> {
    thread: &'a Thread,
    number: i32,
    /// With each, what it opens to, if that is not to be fetched.
    lines: Vec<(Event, Option<Markup>)>,
    is_export: bool,
}

#[derive(Deserialize)]
struct Asked {
    agent: Option<AgentId>,
    #[serde(default)]
    nested: bool,
    #[serde(default)]
    inherited: i32,
}

impl Thread {
    /// The thread that the address names with `agent`, or else the main one.
    pub async fn of(
        app: &App,
        stored: &SessionRef,
        session: &Session,
        subagents: Vec<Subagent>,
        visit: &Visit,
    ) -> Result<Self> {
        let Asked { agent, nested: is_nested, inherited } = visit.parse()?;
        let (id, total) = events::thread_of(app, stored, agent.as_ref()).await?;
        Ok(Self {
            id,
            session_id: stored.session_id.clone(),
            agent,
            total,
            inherited,
            is_nested,
            subagents,
            cwd: session.cwd.clone(),
        })
    }

    pub async fn load(app: &App, stored: &SessionRef, visit: &Visit) -> Result<Self> {
        let (session, subagents) = tokio::try_join!(sessions::get(app, stored), sessions::subagents(app, stored))?;
        Self::of(app, stored, &session, subagents, visit).await
    }

    pub fn last(&self) -> i32 {
        (self.total - 1).max(0)
    }

    pub fn agent_key(&self) -> &str {
        self.agent.as_ref().map_or("", AgentId::as_str)
    }

    pub fn started_by(&self, event: &Event) -> Option<&Subagent> {
        let is_its = |subagent: &&Subagent| {
            subagent.invocation_index == Some(event.index) && subagent.parent_agent_id == event.agent_id
        };
        self.subagents.iter().find(is_its)
    }

    /// An export holds everything itself; a page fetches what a line opens to.
    pub async fn render(&self, app: &App, number: i32, is_export: bool) -> Result<Markup> {
        let first = number.clamp(0, i32::MAX / BLOCK - 1) * BLOCK;
        let mut events = overview::folded(app, Span { thread: self.id, first, last: first + BLOCK - 1 }).await?;
        events.retain(|event| event.kind != EventKind::Thinking || !event.text.trim().is_empty());
        let results = if is_export { detail::results(app, self, &events).await? } else { Vec::new() };
        let line = |event: Event| {
            let result = results.iter().find(|result| result.invocation_index == Some(event.index));
            let detail = is_export.then(|| detail::render(self, &event, result, detail::Depth::Export)).transpose()?;
            Ok((event, detail))
        };
        let lines = events.into_iter().map(line).collect::<Result<_>>()?;
        Markup::of(&Block { thread: self, number, lines, is_export })
    }
}

#[derive(Deserialize)]
pub struct BlockPath {
    block: i32,
}

pub async fn block(
    State(app): State<App>,
    session: SessionRef,
    Path(path): Path<BlockPath>,
    visit: Visit,
) -> Result<Markup> {
    Thread::load(&app, &session, &visit).await?.render(&app, path.block, false).await
}

impl Block<'_> {
    fn id(&self, event: &Event) -> String {
        let prefix = if self.thread.is_nested { self.thread.agent_key() } else { "" };
        format!("{prefix}e{}", event.index)
    }

    /// It changes when a result arrives, so that an open call is fetched again.
    fn detail_url(&self, event: &Event) -> String {
        let mut query: Vec<String> = self.thread.agent.iter().map(|agent| format!("agent={agent}")).collect();
        if is_pending(event) {
            query.push(format!("pending={}", self.thread.started_by(event).map_or(0, |subagent| subagent.event_count)));
        }
        let mark = if query.is_empty() { "" } else { "?" };
        format!("/sessions/{}/events/{}{mark}{}", self.thread.session_id, event.index, query.join("&"))
    }

    fn link(&self, event: &Event) -> String {
        let url = event_url(&self.thread.session_id, self.thread.agent.as_ref(), event.index);
        url.find('?').map_or_else(|| url.clone(), |query| url[query..].to_owned())
    }

    fn gist(&self, event: &Event) -> String {
        call::relative(self.thread.cwd.as_deref(), event.target.as_deref().unwrap_or(&event.text)).one_line(160)
    }

    fn starts_fork(&self, position: usize) -> bool {
        let is_own = |position: usize| self.lines[position].0.index >= self.thread.inherited;
        let is_in_block = self.thread.inherited > 0 && self.thread.inherited / BLOCK == self.number;
        is_in_block && is_own(position) && (position == 0 || !is_own(position - 1))
    }
}

pub fn is_message(event: &Event) -> bool {
    matches!(event.kind, EventKind::UserMessage | EventKind::AssistantMessage | EventKind::Task)
}

fn is_pending(event: &Event) -> bool {
    event.kind == EventKind::ToolInvocation && event.outcome.is_none()
}

fn has_failed(event: &Event) -> bool {
    event.is_error || event.outcome.is_some_and(|outcome| outcome.is_error)
}

/// The start of a message, ending with a whole line if it can.
fn opening(text: &str) -> &str {
    let start = &text[..text.floor_char_boundary(MOST_SHOWN_BYTES)];
    start
        .rfind('\n')
        .filter(|end| start.len() < text.len() && *end > MOST_SHOWN_BYTES / 2)
        .map_or(start, |end| &start[..end])
}

fn symbol(event: &Event) -> &'static str {
    match event.kind {
        EventKind::Thinking => "thinking",
        EventKind::Compaction => "compact",
        EventKind::Interrupt => "stop",
        EventKind::Error => "alert",
        EventKind::Notice => "info",
        EventKind::UserCommand => "shell",
        _ => call::symbol(&event.action.unwrap_or(Action::Other)),
    }
}
