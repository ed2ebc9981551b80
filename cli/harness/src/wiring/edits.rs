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

use super::json::{self, Json};

const EMPTY_JSON: &str = "{}\n";

/// What removal needs to know in order to leave things as they were. It holds none of the user's settings.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Files that were blank, or not there, before kcap wrote to them. Each is so again once it holds nothing.
    started: BTreeMap<PathBuf, Option<String>>,
    /// For each JSON file, the values that were empty before kcap filled them.
    blanks: BTreeMap<PathBuf, BTreeMap<String, String>>,
    skills: BTreeSet<PathBuf>,
}

pub struct Edits<'a> {
    ledger: &'a mut Ledger,
    planned: Vec<Change>,
    /// What was left alone, for the user to hear of.
    pub notes: Vec<String>,
}

/// `None` stands for no file.
struct Change {
    path: PathBuf,
    old: Option<String>,
    new: Option<String>,
}

impl<'a> Edits<'a> {
    pub fn new(ledger: &'a mut Ledger) -> Self {
        Self { ledger, planned: Vec::new(), notes: Vec::new() }
    }

    pub(crate) fn read_json(path: &Path) -> Result<Value> {
        json::parse(or_empty_json(&plain(&read(path)?.unwrap_or_default()))).with_context(|| refusal(path))
    }

    pub(crate) fn read_toml(path: &Path) -> Result<DocumentMut> {
        plain(&read(path)?.unwrap_or_default()).parse().with_context(|| refusal(path))
    }

    pub(crate) fn json<T>(&mut self, path: &Path, change: impl FnOnce(&mut Json) -> Result<T>) -> Result<T> {
        let mut blanks = self.ledger.blanks.remove(path).unwrap_or_default();
        let outcome = self.text(path, EMPTY_JSON, |text| {
            let mut json = Json { text: or_empty_json(text).to_owned(), blanks: &mut blanks };
            let outcome = change(&mut json)?;
            json.value()?;
            Ok((outcome, (json.text != or_empty_json(text)).then_some(json.text)))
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

    /// Makes `skills`, as names and texts, the only skills of ours in `folder`.
    pub fn skills(&mut self, folder: &Path, skills: &[(&str, &str)]) -> Result<()> {
        let mut unwanted = std::mem::take(&mut self.ledger.skills);
        for &(name, text) in skills {
            let path = folder.join(name).join("SKILL.md");
            let old = read(&path)?;
            if unwanted.remove(&path) || old.as_ref().is_none_or(|old| old == text) {
                self.ledger.skills.insert(path.clone());
                self.planned.push(Change { path, old, new: Some(text.to_owned()) });
            } else {
                self.notes.push(format!("{} is not kcap's, and was left as it is", path.display()));
            }
        }
        for path in unwanted {
            self.planned.push(Change { old: read(&path)?, path, new: None });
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
        let old = read(path)?;
        let saved = old.as_deref().unwrap_or_default();
        let (outcome, new) = change(&plain(saved)).with_context(|| refusal(path))?;
        if let Some(new) = new {
            let original = if new.trim() == empty.trim() { self.ledger.started.remove(path) } else { None };
            let new = original.unwrap_or_else(|| Some(saved_like(saved, new)));
            if plain(saved).trim().is_empty() {
                self.ledger.started.insert(path.to_owned(), old.clone());
            }
            self.planned.push(Change { path: path.to_owned(), old, new });
        }
        Ok(outcome)
    }

    /// Writes the files, and returns the notes.
    pub fn apply(self) -> Result<Vec<String>> {
        for Change { path, old, new } in self.planned.iter().filter(|change| change.old != change.new) {
            ensure!(read(path)? == *old, "{} changed while kcap was editing it; try again", path.display());
            let done = match new {
                Some(text) => replace(path, text),
                None => delete(path),
            };
            done.with_context(|| format!("cannot write {}", path.display()))?;
        }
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

fn or_empty_json(text: &str) -> &str {
    if text.trim().is_empty() { EMPTY_JSON } else { text }
}

fn is_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count()
}

fn plain(saved: &str) -> String {
    let text = saved.strip_prefix('\u{feff}').unwrap_or(saved);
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

fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path.canonicalize()?)?;
    if path.ends_with("SKILL.md") {
        // The skill's folder and the one that holds it, unless they hold something else.
        let _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
    }
    Ok(())
}
