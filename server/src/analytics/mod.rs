//! Analytics: one `SELECT` at a time over the `v_an_*` views.
//!
//! The server's role may be a superuser, so safety cannot rest on grants. A statement is [`vet`]ted against what is
//! [`allowed`] and printed afresh, then [`run`] read-only behind definitions that narrow each view to the scope.

mod allowed;
mod routes;
mod run;
mod schema;
mod vet;

pub(crate) use routes::routes;
pub use run::query;
pub use schema::schema;
