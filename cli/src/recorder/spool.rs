//! Hook events on their way from `kcap hook` to the recorder, a small file each.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process,
    time::Duration,
};

use anyhow::Result;
use kcap_api::{
    SessionId,
    ingest::{HookRecord, Signal},
};
use kcap_harness::hook::Payload;
use serde::{Deserialize, Serialize};

use crate::paths::{Paths, create_private_dir};

/// A draft this old belongs to a hook that was killed.
const ABANDONED: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub agent: String,
    pub session_id: SessionId,
    pub cwd: Option<String>,
    pub transcript: Option<PathBuf>,
    pub hook: HookRecord,
}

/// What a file in the spool holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Spooled {
    #[serde(flatten)]
    pub entry: Entry,
    /// A neutral event with the tokens that only the hook was told of.
    pub usage: Option<String>,
}

impl Entry {
    pub fn new(agent: &str, payload: &Payload, hook: HookRecord) -> Self {
        let (session_id, cwd) = (payload.session_id.clone(), payload.cwd.clone());
        Self { agent: agent.into(), session_id, cwd, transcript: payload.transcript_path.clone(), hook }
    }

    /// Puts the entry in the spool. Only the latest of a session's frequent events matters, so they share one file.
    pub fn write(self, paths: &Paths) -> Result<()> {
        self.write_with(paths, None)
    }

    pub fn write_with(self, paths: &Paths, usage: Option<String>) -> Result<()> {
        let spool = paths.spool();
        let name = match self.hook.signal {
            Signal::Working | Signal::Other if self.hook.decision.is_none() && usage.is_none() => {
                format!("{}-{}-{}", self.agent, self.session_id, self.hook.signal)
            }
            _ => format!("{}-{}", self.hook.at.0.as_nanosecond(), process::id()),
        };
        let draft = spool.join(format!(".{}", process::id()));
        let create = || OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        let mut file = match create() {
            // With no installation nothing would ever empty the spool.
            Err(error) if error.kind() == ErrorKind::NotFound && paths.root.is_dir() => {
                create_private_dir(&spool)?;
                create()?
            }
            file => file?,
        };
        file.write_all(&serde_json::to_vec(&Spooled { entry: self, usage })?)?;
        Ok(fs::rename(&draft, spool.join(name))?)
    }
}

pub fn is_draft(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Where entries wait for the server's receipt. There a hook cannot replace one just before it is deleted.
pub fn taken(paths: &Paths) -> PathBuf {
    paths.spool().join("taken")
}

/// The new entries, oldest first, each with the file to delete once it is stored. `leftovers` adds those that were
/// taken before and not deleted.
pub(super) fn take(paths: &Paths, leftovers: bool) -> Result<Vec<(Spooled, PathBuf)>> {
    let taken = taken(paths);
    let mut files = Vec::new();
    for entry in fs::read_dir(paths.spool())? {
        let entry = entry?;
        let (file, claimed) = (entry.path(), taken.join(entry.file_name()));
        if is_draft(&file) {
            let age = entry.metadata().and_then(|draft| draft.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED) {
                discard(&file);
            }
        } else if entry.file_type()?.is_file() {
            fs::rename(&file, &claimed)?;
            files.push(claimed);
        }
    }
    if leftovers {
        files = fs::read_dir(&taken)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    }
    let mut entries: Vec<(Spooled, PathBuf)> = Vec::new();
    for file in files {
        match fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(entry) => entries.push((entry, file)),
            Err(error) => {
                tracing::warn!(file = %file.display(), %error, "dropping a torn hook event");
                discard(&file);
            }
        }
    }
    entries.sort_by_key(|(spooled, _)| spooled.entry.hook.at);
    Ok(entries)
}

/// An entry that cannot be deleted is only sent again, which does no harm.
pub(super) fn discard(file: &Path) {
    let _ = fs::remove_file(file);
}
