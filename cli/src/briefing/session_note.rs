//! Telling an agent's MCP server that the agent has moved to another session, as it does at `/clear`.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::process::parent_id,
    path::PathBuf,
};

use kcap_api::SessionId;

use crate::paths::{Paths, create_private_dir};

/// A file named after the agent's process, which is the parent of both its MCP server and its hooks.
pub struct SessionNote(PathBuf);

fn folder(paths: &Paths) -> PathBuf {
    paths.run().join("agents")
}

impl SessionNote {
    /// Asks this process's parent's hooks for notes. Without them, the session that it was launched in stands.
    pub fn open(paths: &Paths) -> Self {
        let note = Self(folder(paths).join(parent_id().to_string()));
        if paths.run().is_dir() && create_private_dir(&folder(paths)).is_ok() {
            remove_orphans(paths);
            let _ = fs::write(&note.0, "");
        }
        note
    }

    pub fn read(&self) -> Option<SessionId> {
        fs::read_to_string(&self.0).ok()?.parse().ok()
    }

    /// Called by a hook.
    pub(super) fn update(paths: &Paths, session: &SessionId) {
        let agent = behind_shell(parent_id()).unwrap_or_else(parent_id);
        if let Ok(mut note) = OpenOptions::new().write(true).truncate(true).open(folder(paths).join(agent.to_string()))
        {
            let _ = note.write_all(session.as_str().as_bytes());
        }
    }
}

/// Some shells stay between an agent and its hook instead of becoming the hook.
fn behind_shell(pid: u32) -> Option<u32> {
    let process = kcap_runtime::platform::process(pid)?;
    ["sh", "dash", "bash", "zsh"].contains(&process.command.as_str()).then_some(process.parent)
}

fn remove_orphans(paths: &Paths) {
    for note in fs::read_dir(folder(paths)).into_iter().flatten().flatten() {
        let agent = note.file_name().to_str().and_then(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?));
        if agent.is_none_or(|agent| rustix::process::test_kill_process(agent).is_err()) {
            let _ = fs::remove_file(note.path());
        }
    }
}
