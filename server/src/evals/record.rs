//! A session as a judge reads it: each event under a label that it can cite.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use kcap_api::{
    Action, AgentId, Event, EventKind, SessionId,
    text::{both_ends, one_line},
};

use crate::{
    App, Result,
    sessions::{
        self, SessionRef,
        events::{self, Span},
    },
};

pub(super) const USUAL_THRESHOLD: usize = 2000;
/// What people and agents say is kept at this length at least.
const LONGEST_PROSE: usize = 8000;

/// A thread of the session, or of one that it was forked from.
pub(super) struct Lane {
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub thread: i32,
    /// One line, for the judge and for the report.
    pub name: String,
}

pub(super) struct Entry {
    pub lane: usize,
    /// Such as `e12`, or `t1e12` outside the session's own main thread.
    pub label: String,
    /// Without its arguments, edits and images. A result has the action of its invocation, and an invocation the error
    /// of its result.
    pub event: Event,
    /// How much of its text was cut.
    pub bytes_cut: usize,
}

pub(super) struct Record {
    pub lanes: Vec<Lane>,
    pub entries: Vec<Entry>,
    /// Reasoning is left out: a judge scores what was done and said.
    pub thoughts: usize,
}

impl Record {
    /// `threshold` is how many bytes of a tool call or result to keep, and `longest` bounds any event.
    pub async fn read(app: &App, session: &SessionRef, chain: bool, threshold: usize, longest: usize) -> Result<Self> {
        let mut record = Self { lanes: Vec::new(), entries: Vec::new(), thoughts: 0 };
        for (place, member) in sessions::chain_of(app, session, chain).await?.iter().enumerate() {
            let inherited = if place > 0 { sessions::summary(app, member).await?.inherited_events } else { 0 };
            for thread in sessions::threads(app, member).await? {
                let name = match &thread.agent_id {
                    Some(agent) => format!(
                        "subagent {agent} ({})",
                        one_line(thread.agent_type.as_deref().unwrap_or("general"), 40)
                    ),
                    None if member.id == session.id => "main thread".into(),
                    None => format!("earlier session {}", member.session_id),
                };
                let lane = record.lanes.len();
                let prefix = if Some(thread.id) == session.main_thread { String::new() } else { format!("t{lane}") };
                let first = if thread.agent_id.is_none() { inherited } else { 0 };
                record.lanes.push(Lane {
                    session_id: member.session_id.clone(),
                    agent_id: thread.agent_id,
                    thread: thread.id,
                    name,
                });
                let mut actions = HashMap::<i32, Action>::new();
                let pages = Span::pages(thread.id, thread.next_event).filter(|page| page.last >= first);
                let mut pages = events::read_ahead(app, pages.map(|page| vec![page]).collect(), &[]);
                while let Some(page) = pages.try_next().await? {
                    for mut event in page.into_iter().map(|found| found.event) {
                        if event.index < first || event.kind == EventKind::Thinking {
                            record.thoughts += usize::from(event.index >= first);
                            continue;
                        }
                        actions.extend(event.action.map(|action| (event.index, action)));
                        event.action = event.action.or_else(|| actions.get(&event.invocation_index?).copied());
                        event.is_error |= event.outcome.is_some_and(|outcome| outcome.is_error);
                        let most = if event.kind.is_prose() { LONGEST_PROSE.max(threshold) } else { threshold };
                        let text = both_ends(&event.text, most.min(longest) / 2).into_owned();
                        let bytes_cut = event.text.len().saturating_sub(text.len());
                        let event = Event { text, arguments: None, edits: Vec::new(), images: Vec::new(), ..event };
                        record.entries.push(Entry {
                            lane,
                            label: format!("{prefix}e{}", event.index),
                            event,
                            bytes_cut,
                        });
                    }
                }
            }
        }
        Ok(record)
    }
}
