//! The programs and files that kcap needs besides its own binary.
//!
//! A [`Runtime`] is a folder that holds Postgres, ONNX Runtime and embedding models, and fetches what it lacks. A
//! [`Cluster`] is one installation's private database, and [`Postgres`] is the process that serves it. What differs
//! between Linux and macOS is in [`platform`].

mod cluster;
mod conda;
mod download;
mod folder;
pub mod lock;
pub mod platform;
mod postgres;

use std::sync::Arc;

pub use cluster::Cluster;
pub use download::PinnedFile;
pub use folder::{Program, Runtime};
pub use postgres::Postgres;

/// Hears how many bytes have arrived, and of how many.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

fn http_client() -> reqwest::Result<reqwest::Client> {
    let patience = std::time::Duration::from_secs(30);
    let agent = concat!("kcap/", env!("CARGO_PKG_VERSION"));
    reqwest::Client::builder().user_agent(agent).connect_timeout(patience).read_timeout(patience).build()
}
