//! `kcap skills`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    knowledge::{Skill, SkillSet},
    status::Scope,
};
use serde::Serialize;

use super::curate::{checkout, inside};
use crate::{client::Client, output, paths::Paths, show};

/// Each folder that agents look in, whose skills it gets, and whether it is written even where that agent is not in use.
const TREES: [(&str, &str, bool); 4] =
    [(".claude", "claude", true), (".agents", "codex", true), (".gemini", "gemini", false), (".kiro", "kiro", false)];
/// Only a file with this line is ever replaced or removed.
const MARK: &str = "<!-- Written by `kcap skills sync`, which replaces any change made here. -->";
const EXCLUSION: &str = "/.*/skills/kcap-*-lessons/";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Write this repository's promoted lessons into its skills folders, and remove those that were withdrawn
    Sync {
        /// Print what would change, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Print nothing, as a hook should
        #[arg(long, visible_alias = "auto", conflicts_with = "json")]
        quiet: bool,
        /// Print the changes as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct Change {
    /// `write` or `remove`.
    action: &'static str,
    path: String,
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    content: Option<String>,
}

fn document(name: &str, skill: &Skill) -> String {
    // A JSON string is a YAML string too.
    format!("---\nname: {name}\ndescription: {}\n---\n{MARK}\n\n{}", serde_json::json!(skill.description), skill.body)
}

fn changes(root: &Path, tree: &str, skills: &[Skill]) -> Result<Vec<Change>> {
    let folder = root.join(tree).join("skills");
    let present =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let name_of = |skill: &Skill| format!("kcap-{}", skill.slug);
    let names: std::collections::BTreeSet<_> =
        present.filter(|name| name.starts_with("kcap-")).chain(skills.iter().map(name_of)).collect();
    let mut changes = Vec::new();
    for name in names {
        let path = format!("{tree}/skills/{name}/SKILL.md");
        let content = skills.iter().find(|skill| name_of(skill) == name).map(|skill| document(&name, skill));
        let old = fs::read(root.join(&path)).ok().map(String::from_utf8_lossy_owned);
        let is_ours = old.as_ref().is_some_and(|old| old.contains(MARK));
        if old == content || (content.is_none() && !is_ours) {
            continue;
        }
        ensure!(
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
            "{name:?} is not a skill's name"
        );
        ensure!(is_ours || old.is_none(), "{path} was not written by kcap, so nothing was changed; move it away");
        let action = if content.is_some() { "write" } else { "remove" };
        changes.push(Change { action, file: inside(root, &path)?, path, content });
    }
    Ok(changes)
}

impl Change {
    fn apply(&self) -> std::io::Result<()> {
        let folder = self.file.parent().unwrap_or(&self.file);
        let Some(content) = &self.content else {
            // Two agents' folders may be one, through a link; and a folder that holds anything else stays.
            let removal = if self.file.exists() { fs::remove_file(&self.file) } else { Ok(()) };
            let _ = fs::remove_dir(folder);
            return removal;
        };
        fs::create_dir_all(folder)?;
        fs::write(&self.file, content)
    }
}

/// Keeps the skills out of commits, in the one exclusion file that all of a repository's worktrees share.
fn exclude(root: &Path) -> Result<()> {
    let named = Command::new("git").args(["rev-parse", "--git-path", "info/exclude"]).current_dir(root).output()?;
    ensure!(named.status.success(), "git cannot say where its exclusion file is");
    let file = root.join(String::from_utf8(named.stdout)?.trim_end());
    if !String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).lines().any(|line| line == EXCLUSION) {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        write!(fs::OpenOptions::new().create(true).append(true).open(&file)?, "\n# kcap skills sync\n{EXCLUSION}\n")?;
    }
    Ok(())
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Subcommand::Sync { dry_run, quiet, json } = self.command;
        let (checkout, client) = (checkout()?, Client::new(paths, Scope::Agent)?);
        let root = Path::new(&checkout.root);
        let planned = super::block_on(async {
            let mut planned = Vec::new();
            for (tree, vendor, is_usual) in TREES {
                if is_usual || root.join(tree).exists() || paths.home.join(tree).exists() {
                    let route = ["api", "repositories", &checkout.repo.hash, "skills"];
                    let set: SkillSet = client.get(&route, &[("vendor", vendor)]).await?;
                    planned.extend(changes(root, tree, &set.skills)?);
                }
            }
            Ok(planned)
        })?;
        if !dry_run && !planned.is_empty() {
            exclude(root).context("cannot keep the skills out of git")?;
            planned.iter().try_for_each(|change| {
                change.apply().with_context(|| format!("cannot {} {}", change.action, change.path))
            })?;
        }
        let told = |change: &Change| match (dry_run, change.content.is_some()) {
            (true, _) => format!("Would {} {}\n", change.action, change.path),
            (false, true) => format!("Wrote {}\n", change.path),
            (false, false) => format!("Removed {}\n", change.path),
        };
        match () {
            () if json => output::json(&serde_json::json!({ "changes": planned, "written": !dry_run }))?,
            () if quiet => {}
            () if planned.is_empty() => show::print("The skills are up to date.\n")?,
            () => show::print(&planned.iter().map(told).collect::<String>())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
