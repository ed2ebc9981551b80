//! Reading the documents that a session declares, and sending them again when they change.
//!
//! Each declared file's size and time are noted. Hooks compare the notes with the files, so an edit is seen whichever tool
//! or shell command made it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    SessionId,
    plans::{Declaration, Declared, MAX_DOCUMENT_BYTES},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    client::Refused,
    config::Config,
    paths::{Paths, write_private},
    recorder,
};

const LARGEST_FILE: u64 = 16 << 20;
/// The text of any other file is not sent, so that declaring one cannot copy a key or a database into kcap.
const PROSE: &[&str] = &["md", "markdown", "mdx", "mdc", "txt", "rst", "adoc", "org"];
const KEEP_NOTES: Duration = Duration::from_secs(60 * 86_400);

/// A file's length and the time it was written.
type Stamp = (u64, SystemTime);

pub struct Snapshot {
    pub hash: String,
    /// Its text, or why that is left out.
    pub content: Result<String, &'static str>,
    stamp: Stamp,
}

fn stamp(file: &Path) -> io::Result<Stamp> {
    let metadata = fs::symlink_metadata(file)?;
    Ok((metadata.len(), metadata.modified()?))
}

impl Snapshot {
    /// `file` has no links in it.
    pub fn of(file: &Path) -> Result<Self> {
        let (stamp, name) = (stamp(file)?, file.display());
        ensure!(file.is_file() && file.canonicalize()? == file, "{name} is not a file");
        ensure!(stamp.0 <= LARGEST_FILE, "{name} is over 16 MB, which is too large for a plan");
        let mut bytes = Vec::new();
        let read = File::open(file).and_then(|open| open.take(LARGEST_FILE).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read {name}"))?;
        let hash = hex::encode(Sha256::digest(&bytes));
        let content =
            if !file.extension().is_some_and(|ending| PROSE.iter().any(|one| ending.eq_ignore_ascii_case(one))) {
                Err("it is not a Markdown or text document")
            } else if bytes.len() > MAX_DOCUMENT_BYTES {
                Err("it is over 256 KB")
            } else {
                String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("it is not UTF-8 text")
            };
        Ok(Self { hash, content, stamp })
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    file: PathBuf,
    /// The folder whose exclusion ends the refreshing.
    place: PathBuf,
    stamp: Stamp,
    /// Without the content.
    declaration: Declaration,
}

fn folder(paths: &Paths) -> PathBuf {
    paths.root.join("declared")
}

fn load(paths: &Paths, session: &SessionId) -> Vec<Note> {
    let bytes = fs::read(folder(paths).join(session.key())).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

fn save(paths: &Paths, session: &SessionId, notes: &[Note]) -> Result<()> {
    write_private(&folder(paths).join(session.key()), serde_json::to_vec(notes)?)
}

/// Has the session's hooks keep a declared document fresh.
pub fn follow(
    paths: &Paths,
    file: PathBuf,
    place: PathBuf,
    seen: &Snapshot,
    sent: Declaration,
    declared: &Declared,
) -> Result<()> {
    for old in fs::read_dir(folder(paths)).into_iter().flatten().flatten() {
        if stamp(&old.path()).is_ok_and(|(_, written)| written.elapsed().is_ok_and(|age| age > KEEP_NOTES)) {
            let _ = fs::remove_file(old.path());
        }
    }
    let (session, plan_id) = (sent.session_id.clone(), Some(declared.plan_id.clone()));
    let declaration = Declaration { content: None, work_item_id: None, plan_id, is_refresh: true, ..sent };
    let mut notes = load(paths, &session);
    notes.retain(|note| note.file != file);
    notes.push(Note { file, place, stamp: seen.stamp, declaration });
    save(paths, &session, &notes)
}

pub(super) fn refresh(paths: &Paths, session: &SessionId) -> Result<()> {
    let mut notes = load(paths, session);
    for place in 0..notes.len() {
        let note = &mut notes[place];
        if !stamp(&note.file).is_ok_and(|now| now != note.stamp) {
            continue;
        }
        // Its place may have been excluded since it was declared.
        if !recorder::is_recorded(paths, &note.place)? {
            continue;
        }
        let Ok(Snapshot { hash, content, stamp }) = Snapshot::of(&note.file) else { continue };
        let declaration = Declaration { content_hash: hash, content: content.ok(), ..note.declaration.clone() };
        let client = super::client(paths, &Config::load(paths)?)?;
        match super::briefly(client.post::<Declared>(&["api", "plans", "documents"], &declaration)) {
            // Asking again would get the same answer.
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status.is_client_error()) => {}
            sent => drop(sent?),
        }
        note.stamp = stamp;
        save(paths, session, &notes)?;
    }
    Ok(())
}
