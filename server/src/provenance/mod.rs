//! From code to the turns that wrote it, and from commits, branches and pull requests to their sessions.
//!
//! Nothing about lines is indexed. A [`Checkout`] describes files and their history; [`why`] finds the recorded writes
//! of those files by name, turns each into passages, aligns them with today's text and settles who has each line.

mod align;
mod checkout;
mod claims;
mod draft;
mod evidence;
mod lines;
pub mod links;
mod narrow;
mod origin;
mod probe;
mod reports;
pub mod review;
mod routes;
mod shell;
mod why;
pub mod working_trees;
mod writes;

pub use checkout::Checkout;
pub use origin::story;
pub(crate) use routes::routes;
pub use why::why;

use crate::App;

pub(crate) fn start(app: &App) {
    app.keep_running("linking commits", |app| reports::FOLLOWER.follow(app));
}
