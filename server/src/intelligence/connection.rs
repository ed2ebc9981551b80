//! The provider in use: the private file that keeps it, and what its calls share.

use std::{
    collections::BTreeMap,
    fs,
    io::{ErrorKind, Write},
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use kcap_api::{
    Time,
    intelligence::{ModelSettings, Secret},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, time::Instant};

use super::Failure;
use crate::{ApiError, App, Result};

/// What the file holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored {
    pub settings: ModelSettings,
    pub key: Option<Secret>,
    pub environment: BTreeMap<String, Secret>,
    /// When a model was first chosen. Sessions from before then count as imported.
    pub since: Time,
}

/// A provider, and what its calls share.
pub(super) struct Connection {
    pub stored: Stored,
    pub slots: Semaphore,
    /// A rate limit that one call met holds the others back too.
    pub not_before: Mutex<Instant>,
    /// The latest failure that any call would have met, and when it was.
    pub outage: Mutex<Option<(Instant, Failure)>>,
    pub http: OnceLock<reqwest::Client>,
}

impl Connection {
    pub fn new(stored: Stored) -> Arc<Self> {
        let slots = Semaphore::new(stored.settings.parallel.max(1).into());
        Arc::new(Self {
            stored,
            slots,
            not_before: Mutex::new(Instant::now()),
            outage: Mutex::default(),
            http: OnceLock::new(),
        })
    }

    /// Providers repeat a key in their refusals, in forms that no redaction rule knows.
    pub fn without_secrets(&self, app: &App, text: &str) -> String {
        let is_secret = |name: &str| ["KEY", "TOKEN", "PROXY"].iter().any(|word| name.to_uppercase().contains(word));
        let inherited = self.stored.environment.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        let secrets = self.stored.key.iter().chain(inherited).filter(|secret| secret.0.len() >= 8);
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(&secret.0, "[key]"));
        app.redactor().text(&text).replace('\0', "\u{fffd}")
    }
}

fn file(app: &App) -> PathBuf {
    app.settings.config_file.with_file_name("intelligence.json")
}

pub(super) fn load(app: &App) -> Result<Option<Arc<Connection>>> {
    let file = file(app);
    let stored = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // The parser's own message may quote the key.
        read => read.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()),
    };
    let advice = "choose a provider again with `kcap local intelligence`";
    let stored = stored.ok_or_else(|| ApiError::internal(format!("{} cannot be read; {advice}", file.display())))?;
    Ok(Some(Connection::new(stored)))
}

pub(super) fn save(app: &App, stored: &Stored) -> Result<()> {
    let file = file(app);
    // A temporary file is created for its owner alone.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&app.settings.root))?;
    draft.write_all(&serde_json::to_vec_pretty(stored)?)?;
    draft.as_file().sync_all()?;
    draft.persist(file).map_err(ApiError::internal)?;
    Ok(())
}

pub(super) fn forget(app: &App) -> Result<()> {
    match fs::remove_file(file(app)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
