//! Reads the `storage` folder of older OpenCode versions into the shapes that its database has.

use std::{
    fs::{self, Metadata},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::{SessionId, ingest::SourceKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, message_rows};
use crate::{
    Layout, Rows, Source,
    read::document,
    source::{file_stamp, stamp_of},
};

pub fn source(path: &Path, metadata: &Metadata) -> Result<Source> {
    let id: SessionId = read(path)?["id"].as_str().context("it names no session")?.parse()?;
    let key = format!("opencode/{id}");
    let mut source = Source::file(key, SourceKind::Transcript, Layout::Rows, id.as_str(), path, metadata);
    // A message's file is written again when its last part is done.
    let mut stamps = vec![source.stamp as i64];
    for message in files(&storage(path).join("message").join(id.as_str()))? {
        stamps.push(file_stamp(&message.metadata()?) as i64);
    }
    (source.stamp, source.extent) = (stamp_of(&stamps), stamps.len() as u64);
    Ok(source)
}

pub fn session(path: &Path) -> Result<Value> {
    let session = read(path)?;
    Ok(json!({
        "title": session["title"],
        "directory": session["directory"],
        "parent_id": session["parentID"],
        "time_created": session["time"]["created"],
        "time_updated": session["time"]["updated"],
        "version": session["version"],
    }))
}

pub fn messages(source: &Source) -> Result<Rows> {
    let storage = storage(&source.path);
    let messages = entries(&storage.join("message").join(&source.thread))?;
    Ok(Box::new(messages.into_iter().flat_map(move |message| {
        let parts = entries(&storage.join("part").join(&message.0));
        message_rows(parts.map(|parts| (message, parts)))
    })))
}

/// The folder above `session/<project>/<file>`.
fn storage(session_file: &Path) -> PathBuf {
    session_file.ancestors().nth(3).unwrap_or(session_file).to_owned()
}

fn read(session_file: &Path) -> Result<Value> {
    serde_json::from_str(&document(session_file)?).context("it is not an OpenCode session")
}

fn entries(folder: &Path) -> Result<Vec<Entry>> {
    /// An id becomes part of a path, so it is held to the rules of a session's.
    #[derive(Deserialize)]
    struct Named {
        id: SessionId,
    }
    let entry = |file: PathBuf| {
        let data = document(&file)?;
        let name = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok((serde_json::from_str::<Named>(&data).map_or_else(|_| name(), |named| named.id.to_string()), data))
    };
    files(folder)?.into_iter().map(entry).collect()
}

/// A folder's JSON files by name, which is the order they were made in.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listing => listing?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
    };
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    Ok(files)
}
