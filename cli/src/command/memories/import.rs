//! `kcap memories import`.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kcap_api::{
    memories::{Audience, MemoryChange, MemoryHead, NewMemory, SavedMemory},
    text::counted,
};
use reqwest::Method;
use serde::Serialize;

use super::note::Note;
use crate::{client::Client, current, output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "A note's `name` becomes the slug, its `description` the summary and its body the content. \
    MEMORY.md is skipped. Running it again is safe.")]
pub struct Args {
    /// A folder of notes [default: Claude Code's memory of this project]
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
    /// Save them for every repository, not only this one
    #[arg(long)]
    global: bool,
    /// Overwrite memories whose slugs exist
    #[arg(long)]
    update: bool,
    /// Show what would be done, and save nothing
    #[arg(long)]
    dry_run: bool,
    /// Save without asking
    #[arg(long, short)]
    yes: bool,
    #[arg(long, hide = true, value_parser = show::flags::named::<Audience>())]
    audience: Option<Audience>,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Action {
    Save,
    Update,
    Exists,
    Failed,
}

#[derive(Serialize)]
struct Step {
    file: String,
    slug: Option<String>,
    action: Action,
    /// Why it failed, or what it resembles.
    remark: Option<String>,
    #[serde(skip)]
    note: Option<Note>,
    #[serde(skip)]
    existing_id: Option<String>,
}

impl Args {
    pub async fn run(self, paths: &Paths, client: &Client, as_json: bool) -> Result<ExitCode> {
        let here = env::current_dir()?;
        let repo = || current::repo_at(&here).context("this folder is in no git repository; pass --global");
        let repo_hash = (!self.global).then(repo).transpose()?.map(|repo| repo.hash);
        let folder = self.from.clone().map_or_else(|| claude_folder(paths, &here), Ok)?;
        let mut known: Vec<MemoryHead> = client
            .get(&["api", "memories", "index"], &[("repo", repo_hash.as_deref()), ("limit", Some("10000"))])
            .await?;
        known.retain(|memory| memory.repo_hash == repo_hash);
        let mut steps = self.plan(&folder, &known)?;

        let due = steps.iter().filter(|step| matches!(step.action, Action::Save | Action::Update)).count();
        if !self.dry_run && !self.yes && due > 0 {
            eprint!("{}", lines(&steps));
            show::ask::consent(&format!("Save {}?", counted(due, "note")), "--yes")?;
        }
        for step in steps.iter_mut().filter(|_| !self.dry_run) {
            match self.carry_out(step, client, &repo_hash).await {
                Ok(remark) => step.remark = step.remark.take().or(remark),
                Err(error) => (step.action, step.remark) = (Action::Failed, Some(format!("{error:#}"))),
            }
        }
        let count = |action| steps.iter().filter(|step| step.action == action).count();
        if as_json {
            output::json(&serde_json::json!({"dry_run": self.dry_run, "notes": steps}))?;
        } else {
            let [saved, updated, existing, failed] =
                [Action::Save, Action::Update, Action::Exists, Action::Failed].map(count);
            let lead = if self.dry_run { "Dry run, nothing changed: " } else { "" };
            let hint = if existing > 0 { " (--update overwrites)" } else { "" };
            let total =
                format!("{lead}{saved} saved, {updated} updated, {existing} already there{hint}, {failed} failed.");
            show::print(&format!("{}{total}\n", lines(&steps)))?;
        }
        Ok(if count(Action::Failed) > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn plan(&self, folder: &Path, known: &[MemoryHead]) -> Result<Vec<Step>> {
        let listing = fs::read_dir(folder).with_context(|| format!("cannot read the folder {}", folder.display()))?;
        let mut files: Vec<PathBuf> = listing.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        let name = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_note = |name: String| name.ends_with(".md") && name != "memory.md" && !name.starts_with('.');
        files.retain(|file| file.is_file() && is_note(name(file).to_lowercase()));
        files.sort();
        let mut slugs = HashSet::new();
        let step = |file: &PathBuf| {
            let note = Note::read(file).and_then(|note| {
                ensure!(slugs.insert(note.slug.clone()), "another note is named {} too; rename one", note.slug);
                Ok(note)
            });
            let (remark, note) = (note.as_ref().err().map(|error| format!("{error:#}")), note.ok());
            let slug = note.as_ref().map(|note| note.slug.clone());
            let existing = known.iter().find(|memory| Some(&memory.slug) == slug.as_ref());
            let action = match (&note, existing) {
                (None, _) => Action::Failed,
                (_, None) => Action::Save,
                _ if self.update => Action::Update,
                _ => Action::Exists,
            };
            Step {
                file: name(file),
                slug,
                action,
                remark,
                note,
                existing_id: existing.map(|one| one.memory_id.clone()),
            }
        };
        Ok(files.iter().map(step).collect())
    }

    /// Returns a remark on the memories that a new one resembles.
    async fn carry_out(&self, step: &mut Step, client: &Client, repo_hash: &Option<String>) -> Result<Option<String>> {
        let Some(Note { slug, description, kind, content }) =
            step.note.take().filter(|_| step.action != Action::Exists)
        else {
            return Ok(None);
        };
        if let Some(id) = &step.existing_id {
            let change =
                MemoryChange { description: Some(description), content: Some(content), kind: Some(kind), header: None };
            client.send(client.request(Method::PUT, &["api", "memories", id]).json(&change)).await?;
            return Ok(None);
        }
        let (audience, repo_hash) = (self.audience, repo_hash.clone());
        let (form, machine_tag, project, source_session_id) = Default::default();
        let new = NewMemory {
            slug,
            description,
            content,
            kind,
            audience,
            form,
            repo_hash,
            machine_tag,
            project,
            source_session_id,
        };
        let saved: SavedMemory = client.post(&["api", "memories"], &new).await?;
        let alike: Vec<_> = saved.near_duplicates.iter().map(|memory| memory.slug.as_str()).collect();
        Ok((!alike.is_empty()).then(|| format!("much like {}", alike.join(", "))))
    }
}

fn lines(steps: &[Step]) -> String {
    let line = |step: &Step| {
        let remark = step.remark.as_ref().map(|remark| format!(": {remark}")).unwrap_or_default();
        format!("{:7}{}\n", step.action, show::cell(&format!("{}{remark}", step.slug.as_ref().unwrap_or(&step.file))))
    };
    steps.iter().map(line).collect()
}

/// Claude Code names a project's folder after its path, or after that of the checkout that it is in.
fn claude_folder(paths: &Paths, here: &Path) -> Result<PathBuf> {
    let claude = env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| paths.home.join(".claude"), PathBuf::from);
    let top = here.ancestors().find(|above| above.join(".git").exists());
    for project in [here].into_iter().chain(top) {
        let name = project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let folder = claude.join("projects").join(name).join("memory");
        if folder.is_dir() {
            return Ok(folder);
        }
    }
    bail!("Claude Code has no memory notes for {}; name a folder with --from", here.display())
}
