//! Agents that the server runs, played by a scripted one.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use crate::support::installation::Installation;

/// Puts the scripted agent on the installation's PATH under this name.
pub fn install_agent(kcap: &Installation, name: &str) -> PathBuf {
    let file = kcap.write(format!(".local/bin/{name}"), include_str!("hosting/agent.py"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    file
}
