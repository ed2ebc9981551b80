//! Agents that the server runs, over the Agent Client Protocol.
//!
//! An agent is a row, a queue of messages and a feed in the archive. While it has a process, one task runs that: a
//! handshake, and then a conversation that writes the feed through a journal. Clients read the feed and send orders,
//! and no agent ever waits for one.

mod asks;
mod calls;
mod catalog;
mod conversation;
mod diff;
mod environment;
mod feed;
mod handshake;
mod journal;
mod launch;
mod life;
mod link;
mod live;
mod machine;
mod messages;
mod permission;
mod process;
mod read_only;
mod routes;
mod row;
mod run;
mod settings;
mod slot;
mod steer;
mod updates;
mod usage;
mod waiting;
mod worktree;

pub use self::{
    diff::diff,
    feed::feed,
    launch::{launch, remove},
    machine::{Machine, Switch, ensure_on, overview},
    messages::{send, turn_end},
    row::{find, list},
    slot::{Extras, Gate, McpServer, changes, of_process},
    steer::{cancel, resume, stop},
};
pub(crate) use self::{life::recover, routes::routes, slot::State};
