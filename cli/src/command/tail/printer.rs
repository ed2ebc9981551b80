//! Printing the stream's frames, each event once.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use console::style;
use kcap_api::{
    Activity, AgentId, Session, SessionId,
    stream::{Frame, FrameKind},
    text::counted,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{output, show};

/// How many of a thread's events are remembered: the most that the past can overlap the stream by.
const REMEMBERED: usize = 1000;

type Thread = (SessionId, Option<AgentId>);

#[derive(Default)]
pub struct Printer {
    json: bool,
    sessions: HashMap<SessionId, Session>,
    /// A hash of what was printed for each event, to tell a revision from a repeat.
    printed: HashMap<Thread, BTreeMap<i32, u64>>,
    /// The thread that the last heading named.
    heading: Option<Thread>,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    pub fn knows(&self, id: &SessionId) -> bool {
        self.sessions.contains_key(id)
    }

    pub fn meet(&mut self, session: Session) {
        self.sessions.insert(session.session_id.clone(), session);
    }

    pub fn print(&mut self, mut frame: Frame) -> Result<()> {
        if frame.kind == FrameKind::Reset {
            show::note("The stream could not go on from where it was, so events may be missing here.");
        }
        let thread = frame.session_id.clone().map(|id| (id, frame.agent_id.clone()));
        if let Some(thread) = &thread {
            self.drop_repeats(thread, &mut frame)?;
        }
        let earlier = frame.session.clone().and_then(|now| self.sessions.insert(now.session_id.clone(), now));
        if frame.kind == FrameKind::Events && frame.events.is_empty() {
            return Ok(());
        }
        if self.json {
            return output::json(&frame);
        }
        let Some(thread) = thread else { return Ok(()) };
        let text = match frame.kind {
            FrameKind::Events => frame.events.iter().map(show::event::brief).collect(),
            FrameKind::Retracted => remark(&format!("the agent took back {}", counted(frame.indexes.len(), "event"))),
            FrameKind::Deleted => remark("deleted"),
            FrameKind::Session => {
                let changed =
                    frame.session.filter(|now| earlier.is_some_and(|earlier| earlier.activity != now.activity));
                match changed.map(|session| session.activity) {
                    Some(Activity::Waiting) => remark("waiting for you"),
                    Some(Activity::Ended) => remark("ended"),
                    _ => return Ok(()),
                }
            }
            FrameKind::Ready | FrameKind::Reset | FrameKind::Cleared => return Ok(()),
        };
        show::print(&(self.heading(thread) + &text))
    }

    fn drop_repeats(&mut self, thread: &Thread, frame: &mut Frame) -> Result<()> {
        let printed = self.printed.entry(thread.clone()).or_default();
        for index in &frame.indexes {
            printed.remove(index);
        }
        for event in std::mem::take(&mut frame.events) {
            // An invocation gains its outcome later, which its result tells as well.
            let look = if self.json {
                serde_json::to_string(&(event.kind, &event.text, &event.tool, &event.target, event.is_error))?
            } else {
                show::event::brief(&event)
            };
            let hash = xxh3_64(look.as_bytes());
            if printed.insert(event.index, hash) != Some(hash) {
                frame.events.push(event);
            }
            if printed.len() > REMEMBERED {
                printed.pop_first();
            }
        }
        Ok(())
    }

    /// Names a thread, unless the lines above are already its own.
    fn heading(&mut self, thread: Thread) -> String {
        let gap = match self.heading.replace(thread.clone()) {
            Some(above) if above == thread => return String::new(),
            Some(_) => "\n",
            None => "",
        };
        let (id, agent) = thread;
        let mut facts = vec![style(show::short_id(&id)).cyan().to_string()];
        facts.extend(agent.map(|agent| format!("subagent {agent}")));
        if let Some(session) = self.sessions.get(&id) {
            let project = show::project(session.repo.as_ref(), session.cwd.as_deref());
            facts.extend([session.vendor.to_string(), project, style(show::cell(&session.title)).bold().to_string()]);
        }
        format!("{gap}{}\n", show::fit(&show::facts(facts), show::width()))
    }
}

fn remark(text: &str) -> String {
    format!("{}\n", style(format!("         ({text})")).yellow())
}
