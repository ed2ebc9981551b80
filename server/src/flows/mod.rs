//! What agents may ask of other agents: a review, a new agent, or a wake-up.
//!
//! All of it runs code as the user, so it needs the owner's token or the one that the owner gives out with the
//! [`switch`]. A review follows a [`definitions`] file. Each of its rounds gets a fresh [`snapshot`] of the working tree
//! and a fresh [`reviewer`], which is under [`restraint`] and can report on that round alone.

mod admission;
mod asker;
mod brief;
mod definitions;
mod read;
mod restraint;
mod reviewer;
mod rounds;
mod routes;
mod snapshot;
mod starting;
mod switch;
mod timer;
mod wakeups;

pub use definitions::catalog;
pub use read::{get, list};
pub(crate) use routes::routes;
pub use switch::is_on;
use tokio::sync::{Mutex, watch};
pub use wakeups::wakeups;

use crate::{ApiError, App, Result};

#[derive(Default)]
pub(crate) struct State {
    /// Fires when a flow, a round or a wake-up changes.
    changed: watch::Sender<()>,
    /// Held while a flow and its snapshot change together.
    reviews: Mutex<()>,
    /// Held until a started agent counts as live.
    starts: Mutex<()>,
}

pub(crate) fn start(app: &App) {
    app.keep_running("flows", timer::work);
}

fn announce(app: &App) {
    app.flows.changed.send_replace(());
}

fn new_id<Id: std::str::FromStr<Err: std::fmt::Display>>() -> Result<Id> {
    hex::encode(rand::random::<[u8; 5]>()).parse().map_err(ApiError::internal)
}

/// An agent's text as it is stored and passed on: bounded, and redacted.
fn accepted(app: &App, name: &str, text: &str, most_kib: usize) -> Result<String> {
    if text.trim().is_empty() {
        return Err(ApiError::bad_request(format!("`{name}` cannot be empty")));
    }
    if text.len() > most_kib << 10 {
        return Err(ApiError::bad_request(format!("`{name}` may have {most_kib} KiB; shorten it")));
    }
    Ok(app.redactor().text(text).replace('\0', "\u{fffd}"))
}

/// Finishes `work` even if its caller hangs up, as an agent does when its tool call times out.
async fn to_the_end<T: Send + 'static>(app: &App, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let done = app.tasks.spawn(app.stopping.clone().run_until_cancelled_owned(work)).await?;
    done.unwrap_or_else(|| Err(ApiError::new(axum::http::StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")))
}
