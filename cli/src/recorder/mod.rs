//! Takes what the agents write to the server.
//!
//! [`import`] does it once for history, and [`watch`] keeps doing it for sessions as they run. Both list an [`Agent`]'s
//! sources, place each session with [`place::Places`], ask the [`rules::Rules`] whether it may be recorded, and hand
//! what is new to a [`shipper::Shipper`]. The server holds every cursor.

mod agent;
pub mod events;
pub mod git;
pub mod import;
mod live;
mod parcel;
mod place;
pub mod remap;
pub mod rules;
mod server;
mod shipper;
pub mod spool;
mod stored;

pub use agent::Agent;
pub use live::watch;
pub use rules::is_recorded;
