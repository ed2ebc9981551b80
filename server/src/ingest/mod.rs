//! The one way in: records are redacted, packed, archived and projected in one transaction.

mod batch;
mod events;
mod routes;
mod store;

pub use batch::Parcel;
pub(crate) use routes::{admit, routes};
pub use store::{store, store_in};
