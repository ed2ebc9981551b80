//! What a shell command runs, and what an approval policy says about a tool call.
//!
//! [`shell::Script`] reads a command line into the commands that it would run. A [`Policy`] is one `approvals.yaml`, and
//! [`Policies::decide`] rules on a [`ToolCall`]. Only [`Policies::load`], [`trust`] and [`distrust`] touch files.

mod call;
mod decide;
mod file;
mod load;
mod pattern;
mod rule;
pub mod shell;

pub use call::{ToolCall, normal_path};
pub use decide::{Explained, InForce, Matched, Policies, Setting};
pub use file::{Invalid, Policy};
pub use load::{Problem, distrust, project_of, read, repo_file, trust, user_file};
pub use rule::Rule;
