//! The model that kcap itself asks: choosing it, calling it within a budget, and the titles and summaries it writes.
//!
//! Every feature calls it through [`ask`]. Until its user chooses a provider, nothing here makes a call.

mod agent;
mod ask;
mod choice;
mod connection;
mod describe;
mod failure;
mod http;
mod ledger;
mod routes;
pub mod schema;
mod wire;

use std::sync::{Arc, Mutex, PoisonError};

pub use ask::{Answer, Ask, ask, indented};
pub(crate) use choice::check_model_name;
pub use choice::{choose, turn_off};
pub use failure::Failure;
use kcap_api::intelligence::{Intelligence, ModelSettings};
pub(crate) use routes::routes;
use tokio::sync::watch;

use self::connection::Connection;
use crate::{App, Result};

#[derive(Default)]
pub(crate) struct State {
    connection: watch::Sender<Option<Arc<Connection>>>,
    /// Held from reading the day's spend until a call is added to it.
    budget: tokio::sync::Mutex<()>,
    /// Why titles and summaries are waiting.
    paused: Mutex<Option<String>>,
    /// An eval was queued.
    pub(crate) evals_due: tokio::sync::Notify,
    /// Held while a fact looks for its lesson, so that two alike do not each start one.
    pub(crate) clustering: tokio::sync::Mutex<()>,
}

impl State {
    fn pause(&self, why: Option<String>) {
        *self.paused.lock().unwrap_or_else(PoisonError::into_inner) = why;
    }
}

pub(crate) fn start(app: &App) {
    match connection::load(app) {
        Ok(connection) => drop(app.intelligence.connection.send_replace(connection)),
        Err(error) => {
            tracing::error!("{error}");
            app.intelligence.pause(Some(error.message));
        }
    }
    agent::clear_runs(app);
    app.keep_running("describing sessions", describe::work);
}

fn connection(app: &App) -> Result<Arc<Connection>, Failure> {
    app.intelligence.connection.borrow().clone().ok_or_else(Failure::no_provider)
}

/// Whether a provider has been chosen.
pub fn is_on(app: &App) -> bool {
    connection(app).is_ok()
}

pub fn settings(app: &App) -> Result<ModelSettings, Failure> {
    Ok(connection(app)?.stored.settings.clone())
}

/// How many bytes of recorded text fit into one prompt.
pub fn room(settings: &ModelSettings) -> usize {
    const INSTRUCTION_TOKENS: u32 = 900;
    let tokens = settings.context_tokens.saturating_sub(INSTRUCTION_TOKENS + ask::answer_tokens(settings));
    tokens as usize * ask::BYTES_PER_TOKEN
}

pub async fn status(app: &App) -> Result<Intelligence> {
    let connection = connection(app).ok();
    let by_purpose = ledger::since(app, Default::default()).await?;
    let settings = connection.as_ref().map(|connection| connection.stored.settings.clone());
    Ok(Intelligence {
        today: ledger::since(app, ledger::midnight()?).await?.iter().map(|part| part.spend).sum(),
        total: by_purpose.iter().map(|part| part.spend).sum(),
        by_purpose,
        sessions_waiting: match &connection {
            Some(connection) => describe::waiting(app, connection).await?,
            None => 0,
        },
        background_calls_per_day: settings.as_ref().map_or(0, |settings| settings.daily_calls / 2),
        paused: app.intelligence.paused.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        settings,
    })
}
