//! Pages: versioned, self-contained HTML that an agent or a person publishes, and the [`answers`] to those that ask.
//!
//! Nothing here serves a page as HTML. The dashboard does that, inside its sandbox.

mod answers;
mod fields;
mod publish;
mod read;
mod reading;
mod routes;

pub use answers::results;
pub use read::{content, get, list, versions};
pub(crate) use routes::routes;
