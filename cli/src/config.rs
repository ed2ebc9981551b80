//! `config.toml`: the settings that a person chooses.

use std::{collections::BTreeMap, fs, io::ErrorKind};

use anyhow::{Context, Result, ensure};
use kcap_api::Repo;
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
    /// Whether the server may run agents. Unset, it may unless other machines can reach it.
    pub hosting: Option<bool>,
    pub hosting_max_live: Option<u16>,
    pub hosting_idle_minutes: Option<u16>,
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
        Self::parse(&read(paths)?).with_context(|| invalid(paths))
    }

    /// Changes the file, keeping its comments and layout. A change that would make it invalid is refused.
    pub fn edit(paths: &Paths, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<Self> {
        let mut document: DocumentMut = read(paths)?.parse().with_context(|| invalid(paths))?;
        change(&mut document)?;
        let text = document.to_string();
        let config =
            Self::parse(&text).with_context(|| format!("{} is left as it was", paths.config_file().display()))?;
        // A link into somebody's dotfiles stays a link.
        write_private(&paths.config_file().canonicalize().unwrap_or_else(|_| paths.config_file()), text)?;
        Ok(config)
    }

    /// Refuses what only a shell would understand, since as a name it would match nothing and keep nothing out.
    fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text)?;
        for folder in config.excluded_paths.iter().chain(&config.allowed_paths) {
            ensure!(!folder.trim().is_empty(), "a folder's name is empty");
            ensure!(
                !folder.contains('*') && !folder.starts_with('$'),
                "{folder:?} is not a folder: write it without wildcards or variables, such as ~/private, which covers \
                 all that is under it"
            );
        }
        for Remap { from, to } in &config.cwd_remap {
            ensure!(!from.trim().is_empty() && !to.trim().is_empty(), "a rule of cwd_remap has an empty folder");
        }
        for repo in config.excluded_repos.iter().chain(&config.allowed_repos) {
            repository(repo)?;
        }
        Ok(config)
    }
}

/// A repository as the lists take it. A bare name or a wildcard would match nothing, and so keep nothing out.
pub fn repository(name: &str) -> Result<String> {
    let parts: Vec<_> = name.trim().trim_end_matches('/').split('/').collect();
    let starts_with_host = parts.len() > 2 && parts[0].contains('.');
    let is_plain = parts.len() > 1 && !starts_with_host && !parts.contains(&"");
    ensure!(
        !name.contains('*') && (is_plain || Repo::from_remote(name).is_some()),
        "{name:?} is not a repository: write owner/name, local~/folder or a remote's address, as `kcap import --discover` \
         shows them"
    );
    Ok(name.to_owned())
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
