//! The repository or folder that a command is about, as a value of the `repo` filter.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use kcap_api::Repo;

use crate::{recorder::git, show};

/// The filter that lets every session through.
pub const EVERYWHERE: &str = "all";

/// What a `--repo` flag chose.
pub struct Scope {
    pub filter: String,
    /// Fit for a terminal.
    pub label: String,
}

impl Scope {
    /// Without the flag, the current repository, or everything when outside one.
    pub fn of(flag: Option<&str>) -> Self {
        let named = |name: &str| Self { filter: name.to_owned(), label: show::cell(name) };
        let checkout = |repo: Repo| Self { label: show::cell(&repo.to_string()), filter: repo.hash };
        match flag {
            None => repo_at(Path::new(".")).map_or_else(|| named(EVERYWHERE), checkout),
            Some(path) if matches!(path.split('/').next(), Some("" | "." | "..")) => {
                Self { filter: repo_or_folder(Path::new(path)), label: show::cell(&absolute(Path::new(path))) }
            }
            Some(name) => named(name),
        }
    }

    pub fn is_everything(&self) -> bool {
        self.filter.eq_ignore_ascii_case(EVERYWHERE)
    }

    /// ` in acme/widgets`, to go on a sentence, or nothing.
    pub fn suffix(&self) -> String {
        if self.is_everything() { String::new() } else { format!(" in {}", self.label) }
    }
}

/// The current repository, or everything when outside one.
pub fn repo() -> String {
    Scope::of(None).filter
}

/// The repository that `folder` is in, or else the folder itself.
pub fn repo_or_folder(folder: &Path) -> String {
    repo_at(folder).map_or_else(|| absolute(folder), |repo| repo.hash)
}

/// The repository that the recorder would file a session in `folder` under.
pub fn repo_at(folder: &Path) -> Option<Repo> {
    let folder = folder.canonicalize().ok()?;
    let top = folder.ancestors().find(|above| above.join(".git").exists())?;
    plain_origin(top).or_else(|| Some(git::checkout(&folder).ok()??.repo))
}

fn absolute(folder: &Path) -> String {
    let whole = folder.canonicalize().or_else(|_| std::path::absolute(folder));
    whole.as_deref().unwrap_or(folder).to_string_lossy().into_owned()
}

/// The `origin` remote as `git clone` writes it, because starting git takes longer than a search. Git is left to answer
/// wherever a setting could rewrite the address.
fn plain_origin(top: &Path) -> Option<Repo> {
    let config = fs::read_to_string(top.join(".git/config")).ok()?;
    let home = env::home_dir()?;
    let xdg = env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let shared = [home.join(".gitconfig"), xdg.join("git/config"), "/etc/gitconfig".into()];
    let rewrites = |text: &str| ["insteadof", "[include"].iter().any(|word| text.to_ascii_lowercase().contains(word));
    if rewrites(&config)
        || shared.iter().filter_map(|file| fs::read_to_string(file).ok()).any(|text| rewrites(&text))
        || env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_CONFIG"))
    {
        return None;
    }
    let section = config.lines().map(str::trim).skip_while(|line| *line != "[remote \"origin\"]").skip(1);
    let url = section.take_while(|line| !line.starts_with('[')).find_map(|line| line.strip_prefix("url = "))?;
    Repo::from_remote(url).filter(|_| !url.contains(['"', '\\', '#', ';', ' ']))
}
