//! The one way in: records are redacted, packed, archived and projected in one transaction.

mod batch;
mod routes;
pub mod stock;
mod store;

pub use batch::Parcel;
pub(crate) use routes::routes;
pub use store::{store, store_in};
