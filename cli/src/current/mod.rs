//! What a command or a tool means when it is not told: the session that it runs in, and the repository around it.

mod agent;
mod repo;
mod session;

pub use agent::*;
pub use repo::*;
pub use session::*;
