//! Where each coding agent keeps its sessions, how to read them, and how to wire the agent to kcap.
//!
//! A [`Harness`] knows one agent. It turns files into [`Source`]s by their paths alone, and says which [`Thread`] a
//! transcript holds. A [`Catalog`] lists an agent's sources and finds each one's session, and a [`Reader`] yields what
//! is new in a source since a cursor. An agent that can record live also has a [`wiring::Wire`].

mod agents;
mod catalog;
pub mod hook;
mod read;
mod source;
pub mod wiring;

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

pub use agents::ALL;
pub use catalog::{Catalog, Identity};
pub use read::{Bookmark, HashKey, Reader, Row, Rows};
pub use source::{Layout, Source, Thread};
pub use wiring::Wiring;

pub trait Harness: Sync {
    /// The vendor's name in flags and on the server, which is also the name of its program.
    fn id(&self) -> &'static str;

    fn name(&self) -> &'static str;

    /// The agent's own folder, wherever its relocation variable puts it.
    fn folder(&self, home: &Path) -> PathBuf;

    /// The files and folders under `folder` that hold sessions. They need not exist.
    fn roots(&self, folder: &Path) -> Vec<PathBuf>;

    /// The sources in one file at or under a root. `parts` is its path below `folder`. Only a file that holds many
    /// sessions may be opened: an import with nothing new calls this for every file.
    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>>;

    /// Which thread a transcript holds, or `None` while too little is written to tell.
    fn describe(&self, transcript: &Source) -> Result<Option<Thread>>;

    /// The rows of a source whose layout is [`Layout::Rows`], in order.
    fn rows(&self, source: &Source) -> Result<Rows> {
        bail!("{} has no rows", source.key)
    }

    /// How to wire the agent, if it can record live.
    fn wire(&self) -> Option<&dyn wiring::Wire> {
        None
    }
}

pub fn by_id(id: &str) -> Option<&'static dyn Harness> {
    ALL.iter().copied().find(|harness| harness.id() == id)
}
