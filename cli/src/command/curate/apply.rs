//! `kcap curate apply`: promoted lessons, in a marked block of a repository's instruction files.

use std::{
    env, fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use console::style;
use kcap_api::knowledge::{Lesson, LessonQuery, LessonStatus, Target};
use serde_json::json;

use crate::{
    client::Client,
    output,
    recorder::git::{self, Checkout},
    show,
};

const START: &str = "<!-- kcap:curated:start -->";
const END: &str = "<!-- kcap:curated:end -->";
const CLAUDE_FILE: &str = "CLAUDE.md";
const FILES: [&str; 2] = [CLAUDE_FILE, "AGENTS.md"];

#[derive(clap::Args)]
#[command(
    after_help = "It updates whichever of the two files exist, or else creates both. Nothing outside the block changes."
)]
pub struct Args {
    /// Print what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write without asking
    #[arg(long, short)]
    yes: bool,
}

struct Change {
    name: &'static str,
    file: PathBuf,
    old: String,
    new: String,
}

pub fn checkout() -> Result<Checkout> {
    git::checkout(&env::current_dir()?).context("cannot run git")?.context("this folder is in no git repository")
}

/// Where a path under a checkout really is. A cloned repository's links may point anywhere, so none may lead out of it.
pub fn inside(root: &Path, relative: &str) -> Result<PathBuf> {
    let path = root.join(relative);
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(root);
    let real = existing.canonicalize().with_context(|| format!("{} is a broken link", existing.display()))?;
    let root = root.canonicalize()?;
    ensure!(
        real.starts_with(&root) && !real.starts_with(root.join(".git")),
        "{relative} is a link out of the checkout, so it was left alone"
    );
    Ok(real.components().chain(path.strip_prefix(existing)?.components()).collect())
}

/// `old` with its block holding `lessons`, or without a block if there are none.
fn with_block(old: &str, lessons: &[&Lesson]) -> Result<String> {
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    // Claude Code would read the file that `@path` names into every session.
    let inert = |item: String| item.replace("<!--", "&lt;!--").replace(" @", " \\@");
    let items = lessons.iter().map(|lesson| inert(format!("- {}\n", lesson.text)));
    let block = format!("{START}\n## Lessons from earlier sessions\n\n{}{END}\n", items.collect::<String>())
        .replace('\n', newline);
    let block = if lessons.is_empty() { "" } else { &block };
    let (mark, text) = old.split_at(if old.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let places = |marker: &str| {
        (0..lines.len()).filter(|&place| lines[place].trim().eq_ignore_ascii_case(marker)).collect::<Vec<_>>()
    };
    Ok(match (&places(START)[..], &places(END)[..]) {
        ([], []) if block.is_empty() || text.is_empty() => format!("{old}{block}"),
        ([], []) => format!("{old}{}{newline}{block}", if old.ends_with('\n') { "" } else { newline }),
        (&[start], &[end]) if start < end => {
            format!("{mark}{}{block}{}", lines[..start].concat(), lines[end + 1..].concat())
        }
        _ => bail!("it must have one line {START} and one later line {END}, or neither"),
    })
}

fn changes(root: &Path, lessons: &[Lesson]) -> Result<Vec<Change>> {
    let present: Vec<_> = FILES.into_iter().filter(|name| root.join(name).symlink_metadata().is_ok()).collect();
    let (mut changes, mut seen) = (Vec::new(), Vec::new());
    for name in if present.is_empty() { FILES.into() } else { present } {
        let file = inside(root, name)?;
        // One of the two is often a link to the other.
        if seen.contains(&file) {
            continue;
        }
        seen.push(file.clone());
        let old = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {name}"))?,
        };
        let is_for_reader = |lesson: &&Lesson| {
            let vendors = &lesson.applies_to_vendors;
            vendors.is_empty() || vendors.iter().any(|vendor| (vendor.as_str() == "claude") == (name == CLAUDE_FILE))
        };
        let lessons: Vec<_> = lessons.iter().filter(is_for_reader).collect();
        let new = with_block(&old, &lessons).with_context(|| format!("{name} was left alone"))?;
        if new != old {
            changes.push(Change { name, file, old, new });
        }
    }
    Ok(changes)
}

impl Change {
    fn shown(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.old, &self.new);
        let lines = diff.iter_all_changes().filter_map(|line| {
            let text = output::safe(line.value().trim_end());
            match line.tag() {
                similar::ChangeTag::Insert => Some(format!("{}\n", style(format!("+ {text}")).green())),
                similar::ChangeTag::Delete => Some(format!("{}\n", style(format!("- {text}")).red())),
                similar::ChangeTag::Equal => None,
            }
        });
        format!("{}\n{}", style(self.name).bold(), lines.collect::<String>())
    }

    /// Replaces the file in one step, and keeps its permissions.
    fn write(&self) -> Result<()> {
        let Ok(before) = self.file.metadata() else { return Ok(fs::write(&self.file, &self.new)?) };
        ensure!(fs::read_to_string(&self.file)? == self.old, "it changed in the meantime; run this again");
        let mut draft = tempfile::NamedTempFile::new_in(self.file.parent().context("it is in no folder")?)?;
        draft.write_all(self.new.as_bytes())?;
        draft.as_file().set_permissions(before.permissions())?;
        draft.persist(&self.file)?;
        Ok(())
    }
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let Checkout { root, repo, .. } = checkout()?;
        let query =
            LessonQuery { repo: Some(repo.hash), status: Some(LessonStatus::Promoted), ..LessonQuery::default() };
        let mut lessons = super::all(client, query).await?;
        lessons.retain(|lesson| lesson.target_kinds.contains(&Target::ClaudeMd));
        // In an order that new evidence does not change, since the files are committed.
        lessons.sort_by(|a, b| (a.category, &a.text).cmp(&(b.category, &b.text)));
        let changes = changes(Path::new(&root), &lessons)?;
        let say = |text: &str| if json { Ok(()) } else { show::print(text) };
        say(&changes.iter().map(Change::shown).collect::<String>())?;
        let is_agreed = match changes.is_empty() || self.dry_run {
            true => false,
            false if self.yes => true,
            false => {
                ensure!(
                    !json && show::ask::is_possible(),
                    "nothing was written; pass --yes to write without being asked"
                );
                show::ask::confirm("Write this?", true)?
            }
        };
        for change in changes.iter().filter(|_| is_agreed) {
            change.write().with_context(|| format!("cannot write {}", change.name))?;
        }
        let names: Vec<_> = changes.iter().map(|change| change.name).collect();
        if json {
            return output::json(&json!({ "lessons": lessons.len(), "changed": names, "written": is_agreed }));
        }
        say(&match () {
            () if is_agreed => format!("Wrote {}.\n", names.join(" and ")),
            () if !names.is_empty() => "Nothing was written.\n".into(),
            () if lessons.is_empty() => {
                "No lesson is promoted to these files; see `kcap curate promote --help`.\n".into()
            }
            () => "Already up to date.\n".into(),
        })
    }
}
