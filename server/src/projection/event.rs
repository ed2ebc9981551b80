//! An event's row.

use kcap_api::{Action, EditKind, EventKind, FileEdit, Time, ingest::Oversize};
use kcap_search::{Document, Place};
use kcap_transcript::{Body, Event, Key};

use super::{label, path, thread::Thread};
use crate::{
    App, Result,
    changes::{ChangeKind, Write},
    db::Rows,
    search,
};

#[derive(Debug, Clone, sqlx::FromRow)]
pub(crate) struct EventRow {
    pub key: i64,
    pub at: Time,
    pub thread: i32,
    pub seq: i32,
    pub turn: i32,
    pub source: i32,
    pub record: i32,
    pub part: i16,
    pub is_error: bool,
    pub invocation: Option<i32>,
    pub duration_ms: Option<i64>,
    pub kind: EventKind,
    pub tool: Option<String>,
    pub action: Option<Action>,
    pub label: Option<String>,
    pub spill: Option<String>,
    pub more: Option<Vec<i64>>,
    #[sqlx(skip)]
    pub continues: bool,
    /// `None` leaves the stored ones as they are.
    #[sqlx(skip)]
    pub edits: Option<Vec<EditRow>>,
    /// Its whole text, where the record that was just decoded holds that.
    #[sqlx(skip)]
    pub text: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct EditRow {
    path: String,
    kind: EditKind,
    lines_added: i32,
    lines_removed: i32,
}

impl EventRow {
    /// A row with no place in a thread yet.
    pub fn new(source: i32, record: i32, at: Time, event: Event) -> Self {
        let Body { text, invocation, spill, .. } = event.body;
        let is_labelled =
            event.kind.is_prose() && event.kind != EventKind::Thinking || event.kind == EventKind::UserCommand;
        let invocation = invocation.as_ref();
        Self {
            key: event.key.0,
            at,
            thread: 0,
            seq: 0,
            turn: 0,
            source,
            record,
            part: event.part as i16,
            is_error: event.is_error || event.kind == EventKind::Error,
            invocation: None,
            duration_ms: None,
            kind: event.kind,
            tool: invocation.map(|invocation| label(&invocation.tool)),
            action: invocation.map(|invocation| invocation.action),
            label: invocation.map(|invocation| label(&invocation.target)).or_else(|| is_labelled.then(|| label(&text))),
            spill: spill.as_deref().map(path),
            more: None,
            continues: event.continues,
            edits: invocation.map(|invocation| invocation.edits.iter().map(EditRow::of).collect()),
            // The marker of an oversize record is an error, and is worded when it is read.
            text: (spill.is_none() && event.kind != EventKind::Error).then_some(text),
        }
    }

    fn take_document(&mut self, session: i32) -> Option<Document> {
        let place = Place { session, thread: self.thread, turn: self.turn, index: self.seq };
        let (mut text, tool) = (self.text.take()?, self.tool.clone());
        text.shrink_to_fit();
        Some(Document { place, kind: Some(self.kind), at: self.at, tool, failed: self.is_error, text })
    }

    pub fn partner_key(&self) -> Option<i64> {
        matches!(self.kind, EventKind::ToolInvocation | EventKind::ToolResult).then(|| Key(self.key).partner().0)
    }

    pub fn related_keys(&self) -> impl Iterator<Item = i64> {
        std::iter::once(self.key).chain(self.partner_key())
    }

    /// Makes this result the outcome of `invocation`.
    pub fn answer(&mut self, invocation: &Self) {
        self.invocation = Some(invocation.seq);
        self.duration_ms = Some((self.at.millis() - invocation.at.millis()).max(0));
        self.tool.clone_from(&invocation.tool);
        self.action = invocation.action;
    }
}

impl EditRow {
    fn of(edit: &FileEdit) -> Self {
        let (lines_added, lines_removed) = edit.line_counts();
        Self { path: path(&edit.path), kind: edit.kind, lines_added, lines_removed }
    }
}

/// The event that stands where a record was too long to keep.
pub(super) fn oversize_marker(oversize: Oversize, after: Option<Time>) -> Event {
    let key =
        Key::of("oversize").and(oversize.kcap_oversize_bytes.to_le_bytes()).and(after.unwrap_or_default().to_string());
    Event { key, kind: EventKind::Error, at: None, is_error: true, continues: false, part: 0, body: Body::default() }
}

pub(super) async fn save(app: &App, write: &mut Write, threads: &mut [Thread]) -> Result<()> {
    let mut events = Rows::of(
        "events (key, at, thread, seq, turn, source, record, part, is_error, invocation, duration_ms, kind, tool, action,
                 label, spill, more)",
    );
    let mut edits = Rows::of("edits (thread, seq, session, lines_added, lines_removed, kind, path)");
    let (mut stale_events, mut stale_edits, mut spoken) = (Vec::new(), Vec::new(), Vec::new());
    for thread in threads {
        let (session, first_new) = (thread.session(), thread.stored_events());
        for event in thread.seen_events_mut() {
            let document = event.take_document(session).filter(|_| event.seq >= first_new);
            app.indexes.handover.replace(event.thread, event.seq, document);
        }
        let (mut appended, mut revised) = (Vec::new(), Vec::new());
        for event in thread.changed_events() {
            if event.seq < first_new {
                revised.push(event.seq);
                stale_edits.extend(event.edits.as_ref().map(|_| (thread.id(), event.seq)));
            } else {
                appended.push(event.seq);
            }
            let row = events.row().put(event.key).put(event.at).put(event.thread).put(event.seq).put(event.turn);
            let row = row.put(event.source).put(event.record).put(event.part).put(event.is_error).put(event.invocation);
            let row = row.put(event.duration_ms).put(event.kind).put(&event.tool).put(event.action).put(&event.label);
            row.put(&event.spill).put(&event.more);
            for edit in event.edits.iter().flatten() {
                let row = edits.row().put(event.thread).put(event.seq).put(thread.session());
                row.put(edit.lines_added).put(edit.lines_removed).put(edit.kind).put(&edit.path);
            }
        }
        let said = thread.changed_events().chain(thread.retracted()).filter(|event| search::is_embedded(event.kind));
        spoken.extend(said.map(|event| (event.thread, event.turn, event.at)));
        let retracted: Vec<i32> = thread.retracted().map(|event| event.seq).collect();
        stale_edits.extend(retracted.iter().map(|seq| (thread.id(), *seq)));
        stale_events.extend(revised.iter().chain(&retracted).map(|seq| (thread.id(), *seq)));
        for (kind, seqs) in
            [(ChangeKind::Retracted, retracted), (ChangeKind::Revised, revised), (ChangeKind::Appended, appended)]
        {
            write.events_changed(kind, thread.session(), thread.id(), &seqs);
        }
    }
    super::delete_by(write, "events", "seq", stale_events).await?;
    super::delete_by(write, "edits", "seq", stale_edits).await?;
    events.copy(write.db()).await?;
    edits.copy(write.db()).await?;
    search::queue_turns(app, write, spoken).await
}
