//! Turns the records that coding agents write into neutral [`Fact`]s, and removes secrets from them. No I/O.
//!
//! Each agent has one [`Decoder`]. The server folds a source's records through a [`Fold`] as they arrive and keeps
//! only narrow rows; to show an event it calls [`bodies`] on the one record that the row cites.

mod agents;
mod build;
mod decoder;
mod fact;
mod json;
mod message;
mod neutral;
mod patch;
pub mod redact;
mod tool;

pub use agents::{display_name, name_of};
pub use decoder::{Decoder, Fold, Unread, Unsettled, bodies};
pub use fact::*;
pub use json::tidy;
pub use neutral::{NeutralEvent, NeutralTokens, NeutralType};
