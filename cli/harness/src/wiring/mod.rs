//! Adding kcap to an agent's settings, and taking it out again, with everything else left byte for byte.

mod edits;
mod hooks;
mod json;
pub(crate) mod mcp;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;

pub use edits::{Edits, Ledger};
pub(crate) use hooks::{Handler, Hooks};

pub trait Wire {
    /// Whether this agent is the one that writes a transcript at such a path.
    fn writes(&self, transcript: &Path) -> bool;

    /// Plans the hooks and the MCP server. Doing it twice changes nothing.
    fn install(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()>;

    fn remove(&self, folder: &Path, program: &Program, edits: &mut Edits) -> Result<()>;

    fn state(&self, folder: &Path, program: &Program) -> Result<Wiring>;

    /// The folder that holds a folder for each skill.
    fn skills(&self, folder: &Path) -> PathBuf {
        folder.join("skills")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wiring {
    Wired,
    /// Some hooks are missing, out of date or untrusted. Installing again mends it.
    Partial,
    /// The hooks are in place, and turned off in the agent's settings.
    Disabled,
    Unwired,
}

impl fmt::Display for Wiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Wired => "wired",
            Self::Partial => "partly wired",
            Self::Disabled => "wired, but its hooks are turned off",
            Self::Unwired => "not wired",
        })
    }
}

/// How an agent runs kcap.
#[derive(Debug, Clone)]
pub struct Program {
    /// An absolute path.
    pub binary: String,
    /// What kcap needs in order to find an installation that is not in the default place.
    pub env: BTreeMap<String, String>,
    pub home: PathBuf,
}

impl Program {
    /// The shell command of a hook.
    fn hook_command(&self, flag: &str) -> Result<String> {
        let mut command = String::new();
        for (name, setting) in &self.env {
            command += &format!("{name}={} ", shlex::try_quote(setting)?);
        }
        Ok(format!("{command}{} hook {flag}", shlex::try_quote(&self.binary)?))
    }

    /// Agents drop keys they do not know when they rewrite their settings, so only the command can mark an entry.
    fn is_our_hook(&self, command: &str) -> bool {
        let words = shlex::split(command).unwrap_or_default();
        let assignments = words.iter().take_while(|word| word.starts_with("KCAP_") && word.contains('=')).count();
        matches!(&words[assignments..], [binary, hook, _] if hook == "hook" && self.is_ours(binary))
    }

    /// Whether `binary` is this installation's, or was left by one that has moved or gone.
    pub(crate) fn is_ours(&self, binary: &str) -> bool {
        let abandoned = binary.starts_with('/') && binary.ends_with("/bin/current/kcap") && !Path::new(binary).exists();
        binary == self.binary || abandoned
    }
}
