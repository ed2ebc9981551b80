//! Derives sessions, threads, events and model calls from archived records. It is the same for every agent.
//!
//! [`decode`] folds a source's records into [`Entry`]s. A [`Projection`] then loads the few rows that those touch,
//! applies the entries in memory, and writes the difference.

mod call;
mod decode;
mod event;
pub(crate) mod forks;
pub(crate) mod rebuild;
mod session;
mod thread;

use std::collections::{BTreeMap, HashMap, HashSet};

use kcap_api::{AgentId, SessionId, Vendor, text::one_line};
use kcap_transcript::{Fact, SubagentNote};

pub(crate) use self::decode::{Decoded, Record, decode, decode_block};
use self::{
    call::CallRow,
    decode::{Content, Entry},
    event::EventRow,
    session::SessionRow,
    thread::Thread,
};
use crate::{
    App, Result,
    changes::{ChangeKind, Write},
    db,
};

/// Raise this when the projection or a decoder changes what it derives: stored history is then derived again.
pub(crate) const VERSION: i32 = 1;
/// The longest title, label, model, branch or tool name that a row holds.
const LABEL_LENGTH: usize = 160;

/// Text that fits a row. Postgres refuses U+0000, and index keys over a few kilobytes.
fn label(text: &str) -> String {
    one_line(text, LABEL_LENGTH)
}

fn path(text: &str) -> String {
    text.chars().take(4096).map(|c| if c == '\0' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The sessions that one transaction touches.
pub(crate) struct Projection {
    sessions: BTreeMap<i32, SessionRow>,
    /// As stored, to tell which have changed.
    stored: HashMap<i32, SessionRow>,
    by_key: HashMap<String, i32>,
    threads: BTreeMap<(i32, Option<String>), Thread>,
}

impl Projection {
    /// Loads the sessions with any of these keys or ids.
    pub async fn load(write: &mut Write, keys: &[String], ids: Vec<i32>) -> Result<Self> {
        let sql = "select * from sessions where key = any($1) or id = any($2)";
        let rows: Vec<SessionRow> = sqlx::query_as(sql).bind(keys).bind(ids).fetch_all(write.db()).await?;
        let threads = Thread::load(write, rows.iter().map(|row| row.id).collect()).await?;
        Ok(Self {
            by_key: rows.iter().map(|row| (row.key.clone(), row.id)).collect(),
            stored: rows.iter().map(|row| (row.id, row.clone())).collect(),
            sessions: rows.into_iter().map(|row| (row.id, row)).collect(),
            threads: threads.into_iter().map(|thread| (thread.name(), thread)).collect(),
        })
    }

    pub fn session_ids(&self) -> Vec<i32> {
        self.sessions.keys().copied().collect()
    }

    /// The row of a session, which is created if need be. Its key must have been given to [`Projection::load`].
    pub fn session(&mut self, write: &mut Write, session_id: &SessionId, vendor: &Vendor) -> i32 {
        let id = *self.by_key.entry(session_id.key()).or_insert_with(|| write.new_id());
        let row = self.sessions.entry(id).or_insert_with(|| SessionRow::new(id, session_id.clone(), vendor.clone()));
        // The stock client drops the dashes, which the agent's resume command needs.
        if session_id.as_str().len() > row.session_id.as_str().len() {
            row.session_id = session_id.clone();
        }
        id
    }

    /// Applies entries, and writes everything that changed.
    pub async fn apply(mut self, app: &App, write: &mut Write, entries: Vec<Entry>) -> Result<()> {
        self.recall(write, &entries).await?;
        let prices = app.prices.current();
        for entry in entries {
            let Some(session) = self.sessions.get_mut(&entry.session) else { continue };
            let (events, facts) = match entry.content {
                Content::Hook(hook) => {
                    session.hook(&hook);
                    continue;
                }
                Content::Workspace(workspace) => {
                    session.workspace(workspace);
                    continue;
                }
                Content::Transcript { events, facts } => (events, facts),
            };
            let thread = thread_of(&mut self.threads, write, entry.session, entry.agent.as_ref());
            for event in events {
                thread.take_event(session, event);
            }
            let mut notes = Vec::new();
            for fact in facts {
                match fact {
                    Fact::Call(call) if call.covers_subagents && entry.agent.is_some() => {}
                    Fact::Call(call) => {
                        let call = CallRow::new(thread, call, entry.at, entry.predates_source, &prices);
                        thread.take_call(session, call);
                    }
                    Fact::Retract(key) => thread.retract(session, key),
                    Fact::Subagent(note) => notes.push(note),
                    Fact::Branch(branch) => thread.set_branch(session, &branch),
                    fact if entry.agent.is_none() => session.fact(fact, entry.at),
                    _ => {}
                }
            }
            for note in notes {
                self.note(write, entry.session, entry.agent.as_ref(), note);
            }
        }
        self.save(app, write).await
    }

    /// Loads the stored events and calls that the entries revise or pair with.
    async fn recall(&mut self, write: &mut Write, entries: &[Entry]) -> Result<()> {
        let (mut event_keys, mut call_keys) = (HashSet::new(), HashSet::new());
        for entry in entries {
            let Content::Transcript { events, facts } = &entry.content else { continue };
            let Some(thread) = self.threads.get(&(entry.session, entry.agent.as_ref().map(AgentId::key))) else {
                continue;
            };
            event_keys.extend(events.iter().flat_map(|event| event.related_keys()).map(|key| (thread.id(), key)));
            for fact in facts {
                match fact {
                    Fact::Call(call) => call_keys.insert((thread.id(), call.key.0)),
                    Fact::Retract(key) => event_keys.insert((thread.id(), key.0)),
                    _ => false,
                };
            }
        }
        let mut threads: HashMap<_, _> = self.threads.values_mut().map(|thread| (thread.id(), thread)).collect();
        for event in by_keys::<EventRow>(write, "events", event_keys).await? {
            threads.entry(event.thread).and_modify(|thread| thread.recall_event(event));
        }
        for call in by_keys::<CallRow>(write, "calls", call_keys).await? {
            threads.entry(call.thread).and_modify(|thread| thread.recall_call(call));
        }
        Ok(())
    }

    fn note(&mut self, write: &mut Write, session: i32, author: Option<&AgentId>, note: SubagentNote) {
        let parent = author.filter(|author| note.agent.as_ref().is_some_and(|child| child != *author));
        if let Some(child) = note.agent.as_ref().or(author) {
            thread_of(&mut self.threads, write, session, Some(child)).describe(parent, &note);
        }
    }

    async fn save(mut self, app: &App, write: &mut Write) -> Result<()> {
        self.sessions.values_mut().for_each(SessionRow::conclude);
        let changed = || self.sessions.values().filter(|row| self.stored.get(&row.id) != Some(row));
        db::upsert(write.db(), "sessions", changed()).await?;

        let mut threads: Vec<Thread> = self.threads.into_values().filter(Thread::is_touched).collect();
        db::upsert(write.db(), "threads", threads.iter().map(Thread::row)).await?;
        event::save(app, write, &mut threads).await?;
        let identities = call::save(write, &threads).await?;

        let became_fork =
            |session: i32| self.stored.get(&session).is_some_and(|old| old.is_fork != self.sessions[&session].is_fork);
        let in_doubt = threads.iter().filter(|thread| thread.may_change_lineage()).map(Thread::session);
        let in_doubt = in_doubt.chain(self.sessions.keys().copied().filter(|session| became_fork(*session))).collect();
        forks::settle_after_ingest(write, identities, in_doubt).await?;

        let touched: HashSet<i32> = threads.iter().map(Thread::session).chain(changed().map(|row| row.id)).collect();
        for row in self.sessions.values().filter(|row| row.listed && touched.contains(&row.id)) {
            let titles = |row: &SessionRow| (row.listed, row.renamed.clone(), row.agent_title.clone());
            let retitled = self.stored.get(&row.id).map(titles) != Some(titles(row));
            write.session_changed(if retitled { ChangeKind::Described } else { ChangeKind::Session }, row.id);
        }
        Ok(())
    }
}

fn thread_of<'a>(
    threads: &'a mut BTreeMap<(i32, Option<String>), Thread>,
    write: &mut Write,
    session: i32,
    agent: Option<&AgentId>,
) -> &'a mut Thread {
    let name = (session, agent.map(AgentId::key));
    threads.entry(name).or_insert_with(|| Thread::new(write.new_id(), session, agent.cloned()))
}

/// The rows of `table` with these `(thread, key)`.
async fn by_keys<T>(write: &mut Write, table: &'static str, keys: HashSet<(i32, i64)>) -> Result<Vec<T>>
where
    T: for<'r> sqlx::FromRow<'r, sqlx::postgres::PgRow> + Send + Unpin,
{
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let (threads, keys): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
    // `offset 0` keeps the planner to one index probe a key, whatever it believes about a table that grows this fast.
    let sql = format!(
        "select r.* from unnest($1::integer[], $2::bigint[]) w (thread, key),
         lateral (select * from {table} where thread = w.thread and key = w.key offset 0) r"
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(threads).bind(keys).fetch_all(write.db()).await?)
}

/// Deletes the rows of `table` with these `(thread, column)`.
async fn delete_by(
    write: &mut Write,
    table: &'static str,
    column: &'static str,
    rows: Vec<(i32, impl Into<i64>)>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let (threads, values): (Vec<i32>, Vec<i64>) =
        rows.into_iter().map(|(thread, value)| (thread, value.into())).unzip();
    let sql = format!(
        "delete from {table} where ctid = any(array(
             select r.ctid from unnest($1::integer[], $2::bigint[]) w (thread, value),
             lateral (select ctid from {table} where thread = w.thread and {column} = w.value offset 0) r))"
    );
    sqlx::query(sqlx::AssertSqlSafe(sql)).bind(threads).bind(values).execute(write.db()).await?;
    Ok(())
}
