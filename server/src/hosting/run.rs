//! The task that runs an agent's process, from its start to its end.

use std::{path::Path, time::Duration};

use kcap_api::hosting::{HostedState, Role, TurnEnd};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use super::{
    catalog,
    conversation::Conversation,
    environment, handshake,
    journal::Journal,
    link::{Broken, Link, Refusal},
    machine::ensure_on,
    messages,
    process::Process,
    row::Row,
    slot::{Extras, Order, Reply},
};
use crate::{ApiError, App, Result};

const START_PATIENCE: Duration = Duration::from_secs(120);

/// Why a process ends.
pub(super) enum End {
    /// It was told to, and is then in this state.
    Told(HostedState),
    ServerStopping,
    Died,
    Flooded(String),
    /// It went on after a cancel.
    Unresponsive,
    Failed(String),
}

impl From<Broken> for End {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Closed => Self::Died,
            Broken::Flooded(what) => Self::Flooded(what),
        }
    }
}

impl From<ApiError> for End {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.message)
    }
}

impl Refusal {
    /// `doing` follows "could not".
    pub(super) fn explained(&self, row: &Row, doing: &str) -> String {
        let (name, message) = (row.name(), &self.message);
        if !self.needs_sign_in {
            return format!("{name} could not {doing}: {message}");
        }
        let how = catalog::find(&row.agent).map_or("run it in a terminal and sign in", |known| known.sign_in);
        format!("{name} is not signed in ({message}); {how}")
    }
}

/// What can end a process from outside.
pub(super) struct Interruptions {
    pub app: App,
    pub end_as: watch::Receiver<Option<HostedState>>,
}

impl Interruptions {
    pub async fn next(&mut self) -> End {
        let told = async { self.end_as.wait_for(Option::is_some).await.ok().and_then(|state| *state) };
        tokio::select! {
            Some(state) = told => End::Told(state),
            () = self.app.stopping.cancelled() => End::ServerStopping,
        }
    }
}

/// Tells `opened` once the session is open, or why it never will be. A process that fails with messages still queued is
/// followed by another.
pub(super) async fn run(
    mut journal: Journal,
    mut orders: mpsc::UnboundedReceiver<Order>,
    mut interruptions: Interruptions,
    opened: Reply,
) {
    let (slot, mut opened) = (journal.slot.clone(), Some(opened));
    loop {
        let has_conversed = run_process(&mut journal, &mut orders, &mut interruptions, &mut opened).await;
        // With the turn, a message is either in the queue by now, or is sent to an agent that is known to have ended.
        let turn = tokio::select! {
            biased;
            _ = interruptions.next() => None,
            turn = slot.turn.lock() => Some(turn),
        };
        // A process that converses takes a message, so an agent that always dies is not started for ever.
        let goes_on = turn.is_some() && has_conversed && has_more_to_do(&journal).await;
        if goes_on {
            journal.row.state = HostedState::Starting;
            // They were meant for the process that is gone.
            while orders.try_recv().is_ok() {}
        }
        store_end(&mut journal).await;
        if !goes_on {
            break;
        }
    }
    if let Some(opened) = opened {
        let why = journal.row.reason.clone().unwrap_or_else(|| "the agent was stopped while it started".into());
        let _ = opened.send(Err(ApiError::conflict(why)));
    }
}

async fn has_more_to_do(Journal { app, row, .. }: &Journal) -> bool {
    row.can_wake(app) && ensure_on(app).await.is_ok() && matches!(messages::next(app, &row.id).await, Ok(Some(_)))
}

/// Until this is stored the agent would seem to be running. The next start of the server sees to it otherwise.
async fn store_end(journal: &mut Journal) {
    while let Err(error) = journal.flush(None).await {
        tracing::warn!("cannot record the end of a hosted agent: {error}");
        if journal.app.stopping.run_until_cancelled(sleep(Duration::from_secs(5))).await.is_none() {
            break;
        }
    }
}

/// Leaves the process's end in the journal, not yet stored. Returns whether it came as far as a conversation.
async fn run_process(
    journal: &mut Journal,
    orders: &mut mpsc::UnboundedReceiver<Order>,
    interruptions: &mut Interruptions,
    opened: &mut Option<Reply>,
) -> bool {
    let (mut process, mut turn, mut has_conversed) = (None, None, false);
    let started = tokio::select! {
        end = interruptions.next() => Err(end),
        started = timeout(START_PATIENCE, start(journal, &mut process)) => started.unwrap_or_else(|_| {
            Err(End::Failed("the agent did not open a session in two minutes; check that it runs, and speaks ACP".into()))
        }),
    };
    let end = match started {
        Ok(link) => {
            let mut conversation = Conversation::new(journal, link);
            let conversing = async {
                conversation.next_turn().await?;
                has_conversed = true;
                let _ = opened.take().map(|opened| opened.send(Ok(())));
                conversation.hold(orders, interruptions).await
            };
            let Err(end) = conversing.await;
            turn = conversation.leave();
            end
        }
        Err(end) => end,
    };
    let mut last_words = String::new();
    if let Some(process) = &mut process {
        process.end().await;
        last_words = process.last_words(&journal.app);
    }

    let name = journal.row.name();
    let failed = |why: String| (TurnEnd::Failed, HostedState::Failed, Some(why));
    let (turn_end, state, reason) = match end {
        End::Told(state) => (TurnEnd::Cancelled, state, None),
        End::ServerStopping => after_server_stop(&journal.row),
        End::Died => failed(format!("{name} ended unexpectedly: {last_words}")),
        End::Flooded(what) => failed(format!("{name} {what}, so kcap ended it")),
        End::Unresponsive => {
            (TurnEnd::Cancelled, HostedState::Failed, Some(format!("{name} ignored the cancel, so kcap ended it")))
        }
        End::Failed(why) => failed(why),
    };
    journal.close(turn.map(|message| (message, turn_end)), state, reason);
    has_conversed
}

pub(super) fn after_server_stop(row: &Row) -> (TurnEnd, HostedState, Option<String>) {
    if row.is_resumable() && !row.has_extras {
        return (TurnEnd::Interrupted, HostedState::Released, None);
    }
    let why = format!("the server stopped, and {} cannot resume this session", row.name());
    (TurnEnd::Interrupted, HostedState::Interrupted, Some(why))
}

async fn start(journal: &mut Journal, running: &mut Option<Process>) -> Result<Link, End> {
    let (app, slot) = (journal.app.clone(), journal.slot.clone());
    let (given, command, extras) = {
        let held = slot.held();
        (held.environment.clone(), held.command.clone(), held.extras.clone().unwrap_or_else(Extras::default))
    };
    let mut variables = match given {
        Some(given) => given,
        None => {
            let mut login = environment::login(&app).await;
            login.insert("PATH".into(), environment::joined_paths(&journal.row.path, environment::path_of(&login)));
            login
        }
    };
    journal.row.path = app.redactor().text(environment::path_of(&variables)).into_owned();
    variables = environment::inheritable(variables);
    if journal.row.role == Role::ReadOnly && journal.row.agent.as_str() == "opencode" {
        // No mode makes it ask.
        variables.insert("OPENCODE_PERMISSION".into(), r#"{"edit":"ask","bash":"ask"}"#.into());
    }
    variables.extend(extras.environment.clone());
    variables.insert("KCAP_HOSTED_AGENT".into(), journal.row.id.to_string());

    let row = &journal.row;
    let command = command.as_ref().unwrap_or(&row.command);
    let (program, mut args) = catalog::command_line(&row.agent, command, environment::path_of(&variables))?;
    args.extend(extras.args.clone());
    if !Path::new(&row.cwd).is_dir() {
        return Err(End::Failed(format!("the folder {} is gone", row.cwd)));
    }
    let (process, input, output) = Process::spawn(&app, &program, &args, Path::new(&row.cwd), &variables)
        .map_err(|cause| End::Failed(format!("cannot run {}: {cause}", program.display())))?;
    if let Some(live) = &mut slot.held().live {
        live.pid = process.pid();
    }
    *running = Some(process);
    let mut link = Link::new(input, output);
    handshake::open(&mut link, journal, &extras).await?;
    Ok(link)
}
