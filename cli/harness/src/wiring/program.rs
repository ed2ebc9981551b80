//! The commands by which an agent runs kcap, and how to know them again.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::Flaw;

#[derive(Debug, Clone)]
pub struct Program {
    /// An absolute path.
    pub binary: String,
    /// What kcap needs in order to find an installation that is not in the default place.
    pub env: BTreeMap<String, String>,
    pub home: PathBuf,
}

impl Program {
    /// A shell command that runs kcap.
    pub(crate) fn command(&self, arguments: &[&str]) -> Result<String> {
        let mut command = String::new();
        for (name, setting) in &self.env {
            command += &format!("{name}={} ", shlex::try_quote(setting)?);
        }
        Ok(command + &shlex::try_join([self.binary.as_str()].iter().chain(arguments).copied())?)
    }

    /// The arguments of a shell command that runs our kcap. Agents drop keys they do not know when they rewrite their
    /// settings, so only the command can mark an entry.
    pub(crate) fn arguments(&self, command: &str) -> Option<Vec<String>> {
        let mut words = shlex::split(command)?.into_iter().skip_while(|word| word.starts_with("KCAP_"));
        self.is_ours(&words.next()?).then(|| words.collect())
    }

    pub(crate) fn is_our_hook(&self, command: &str) -> bool {
        self.arguments(command).is_some_and(|words| matches!(&words[..], [hook, _] | [hook, _, _] if hook == "hook"))
    }

    /// Whether `binary` is this installation's, or was left by one that has moved or gone.
    pub(crate) fn is_ours(&self, binary: &str) -> bool {
        let abandoned = binary.starts_with('/') && binary.ends_with("/bin/current/kcap") && !Path::new(binary).exists();
        binary == self.binary || abandoned
    }

    /// What is wrong with a command or a file of ours that is not as it should be.
    pub(crate) fn flaw_of(&self, text: &str) -> Flaw {
        if text.contains(&self.binary) { Flaw::Outdated } else { Flaw::Moved }
    }
}
