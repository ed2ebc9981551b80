//! An open session: giving the agent its messages one turn at a time, and following what it does.

use std::{collections::HashMap, time::Duration};

use agent_client_protocol::{
    Error,
    v1::schema::{CancelNotification, PromptRequest, PromptResponse, SessionNotification, StopReason},
};
use kcap_api::{
    MessageId,
    hosting::{Entry, HostedState, SettingChange, TurnEnd},
};
use serde_json::Value;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    catalog,
    journal::Journal,
    life,
    link::{Incoming, Link, Refusal},
    machine::Switch,
    messages, permission,
    run::{End, Interruptions},
    settings,
    slot::{Order, Reply},
    updates::Updates,
    usage,
    waiting::{self, Waiting},
};
use crate::{ApiError, Result};

/// Streamed text is shown, and finished items are stored, this often.
const FLUSH_EVERY: Duration = Duration::from_millis(60);
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);
/// How long the database may be away before the agent is ended. It is held up meanwhile.
const STORE_PATIENCE: Duration = Duration::from_secs(60);

struct Turn {
    message: MessageId,
    request: i64,
    cancelled: bool,
}

pub(super) struct Conversation<'a> {
    journal: &'a mut Journal,
    link: Link,
    updates: Updates,
    waiting: Waiting,
    turn: Option<Turn>,
    /// By request.
    changes: HashMap<i64, (SettingChange, Reply)>,
    /// Whether this process has been given a message.
    has_begun: bool,
    flush_at: Option<Instant>,
    /// When a cancelled turn must have ended, or an idle agent is released.
    deadline: Option<Instant>,
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

impl<'a> Conversation<'a> {
    pub fn new(journal: &'a mut Journal, link: Link) -> Self {
        let (updates, waiting, changes) = Default::default();
        Self { journal, link, updates, waiting, turn: None, changes, has_begun: false, flush_at: None, deadline: None }
    }

    pub async fn hold(
        &mut self,
        orders: &mut mpsc::UnboundedReceiver<Order>,
        interruptions: &mut Interruptions,
    ) -> Result<!, End> {
        loop {
            tokio::select! {
                biased;
                end = interruptions.next() => return Err(end),
                Some(order) = orders.recv() => self.obey(order).await?,
                () = at(self.flush_at) => self.flush().await?,
                () = at(self.deadline) => {
                    if self.turn.is_some() {
                        return Err(End::Unresponsive);
                    }
                    self.deadline = None;
                    tokio::spawn(life::release_when_free(self.journal.app.clone(), self.journal.row.id.clone()));
                }
                incoming = self.link.next() => self.hear(incoming?).await?,
            }
        }
    }

    /// Returns the message whose turn is cut short.
    pub fn leave(mut self) -> Option<MessageId> {
        self.waiting.cancel_all(self.journal, &self.link);
        self.updates.abandon(self.journal);
        self.turn.map(|turn| turn.message)
    }

    async fn flush(&mut self) -> Result<(), End> {
        self.flush_at = None;
        self.journal.row.state = match &self.turn {
            _ if !self.waiting.is_empty() => HostedState::Waiting,
            Some(_) => HostedState::Working,
            None => HostedState::Idle,
        };
        let began = Instant::now();
        while let Err(error) = self.journal.flush(self.updates.draft(self.journal)).await {
            if began.elapsed() > STORE_PATIENCE || self.journal.app.stopping.is_cancelled() {
                return Err(error.into());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        // The agent was not heard meanwhile, and is not to blame for a busy database.
        self.deadline = self.deadline.map(|deadline| deadline + began.elapsed());
        Ok(())
    }

    /// A long draft is redacted and sent whole each time, and so less often.
    fn flush_soon(&mut self) {
        let extra = Duration::from_micros(self.updates.draft_bytes() as u64 / 2);
        self.flush_at.get_or_insert_with(|| Instant::now() + FLUSH_EVERY + extra);
    }

    /// A message is marked as delivered before the agent sees it: a crash between the two must not run it twice.
    pub async fn next_turn(&mut self) -> Result<(), End> {
        let slot = self.journal.slot.clone();
        let _queue = slot.queue.lock().await;
        let Some((message, text)) = messages::next(&self.journal.app, &self.journal.row.id).await? else {
            let idle = Switch::read(&self.journal.app).map(|switch| switch.idle).ok();
            self.deadline = idle.map(|idle| Instant::now() + idle);
            return self.flush().await;
        };
        self.updates.begin_turn(self.journal);
        self.journal.check_rules();
        self.journal.row.reason = None;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.journal.push(Entry::Started { cwd: self.journal.row.cwd.clone(), resumed: self.journal.next() > 0 });
            for problem in permission::policies(self.journal).problems {
                self.journal.push(Entry::Notice { text: problem.to_string() });
            }
        }
        self.journal.push(Entry::Prompt { message_id: message.clone(), text: text.clone() });
        (self.turn, self.deadline) = (Some(Turn { message: message.clone(), request: 0, cancelled: false }), None);
        self.flush().await?;
        slot.held().messages.remove(&message);
        let prompt = PromptRequest::new(self.journal.row.own_session.clone(), vec![text.into()]);
        self.turn = Some(Turn { message, request: self.link.request("session/prompt", prompt), cancelled: false });
        Ok(())
    }

    async fn obey(&mut self, order: Order) -> Result<(), End> {
        let (reply, outcome) = match order {
            Order::Look if self.turn.is_none() => return self.next_turn().await,
            Order::Look => return Ok(()),
            Order::Cancel(reply) => {
                if let Some(turn) = self.turn.as_mut().filter(|turn| !turn.cancelled) {
                    (turn.cancelled, self.deadline) = (true, Some(Instant::now() + CANCEL_PATIENCE));
                    self.link.notify("session/cancel", CancelNotification::new(self.journal.row.own_session.clone()));
                }
                self.waiting.cancel_all(self.journal, &self.link);
                (reply, Ok(()))
            }
            Order::Answer(ask, answer, reply) => (reply, self.waiting.answer(self.journal, &self.link, ask, &answer)),
            Order::Set(change, reply) => {
                let (method, params) =
                    settings::request(&self.journal.row.own_session, &self.journal.row.settings, &change);
                self.changes.insert(self.link.request(method, params), (change, reply));
                return Ok(());
            }
        };
        self.flush().await?;
        let _ = reply.send(outcome);
        Ok(())
    }

    async fn hear(&mut self, incoming: Incoming) -> Result<(), End> {
        match incoming {
            Incoming::Notification { method, params, bytes } if method == "session/update" => {
                let ours = |note: &SessionNotification| *note.session_id.0 == self.journal.row.own_session;
                let Some(SessionNotification { update, .. }) = serde_json::from_value(params).ok().filter(ours) else {
                    return Ok(());
                };
                match self.has_begun {
                    true => self.updates.take(self.journal, update, bytes),
                    // Some agents are still replaying their history after they have answered `session/load`.
                    false => settings::follow(&mut self.journal.row.settings, &update),
                }
            }
            Incoming::Notification { method, params, .. } if method == "$/cancel_request" => {
                self.waiting.withdraw(self.journal, &self.link, &params["requestId"]);
            }
            Incoming::Notification { .. } => return Ok(()),
            Incoming::Request { id, .. } if !self.has_begun => self.link.respond(id, Err(Error::method_not_found())),
            Incoming::Request { id, method, params } => {
                let is_cancelled = self.turn.as_ref().is_some_and(|turn| turn.cancelled);
                match waiting::read(self.journal, &mut self.updates, &method, params, is_cancelled).await {
                    Ok(asked) => self.waiting.take(self.journal, &self.link, id, asked)?,
                    Err(error) => self.link.respond(id, Err(error)),
                }
            }
            Incoming::Response { id, outcome } => {
                if let Some(turn) = self.turn.take_if(|turn| turn.request == id) {
                    self.end_turn(turn, outcome);
                    return self.next_turn().await;
                }
                if let Some((change, reply)) = self.changes.remove(&id) {
                    let outcome = self.changed(change, outcome);
                    self.flush().await?;
                    let _ = reply.send(outcome);
                }
            }
        }
        self.flush_soon();
        self.updates.excess(self.journal).map_or(Ok(()), |what| Err(End::Flooded(what)))
    }

    fn changed(&mut self, change: SettingChange, outcome: Result<Value, Refusal>) -> Result<()> {
        let refused = |refusal: Refusal| self.journal.reason(&refusal.explained(&self.journal.row, "make the change"));
        let answer = outcome.map_err(refused).map_err(ApiError::conflict)?;
        let row = &mut self.journal.row;
        settings::assign(&mut row.settings, &change.id, &change.value);
        settings::take_options(&mut row.settings, &answer);
        row.chosen.insert(change.id, change.value);
        Ok(())
    }

    fn end_turn(&mut self, turn: Turn, outcome: Result<Value, Refusal>) {
        let usage = outcome.as_ref().ok().and_then(usage::of_turn);
        let usage = usage.filter(|_| catalog::counts_each_turn(&self.journal.row.agent));
        let outcome = outcome.map(|answer| serde_json::from_value::<PromptResponse>(answer).ok());
        let cut = |why: &str| (TurnEnd::Cut, Some(why.to_owned()));
        let (end, reason) = match outcome.map(|answer| answer.map(|answer| answer.stop_reason)) {
            _ if turn.cancelled => (TurnEnd::Cancelled, None),
            Ok(Some(StopReason::Cancelled)) => (TurnEnd::Cancelled, None),
            Ok(Some(StopReason::Refusal)) => cut("the model refused"),
            Ok(Some(StopReason::MaxTokens)) => cut("the model reached its limit of tokens"),
            Ok(Some(StopReason::MaxTurnRequests)) => cut("the agent reached its limit of requests for a turn"),
            Ok(_) => (TurnEnd::Completed, None),
            Err(refusal) => {
                (TurnEnd::Failed, Some(self.journal.reason(&refusal.explained(&self.journal.row, "finish"))))
            }
        };
        self.waiting.cancel_all(self.journal, &self.link);
        match end {
            TurnEnd::Completed => self.updates.seal(self.journal),
            _ => self.updates.abandon(self.journal),
        }
        let model = self.journal.row.settings.iter().find(|setting| setting.id == settings::MODEL);
        let model = model.map(|setting| setting.value.clone());
        self.journal.row.reason.clone_from(&reason);
        self.journal.push(Entry::TurnEnded { message_id: turn.message, end, reason, model, usage });
    }
}
