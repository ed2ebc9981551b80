//! What one session teaches the next: facts from evals, the lessons that they form, and errors that keep coming back.
//!
//! A fact is a model's words about recorded text, so it reaches no agent until a person promotes its lesson.

mod clusters;
mod curate;
mod delivery;
mod failures;
mod lessons;
mod recurring;
mod routes;
mod signature;
mod skills;

pub use clusters::{Found, learn, merge_proposals, search};
pub use curate::{curate, keep_apart, merge};
pub(crate) use delivery::briefing;
pub use delivery::{Guideline, guidelines};
pub use lessons::{counts, lessons};
pub use recurring::recurring_errors;
pub use skills::skills;

use crate::{App, Routes};

/// In characters. The briefing shows an item of this length whole.
pub const LONGEST_LESSON: usize = 240;

pub(crate) fn routes(api: Routes) -> Routes {
    delivery::routes(routes::routes(api))
}

pub(crate) fn start(app: &App) {
    app.keep_running("finding recurring errors", |app| failures::FOLLOWER.follow(app));
}
