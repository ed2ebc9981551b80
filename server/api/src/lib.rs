//! What kcap's server and its clients say to each other.
//!
//! A [`Session`] has one main thread and a thread for each subagent. A thread is a list of [`Event`]s, grouped into
//! [`Turn`]s. Recorders send an agent's records as [`ingest::Shipment`]s, and everything else is derived from those.

pub mod analytics;
pub mod approvals;
pub mod briefing;
pub mod checks;
pub mod custody;
pub mod embedding;
pub mod evals;
mod event;
pub mod flows;
pub mod hosting;
mod ids;
pub mod ingest;
pub mod intelligence;
pub mod knowledge;
pub mod limits;
pub mod memories;
mod money;
pub mod overview;
pub mod pages;
pub mod plans;
pub mod provenance;
mod repo;
pub mod search;
mod session;
pub mod status;
pub mod stream;
pub mod text;
mod time;
pub mod usage;
pub mod work;

pub use event::*;
pub use ids::*;
pub use money::*;
pub use repo::*;
pub use session::*;
pub use time::*;

/// The body of every refusal.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Refusal {
    /// A stable code, such as `not_found`.
    pub error: String,
    /// What failed, and what to do about it.
    pub message: String,
}

/// Declares an enum that is its snake-case name in JSON, in SQL and on a command line.
#[macro_export]
macro_rules! names {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema, sqlx::Type)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
        $(#[$meta])*
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        #[sqlx(type_name = "text", rename_all = "snake_case")]
        pub enum $name { $($body)* }
    };
}
