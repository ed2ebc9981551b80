//! Writing an agent's feed. Items, state and the fate of messages commit together, or not at all.
//!
//! The feed is a source of the archive, so whatever is done to a session (deleting, redacting, backing up) is done to it.

use std::{path::Path, sync::Arc};

use kcap_api::{
    MessageId, Time,
    hosting::{Draft, Entry, FeedItem, HostedRecord, HostedState, TurnEnd},
    ingest::{HookRecord, Position, Receipt, Shipment, Signal, SourceKind, Workspace},
    text::one_line,
};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;
use tokio::task::block_in_place;

use super::{row::Row, slot::Slot};
use crate::{
    ApiError, App, Result,
    app::crunch,
    archive::Precedence,
    changes::Write,
    ingest::{self, Parcel},
};

/// How much of a feed that is not recorded stays in memory.
const UNSTORED_BYTES: usize = 4 << 20;

/// A value without its secrets.
pub(super) fn redacted<T: Serialize + DeserializeOwned>(app: &App, value: &T) -> Result<T> {
    Ok(serde_json::from_str(&app.redactor().record(&serde_json::to_string(value)?))?)
}

/// One at a time writes an agent's: the task of its process, or without one, whoever has its slot's turn.
pub(super) struct Journal {
    pub app: App,
    pub slot: Arc<Slot>,
    /// As it will be after the next flush, but for `items`.
    pub row: Row,
    /// The bytes of the items written so far.
    pub written: usize,
    pending: Vec<FeedItem>,
    workspace: Option<Workspace>,
    stored: Row,
}

impl Journal {
    pub fn new(app: &App, row: Row) -> Self {
        let (slot, stored) = (app.hosting.slot(&row.id), row.clone());
        Self { app: app.clone(), slot, row, written: 0, pending: Vec::new(), workspace: None, stored }
    }

    /// The number of the next item.
    pub fn next(&self) -> i32 {
        self.row.items + self.pending.len() as i32
    }

    pub fn push(&mut self, entry: Entry) {
        // Only the latest state of a call is worth storing.
        if let Entry::Tool { call } = &entry
            && let Some(FeedItem { entry: Entry::Tool { call: last }, .. }) = self.pending.last()
            && (&last.id, last.status) == (&call.id, call.status)
        {
            self.pending.pop();
        }
        self.pending.push(FeedItem { seq: self.next(), at: Time::now(), entry });
    }

    /// A reason as it may be stored and shown.
    pub fn reason(&self, text: &str) -> String {
        one_line(&self.app.redactor().text(text), 1500)
    }

    /// Applies the recording rules as they are now. Once they have kept a session out, it stays out.
    pub fn check_rules(&mut self) {
        let found = block_in_place(|| self.app.settings.machine.recorded_workspace(Path::new(&self.row.cwd)));
        let workspace = found.inspect_err(|error| tracing::warn!("a hosted session is not recorded: {error:#}"));
        let workspace = workspace.ok().flatten();
        self.row.recorded &= workspace.is_some();
        self.workspace = workspace.filter(|_| self.next() == 0);
    }

    /// Ends the turn that is under way, if one is, and notes that the process is gone.
    pub fn close(&mut self, turn: Option<(MessageId, TurnEnd)>, state: HostedState, reason: Option<String>) {
        let reason = reason.map(|reason| self.reason(&reason));
        if let Some((message_id, end)) = turn {
            let reason = reason.clone().filter(|_| end == TurnEnd::Failed);
            self.push(Entry::TurnEnded { message_id, end, reason, model: None, usage: None });
        }
        // The feed starts with the first message: until then the session's id is not final.
        if self.next() > 0 {
            self.push(Entry::Closed { state, reason: reason.clone() });
        }
        (self.row.state, self.row.reason) = (state, reason);
    }

    /// Stores what is pending, and then shows it and the draft. After a failure it can be called again.
    pub async fn flush(&mut self, draft: Option<Draft>) -> Result<()> {
        let is_news = self.row.state != self.stored.state
            || (&self.row.settings, &self.row.chosen) != (&self.stored.settings, &self.stored.chosen)
            || self.pending.iter().any(|item| !is_content(&item.entry));
        if is_news || !self.pending.is_empty() {
            self.store().await?;
        }
        self.slot.held().draft = draft.map(|draft| (self.row.items, draft));
        match is_news {
            true => self.slot.announce(&self.app),
            false => self.slot.changed.send_replace(()),
        }
        Ok(())
    }

    async fn store(&mut self) -> Result<()> {
        let record = |item: &FeedItem| serde_json::to_string(&HostedRecord { kcap_hosted: item.clone() });
        let records = self.pending.iter().map(record).collect::<Result<Vec<_>, _>>()?;
        let text = records.join("\n");
        let parcels = if self.row.recorded && self.next() > 0 { self.parcels(&text)? } else { Vec::new() };
        if self.row.state != self.stored.state {
            self.row.changed_at = Time::now();
        }

        let mut write = Write::begin(&self.app).await?;
        if !parcels.is_empty() {
            for receipt in ingest::store_in(&self.app, &mut write, parcels).await? {
                match receipt {
                    Receipt::Deleted => self.row.recorded = false,
                    Receipt::Conflict { .. } => return Err(ApiError::internal("a hosted feed is out of step")),
                    Receipt::Stored { .. } | Receipt::Duplicate => {}
                }
            }
        }
        self.update_rows(&mut write).await?;
        if !self.row.recorded {
            self.hold(records);
        }
        write.commit().await?;

        self.written += text.len();
        self.row.items = self.next();
        (self.pending, self.workspace, self.stored) = (Vec::new(), None, self.row.clone());
        Ok(())
    }

    fn parcels(&self, text: &str) -> Result<Vec<Parcel>> {
        let (app, session) = (&self.app, (&self.row.agent, &self.row.session_id));
        let mut parcels = Vec::new();
        if let Some(workspace) = &self.workspace {
            parcels.push(Parcel::of_record(app, "hosting", SourceKind::Workspace, session, workspace)?);
        }
        if !self.pending.is_empty() {
            let shipment = Shipment {
                key: source_key(&self.row),
                kind: SourceKind::Transcript,
                vendor: self.row.agent.clone(),
                session_id: self.row.session_id.clone(),
                agent_id: None,
                at: Some(Position { generation: 0, position: self.row.items }),
                records: self.pending.len(),
                modified_at: Time::now(),
                stamp: String::new(),
                cursor: String::new(),
            };
            let mut parcel = crunch(text.len(), || Parcel::new(app, shipment, text))?;
            parcel.precedence = Precedence::Hosted;
            parcels.push(parcel);
        }
        // As a hook's record, so that the session's state is right whichever transcript is projected.
        if let Some(signal) = signal(self.row.state).filter(|_| self.row.state != self.stored.state) {
            let hook = HookRecord { at: Time::now(), signal, event: "hosting".into(), source: None, decision: None };
            parcels.push(Parcel::of_record(app, "hosting", SourceKind::Hooks, session, &hook)?);
        }
        Ok(parcels)
    }

    async fn update_rows(&mut self, write: &mut Write) -> Result<()> {
        let row = &self.row;
        let sql = "update hosted_agents set session_id = $2, own_session = $3, recorded = recorded and $4, path = $5,
                       state = $6, reason = $7, can_load = $8, settings = $9, chosen = $10, items = $11, changed_at = $12
                   where id = $1";
        let update = sqlx::query(sql).bind(&row.id).bind(&row.session_id).bind(&row.own_session).bind(row.recorded);
        // Redacted each time, or what `kcap redact` took out of the row would come back from memory.
        let (path, reason, chosen) =
            redacted(&self.app, &(row.path.clone(), row.reason.clone(), row.chosen.0.clone()))?;
        let update = update.bind(path).bind(row.state).bind(reason).bind(row.can_load);
        let update = update.bind(Json(redacted(&self.app, &row.settings.0)?)).bind(Json(chosen)).bind(self.next());
        update.bind(row.changed_at).execute(write.db()).await?;
        for item in &self.pending {
            let (message, ended) = match &item.entry {
                Entry::Prompt { message_id, .. } => (message_id, None),
                Entry::TurnEnded { message_id, end, .. } => (message_id, Some(end)),
                _ => continue,
            };
            let sql = "update hosted_messages set queued = false, text = null, ended = $3 where agent = $1 and id = $2";
            sqlx::query(sql).bind(&row.id).bind(message).bind(ended).execute(write.db()).await?;
        }
        Ok(())
    }

    /// Before the commit, so that a reader who sees the feed's new length finds its items.
    fn hold(&self, records: Vec<String>) {
        let records: Vec<_> = records.iter().map(|record| self.app.redactor().record(record).into_owned()).collect();
        let unstored = &mut self.slot.held().unstored;
        unstored.retain(|(seq, _)| *seq < self.row.items);
        let mut bytes: usize = unstored.iter().map(|(_, record)| record.len()).sum();
        while bytes > UNSTORED_BYTES {
            bytes -= unstored.pop_front().map_or(bytes, |(_, record)| record.len());
        }
        unstored.extend((self.row.items..).zip(records));
    }
}

pub(super) fn source_key(row: &Row) -> String {
    format!("hosting/{}/{}", row.id, row.session_id.key())
}

/// Whether it leaves the agent's entry in a list as it was.
fn is_content(entry: &Entry) -> bool {
    matches!(entry, Entry::Reply { .. } | Entry::Thought { .. } | Entry::Tool { .. } | Entry::Plan { .. })
}

fn signal(state: HostedState) -> Option<Signal> {
    Some(match state {
        HostedState::Starting => return None,
        HostedState::Working => Signal::Working,
        HostedState::Waiting => Signal::Waiting,
        HostedState::Idle => Signal::Idle,
        _ => Signal::End,
    })
}
