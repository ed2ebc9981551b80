//! `kcap allow`.

use std::process::ExitCode;

use anyhow::Result;

use super::ignore::{FolderChange, FolderList};
use crate::paths::Paths;

#[derive(clap::Args)]
#[command(after_help = "While the list is empty, every folder is recorded. `kcap ignore` still applies within it.")]
pub struct Args {
    #[command(flatten)]
    change: FolderChange,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let list = FolderList {
            key: "allowed_paths",
            entries: |config| config.allowed_paths,
            heading: "Sessions are recorded only under:",
            if_empty: "Every folder is allowed.",
        };
        self.change.apply(paths, &list)
    }
}
