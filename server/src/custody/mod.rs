//! Keeping the archive for years: backups, checks, retention, later redaction, other machines and metrics.

pub mod backup;
mod fingerprint;
mod machines;
mod metrics;
mod redaction;
mod redactor;
mod retention;
mod routes;
mod schema;
pub(crate) mod scrub;
pub mod snapshots;
mod sweep;
mod verify;

pub(crate) use machines::{SENDER, label_new_sessions};
pub(crate) use metrics::count_request;
pub use redactor::Redactor;
pub(crate) use routes::routes;
pub(crate) use schema::MIGRATOR;
pub use schema::Schema;

use crate::{App, Result};

#[derive(Default)]
pub(crate) struct State {
    pub redactor: Redactor,
    pub counters: metrics::Counters,
    /// One change to the redaction rules at a time.
    redacting: tokio::sync::Mutex<()>,
    scrubbing: tokio::sync::Mutex<()>,
    dropping_snapshots: tokio::sync::Mutex<()>,
}

/// Finishes what a restore or a crash left owing, before anything is served.
pub(crate) async fn settle(app: &App) -> Result<()> {
    redaction::load(app).await?;
    retention::erase_buried(app).await?;
    // One damaged block must not keep the server from starting.
    if let Err(error) = redaction::sweep_due(app).await {
        tracing::error!("a secret may still be stored; run `kcap redact` again: {error}");
    }
    Ok(())
}

pub(crate) fn start(app: &App) {
    app.keep_running("retention", retention::work);
}
