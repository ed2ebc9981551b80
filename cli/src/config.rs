//! `config.toml`: the settings that a person chooses.

use std::{collections::BTreeMap, fs, io::ErrorKind};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml_edit::DocumentMut;

use crate::paths::{Paths, write_private};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The server that this machine records into.
    pub server_url: Option<String>,
    pub allow_http: bool,
    /// The profile that commands talk to, if not that server.
    pub profile: Option<String>,
    /// The server deletes sessions that have been silent for longer; 0 keeps them all.
    pub retention_days: u16,
    pub excluded_paths: Vec<String>,
    pub allowed_paths: Vec<String>,
    pub excluded_repos: Vec<String>,
    pub allowed_repos: Vec<String>,
    pub disable_session_id: bool,
    pub disable_session_guidelines: bool,
    pub disable_memory_index: bool,
    pub disable_plans_nudge: bool,
    pub disable_open_plan: bool,
    pub disable_workitems_nudge: bool,
    pub disable_nextwork_nudge: bool,
    /// Empty for the default set.
    pub mcp_groups: Vec<String>,
    pub cwd_remap: Vec<Remap>,
    pub profiles: BTreeMap<String, Profile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remap {
    pub from: String,
    pub to: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub server_url: String,
    #[serde(default)]
    pub allow_http: bool,
}

impl Config {
    /// A misspelt key is an error: passing over `exluded_paths` would record what its user meant to keep out.
    pub fn load(paths: &Paths) -> Result<Self> {
        toml::from_str(&read(paths)?).with_context(|| invalid(paths))
    }

    /// Changes the file, keeping its comments and layout. A change that would make it invalid is refused.
    pub fn edit(paths: &Paths, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<Self> {
        let mut document: DocumentMut = read(paths)?.parse().with_context(|| invalid(paths))?;
        change(&mut document)?;
        let text = document.to_string();
        let config = toml::from_str(&text).with_context(|| invalid(paths))?;
        write_private(&paths.config_file(), text)?;
        Ok(config)
    }
}

fn read(paths: &Paths) -> Result<String> {
    match fs::read_to_string(paths.config_file()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", paths.config_file().display())),
    }
}

fn invalid(paths: &Paths) -> String {
    format!("{} is not valid", paths.config_file().display())
}
