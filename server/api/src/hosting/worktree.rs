//! A hosted agent's worktree, and the changes in its folder.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The working tree that it was made from.
    pub origin: String,
    /// The commit that it started at.
    pub base: String,
}

/// What changed in an agent's folder: since its worktree was made, or without one, since the last commit.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
    /// A unified diff, untracked files included.
    pub patch: String,
    /// Whether `patch` was cut at its limit.
    pub truncated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    /// Null for a binary file.
    pub added: Option<u32>,
    pub removed: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RemoveQuery {
    /// Removes the worktree even though it holds uncommitted, unmerged or ignored work.
    #[serde(default)]
    pub force: bool,
}
