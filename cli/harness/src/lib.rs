//! Where each coding agent keeps its sessions, how to read them, and how to wire the agent to kcap.
//!
//! A [`Harness`] knows one agent. It turns files into [`Source`]s by their paths alone, and says which [`Thread`] a
//! transcript holds. A [`Catalog`] lists an agent's sources and finds each one's session, and a [`Reader`] yields what
//! is new in a source since a cursor. Its [`wiring::Wire`] puts kcap into the agent's settings.

mod agents;
mod catalog;
pub mod hook;
mod read;
mod source;
mod walk;
pub mod wiring;

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

pub use agents::ALL;
pub use catalog::{Catalog, Identity};
pub use read::{Bookmark, HashKey, Reader, Row, Rows};
pub use source::{Allowance, Layout, Source, Thread};
pub use wiring::Wiring;

pub trait Harness: Sync {
    /// The vendor's name in flags and on the server.
    fn id(&self) -> &'static str;

    /// Another name that flags accept.
    fn alias(&self) -> Option<&'static str> {
        None
    }

    fn name(&self) -> &'static str {
        kcap_transcript::name_of(self.id())
    }

    /// The programs whose presence on the `PATH` shows that the agent is installed.
    fn programs(&self) -> Vec<&'static str> {
        vec![self.id()]
    }

    /// The agent's own folder, wherever its relocation variable puts it.
    fn folder(&self, home: &Path) -> PathBuf;

    /// The files or folders of which any shows that the agent has run here.
    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.to_owned()]
    }

    /// The files and folders that hold sessions. They need not exist.
    fn roots(&self, folder: &Path) -> Vec<PathBuf>;

    /// Whether a folder under a root may hold sources. Others are neither listed nor watched.
    fn enters(&self, _parts: &[&str]) -> bool {
        true
    }

    /// The sources in one file at or under a root. `parts` is its path below `folder`, if it is there. Only a file that holds many
    /// sessions may be opened: an import with nothing new calls this for every file.
    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>>;

    /// Which thread a transcript holds, or `None` while too little is written to tell.
    fn describe(&self, transcript: &Source) -> Result<Option<Thread>>;

    /// For an agent whose subagents do not name their parents: how to list the threads that a transcript started.
    fn subagents(&self) -> Option<ListSubagents> {
        None
    }

    /// The rows of a source whose layout is [`Layout::Rows`], in order.
    fn rows(&self, source: &Source) -> Result<Rows> {
        bail!("{} has no rows", source.key)
    }

    /// The plan's limits as a transcript last gives them, for an agent that writes them there.
    fn allowances(&self, _transcript: &Source) -> Result<Vec<Allowance>> {
        Ok(Vec::new())
    }

    fn wire(&self) -> &dyn wiring::Wire;
}

pub type ListSubagents = fn(&Source) -> Result<Vec<String>>;

pub fn by_id(id: &str) -> Option<&'static dyn Harness> {
    ALL.iter().copied().find(|harness| harness.id() == id || harness.alias() == Some(id))
}
