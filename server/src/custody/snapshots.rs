//! The backups that kcap takes by itself, before an upgrade and before a restore.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use kcap_api::Time;

use crate::{App, Result};

const KEPT_FOR: Duration = Duration::from_secs(14 * 86_400);

pub fn folder(root: &Path) -> PathBuf {
    root.join("data/snapshots")
}

/// Deletes those that are old, or may hold a session or a secret that has been removed since.
pub(crate) async fn drop_stale(app: &App) -> Result<()> {
    let _alone = app.custody.dropping_snapshots.lock().await;
    let Ok(snapshots) = fs::read_dir(folder(&app.settings.root)) else { return Ok(()) };
    let sql = "select greatest((select max(deleted_at) from tombstones), (select max(swept_at) from redactions))";
    let last_removal: Option<Time> = sqlx::query_scalar(sql).fetch_one(&app.db).await?;
    let stale_until = last_removal.unwrap_or_default().0.max(Time::now().0 - KEPT_FOR);
    for snapshot in snapshots {
        let snapshot = snapshot?;
        if Timestamp::try_from(snapshot.metadata()?.modified()?).is_ok_and(|made| made <= stale_until) {
            fs::remove_file(snapshot.path())?;
        }
    }
    Ok(())
}
