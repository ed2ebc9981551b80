//! Who may do what: revocable JWTs in three scopes, and signing a browser in.

mod guard;
mod routes;
mod tokens;

pub use guard::Caller;
pub(crate) use guard::{identify, require};
pub(crate) use routes::routes;
pub(crate) use tokens::Keys;
pub use tokens::{issue, issue_to_machine, list, revoke, scope_of};
