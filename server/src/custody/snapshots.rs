//! The backups that kcap takes by itself, before an upgrade and before a restore.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use kcap_api::Time;

use crate::{App, Result};

const KEPT_FOR: Duration = Duration::from_secs(14 * 86_400);

pub fn folder(root: &Path) -> PathBuf {
    root.join("data/snapshots")
}

/// Deletes those that are old, or may hold a session or a secret that has been removed since.
pub(crate) async fn drop_stale(app: &App) -> Result<()> {
    let Ok(snapshots) = fs::read_dir(folder(&app.settings.root)) else { return Ok(()) };
    let sql = "select greatest((select max(deleted_at) from tombstones), (select max(swept_at) from redactions))";
    let last_removal: Option<Time> = sqlx::query_scalar(sql).fetch_one(&app.db).await?;
    let last_removal = last_removal.map_or(SystemTime::UNIX_EPOCH, |time| time.0.into());
    for snapshot in snapshots {
        let snapshot = snapshot?;
        if snapshot.metadata()?.modified()? <= last_removal.max(SystemTime::now() - KEPT_FOR) {
            fs::remove_file(snapshot.path())?;
        }
    }
    Ok(())
}
