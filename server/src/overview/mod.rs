//! Queries that only the dashboard needs.

mod activity;
mod disk;
mod files;
mod now;
mod reading;
mod repositories;
mod routes;

pub use activity::{heatmap, tools};
pub use disk::disk_use;
pub use files::{edited_files, file_history};
pub use now::overview;
pub use reading::{folded, outline, shown_at};
pub use repositories::{choices, folders, repositories};
pub(crate) use routes::routes;
