//! Who may do what: revocable JWTs with a scope each, and signing a browser in.

mod guard;
mod loan;
mod routes;
mod tokens;

pub use guard::Caller;
pub(crate) use guard::{identify, require};
pub(crate) use loan::Loan;
pub(crate) use routes::routes;
pub(crate) use tokens::Keys;
pub use tokens::{issue, issue_to_machine, list, revoke, scope_of};
