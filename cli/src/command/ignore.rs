//! `kcap ignore`, and the editing of a list of folders that it shares with `kcap allow`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, value};

use crate::{
    config::Config,
    output,
    paths::Paths,
    recorder::rules::{expand, resolve, typed},
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Sessions that start in an ignored folder, or under it, are neither recorded nor imported. \
                        What is already stored stays until `kcap disable` deletes it.")]
pub struct Args {
    #[command(flatten)]
    change: FolderChange,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let list = FolderList {
            key: "excluded_paths",
            entries: |config| config.excluded_paths,
            heading: "Nothing is recorded under:",
            if_empty: "No folder is ignored.",
        };
        let is_adding = !self.change.remove && !self.change.folders.is_empty();
        let code = self.change.apply(paths, &list)?;
        if is_adding {
            show::note(
                "What is stored stays: `kcap sessions --all --repo FOLDER` lists it, and `kcap disable` deletes it.",
            );
        }
        Ok(code)
    }
}

#[derive(clap::Args)]
pub struct FolderChange {
    /// The folders to add. With none, the list is shown
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// Take the folders off the list instead
    #[arg(long, requires = "folders")]
    remove: bool,
    /// Show the list
    #[arg(long, conflicts_with_all = ["folders", "remove"])]
    list: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub struct FolderList {
    pub key: &'static str,
    pub entries: fn(Config) -> Vec<String>,
    pub heading: &'static str,
    pub if_empty: &'static str,
}

impl FolderChange {
    pub fn apply(self, paths: &Paths, list: &FolderList) -> Result<ExitCode> {
        let config = if self.list || self.folders.is_empty() {
            Config::load(paths)?
        } else {
            Config::edit(paths, |settings| {
                let entries = settings.entry(list.key).or_insert(value(Array::new())).as_array_mut();
                self.edit(paths, entries.with_context(|| format!("{} is not a list", list.key))?)
            })?
        };
        let entries = (list.entries)(config);
        if self.json {
            output::json(&serde_json::json!({list.key: entries}))?;
        } else {
            let heading = if entries.is_empty() { list.if_empty } else { list.heading };
            let lines: String = entries.iter().map(|entry| format!("\n  {entry}")).collect();
            writeln!(io::stdout(), "{heading}{}", output::safe(&lines))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn edit(&self, paths: &Paths, entries: &mut Array) -> Result<()> {
        for folder in &self.folders {
            let folder = typed(folder, &paths.home)?;
            let is_same = |entry: &toml_edit::Value| {
                entry.as_str().is_some_and(|entry| resolve(&expand(entry, &paths.home)) == resolve(&folder))
            };
            let is_listed = entries.iter().any(is_same);
            if self.remove {
                ensure!(is_listed, "{} is not on the list; --list shows what is", folder.display());
                entries.retain(|entry| !is_same(entry));
            } else if !is_listed {
                entries.push(folder.to_str().with_context(|| format!("{} is not UTF-8", folder.display()))?);
                if !folder.is_dir() {
                    show::note(format_args!("There is no folder {} yet.", folder.display()));
                }
            }
        }
        Ok(())
    }
}
