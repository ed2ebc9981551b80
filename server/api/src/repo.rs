//! Repositories, and how a remote names one.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

const LOCAL_OWNER: &str = "local~";

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Repo {
    /// The first 16 hex digits of the SHA-256 of `owner/name` in lower case.
    pub hash: String,
    /// Starts with `local~` for a repository that has no remote.
    pub owner: String,
    pub name: String,
}

impl Repo {
    pub fn new(owner: &str, name: &str) -> Self {
        Self { hash: short_hash(&format!("{owner}/{name}").to_lowercase()), owner: owner.into(), name: name.into() }
    }

    /// Reads `https://host/owner/name.git`, `ssh://host/owner/name` or `git@host:owner/name`.
    pub fn from_remote(url: &str) -> Option<Self> {
        let path = match url.trim().split_once("://") {
            Some(("file", _)) => return None,
            Some((_, address)) => address.split_once('/')?.1,
            None => url.trim().split_once(':')?.1,
        };
        let (owner, name) = path.trim_matches('/').rsplit_once('/')?;
        Some(Self::new(owner, name.trim_suffix(".git")))
    }

    /// A repository without a remote. `place` keeps two with the same folder name apart.
    pub fn local(place: &str, folder_name: &str) -> Self {
        Self::new(&format!("{LOCAL_OWNER}{}", &short_hash(place)[..8]), folder_name)
    }

    pub fn is_local(&self) -> bool {
        self.owner.starts_with(LOCAL_OWNER)
    }
}

/// `owner/name`, or `local~/name` for a repository without a remote.
impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = if self.is_local() { LOCAL_OWNER } else { &self.owner };
        f.pad(&format!("{owner}/{}", self.name))
    }
}

fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
