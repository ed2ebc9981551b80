//! Changes to an agent's files. All are worked out before any is written, so a file that does not parse stops them all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::DocumentMut;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Flaw, Program,
    json::{self, Json},
};

pub(super) const EMPTY_JSON: &str = "{}\n";

/// What removal needs to know in order to leave things as they were. It holds none of the user's settings.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Files that were blank, or not there, before kcap wrote to them. Each is so again once it holds nothing.
    started: BTreeMap<PathBuf, Option<String>>,
    /// For each JSON file, the values that were empty before kcap filled them.
    blanks: BTreeMap<PathBuf, BTreeMap<String, String>>,
    /// The skills that kcap wrote, each with a hash that tells whether the user has edited it since.
    skills: BTreeMap<PathBuf, u64>,
    /// The folders that kcap made. Each goes again once it is empty.
    folders: BTreeSet<PathBuf>,
}

pub struct Edits<'a> {
    ledger: &'a mut Ledger,
    planned: Vec<Change>,
    /// What was left alone, for the user to hear of.
    pub notes: Vec<String>,
    /// Why the hooks had to change.
    pub(crate) flaws: BTreeSet<Flaw>,
}

/// `None` stands for no file.
struct Change {
    path: PathBuf,
    old: Option<String>,
    new: Option<String>,
}

impl Ledger {
    /// Takes on the skills of another agent that reads them from the same folder.
    pub fn share_skills(&mut self, other: &Self, folder: &Path) {
        let shared = other.skills.iter().filter(|(file, _)| file.starts_with(folder));
        self.skills.extend(shared.map(|(file, hash)| (file.clone(), *hash)));
    }

    /// Takes on the folders that were made for another agent, so that whichever leaves last removes them.
    pub fn share_folders(&mut self, other: &Self) {
        self.folders.extend(other.folders.iter().cloned());
    }
}

impl<'a> Edits<'a> {
    pub fn new(ledger: &'a mut Ledger) -> Self {
        Self { ledger, planned: Vec::new(), notes: Vec::new(), flaws: BTreeSet::new() }
    }

    /// Plans and writes nothing. Returns the flaws that were found, if anything would change.
    pub(super) fn trial(plan: impl FnOnce(&mut Edits) -> Result<()>) -> Result<Option<BTreeSet<Flaw>>> {
        let mut ledger = Ledger::default();
        let mut edits = Edits::new(&mut ledger);
        plan(&mut edits)?;
        Ok(edits.planned.iter().any(|change| change.old != change.new).then_some(edits.flaws))
    }

    pub(crate) fn read_json(path: &Path) -> Result<Value> {
        json::parse(or_blank(&plain(&read(path)?.unwrap_or_default()), EMPTY_JSON)).with_context(|| refusal(path))
    }

    pub(crate) fn read_toml(path: &Path) -> Result<DocumentMut> {
        plain(&read(path)?.unwrap_or_default()).parse().with_context(|| refusal(path))
    }

    /// Names a setting in a JSON file, if it has this value.
    pub(crate) fn setting_if(file: &Path, path: &[&str], value: bool) -> Result<Option<String>> {
        let settings = Self::read_json(file)?;
        let has_value = *path.iter().fold(&settings, |setting, name| &setting[name]) == value;
        Ok(has_value.then(|| format!("`{}` in {}", path.join("."), file.display())))
    }

    pub(crate) fn json<T>(&mut self, path: &Path, change: impl FnOnce(&mut Json) -> Result<T>) -> Result<T> {
        self.json_from(path, EMPTY_JSON, change)
    }

    /// `blank` is what a file that is not there starts as.
    pub(crate) fn json_from<T>(
        &mut self,
        path: &Path,
        blank: &str,
        change: impl FnOnce(&mut Json) -> Result<T>,
    ) -> Result<T> {
        let mut blanks = self.ledger.blanks.remove(path).unwrap_or_default();
        let outcome = self.text(path, blank, |text| {
            let mut json = Json { text: or_blank(text, blank).to_owned(), blanks: &mut blanks };
            let outcome = change(&mut json)?;
            json.value()?;
            Ok((outcome, (json.text != or_blank(text, blank)).then_some(json.text)))
        });
        self.ledger.blanks.insert(path.to_owned(), blanks);
        outcome
    }

    pub(crate) fn toml<T>(&mut self, path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<T>) -> Result<T> {
        self.text(path, "", |text| {
            let mut document: DocumentMut = text.parse()?;
            let before = document.to_string();
            let outcome = change(&mut document)?;
            Ok((
                outcome,
                Some(document.to_string()).filter(|after| *after != before).map(|after| with_returns(text, &after)),
            ))
        })
    }

    /// Writes or deletes a file that is kcap's alone.
    pub(crate) fn own(&mut self, program: &Program, path: &Path, wanted: bool, text: String) -> Result<()> {
        let (old, new) = (read(path)?, wanted.then_some(text));
        if old != new {
            self.flaws.insert(old.as_deref().map_or(Flaw::Missing, |old| program.flaw_of(old)));
        }
        self.planned.push(Change { path: path.to_owned(), old, new });
        Ok(())
    }

    /// Makes `skills`, as names and texts, the only skills of ours in `folder`. One that the user edited stays.
    pub fn skills(&mut self, folder: &Path, skills: &[(&str, &str)]) -> Result<()> {
        let written = std::mem::take(&mut self.ledger.skills);
        let mut files: BTreeMap<_, _> = written.keys().map(|path| (path.clone(), None)).collect();
        files.extend(skills.iter().map(|&(name, text)| (folder.join(name).join("SKILL.md"), Some(text.to_owned()))));
        for (path, new) in files {
            let (old, hash) = (read(&path)?, |text: &String| xxh3_64(text.as_bytes()));
            if old.is_none() || old == new || old.as_ref().map(hash) == written.get(&path).copied() {
                self.ledger.skills.extend(new.as_ref().map(|text| (path.clone(), hash(text))));
                self.planned.push(Change { path, old, new });
            } else {
                self.notes.push(format!("{} is not as kcap wrote it, and was left as it is", path.display()));
            }
        }
        Ok(())
    }

    /// `change` sees the text with plain line ends and no byte order mark, and gives the new text if it differs.
    fn text<T>(
        &mut self,
        path: &Path,
        empty: &str,
        change: impl FnOnce(&str) -> Result<(T, Option<String>)>,
    ) -> Result<T> {
        let Change { new: current, .. } = match self.planned.iter().position(|change| change.path == path) {
            Some(earlier) => &mut self.planned[earlier],
            None => {
                let old = read(path)?;
                self.planned.push_mut(Change { path: path.to_owned(), new: old.clone(), old })
            }
        };
        let saved = current.clone().unwrap_or_default();
        let (outcome, new) = change(&plain(&saved)).with_context(|| refusal(path))?;
        if let Some(new) = new {
            let original = if new.trim() == empty.trim() { self.ledger.started.remove(path) } else { None };
            if plain(&saved).trim().is_empty() {
                self.ledger.started.insert(path.to_owned(), current.clone());
            }
            *current = original.unwrap_or_else(|| Some(saved_like(&saved, new)));
        }
        Ok(outcome)
    }

    /// Writes the files, and returns the notes.
    pub fn apply(self) -> Result<Vec<String>> {
        for Change { path, old, new } in self.planned.iter().filter(|change| change.old != change.new) {
            ensure!(read(path)? == *old, "{} changed while kcap was editing it; try again", path.display());
            self.ledger
                .folders
                .extend(path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
            let done = match new {
                Some(text) => replace(path, text),
                None => path.canonicalize().and_then(fs::remove_file).map_err(Into::into),
            };
            done.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let made = std::mem::take(&mut self.ledger.folders).into_iter().rev();
        self.ledger.folders = made.filter(|folder| fs::remove_dir(folder).is_err() && folder.exists()).collect();
        Ok(self.notes)
    }
}

fn refusal(path: &Path) -> String {
    format!("kcap cannot make sense of {}, and changed nothing; correct the file and try again", path.display())
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn or_blank<'a>(text: &'a str, blank: &'a str) -> &'a str {
    if text.trim().is_empty() { blank } else { text }
}

fn is_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count()
}

fn plain(saved: &str) -> String {
    let text = saved.trim_prefix('\u{feff}');
    if is_crlf(text) { text.replace("\r\n", "\n") } else { text.to_owned() }
}

/// toml_edit drops carriage returns. This gives them back to the lines of a file that has only some.
fn with_returns(old: &str, new: &str) -> String {
    let mut endings: HashMap<&str, VecDeque<&str>> = HashMap::new();
    for (bare, whole) in old.lines().zip(old.split_inclusive('\n')).filter(|(_, whole)| whole.ends_with('\n')) {
        endings.entry(bare).or_default().push_back(whole);
    }
    let lines = new.lines().zip(new.split_inclusive('\n'));
    lines.map(|(bare, whole)| endings.get_mut(bare).and_then(VecDeque::pop_front).unwrap_or(whole)).collect()
}

/// `text` with the line ends and byte order mark of `saved`.
fn saved_like(saved: &str, mut text: String) -> String {
    if !saved.is_empty() && !saved.ends_with('\n') && text.ends_with('\n') {
        text.pop();
    }
    let mark = if saved.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    format!("{mark}{}", if is_crlf(saved) { text.replace('\n', "\r\n") } else { text })
}

/// Replaces the file behind any symbolic link in one step, and keeps its permissions.
fn replace(path: &Path, text: &str) -> Result<()> {
    let target =
        path.canonicalize().or_else(|_| fs::read_link(path).map(|target| path.with_file_name("").join(target)));
    let target = target.unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().context("a file needs a folder")?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&target) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}
