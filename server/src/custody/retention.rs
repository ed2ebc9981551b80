//! Deleting sessions by age, if the user has asked for it.

use std::{fs, time::Duration};

use kcap_api::text::counted;
use serde::Deserialize;

use super::{scrub, snapshots};
use crate::{App, Result, changes::Write, sessions};

const LOOK_EVERY: Duration = Duration::from_secs(3600);

/// Our part of `config.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    /// 0 keeps everything.
    retention_days: u16,
}

pub(super) async fn work(app: App) -> Result<()> {
    loop {
        expire(&app).await?;
        snapshots::drop_stale(&app).await?;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn expire(app: &App) -> Result<()> {
    // Settings that cannot be read delete nothing. Every command says what is wrong with them.
    let settings = fs::read_to_string(&app.settings.config_file).unwrap_or_default();
    let days = toml::from_str::<Settings>(&settings).unwrap_or_default().retention_days;
    if days == 0 {
        return Ok(());
    }
    // By whole days, because each deletion has the database's files rewritten.
    let sql = "select s.key from sessions s left join annotations a on a.session = s.id
               where greatest(s.last_activity_at, s.activity_at) < date_trunc('day', now()) - make_interval(days => $1)
                 and not coalesce(a.starred, false) limit 100";
    let mut expired = 0;
    loop {
        // Chosen in the transaction, so that a session which has just been resumed or starred is spared.
        let mut write = Write::begin(app).await?;
        let keys: Vec<String> = sqlx::query_scalar(sql).bind(i32::from(days)).fetch_all(write.db()).await?;
        if keys.is_empty() {
            break;
        }
        expired += keys.len();
        erase(write, keys).await?;
    }
    if expired > 0 {
        tracing::info!("deleted {} older than {days} days", counted(expired, "session"));
        scrub::if_quick(app).await?;
    }
    Ok(())
}

/// Erases the sessions that a restore brought back after they had been deleted.
pub(super) async fn erase_buried(app: &App) -> Result<()> {
    let sql = "select key from sessions join tombstones on session_key = key";
    let keys: Vec<String> = sqlx::query_scalar(sql).fetch_all(&app.db).await?;
    if keys.is_empty() { Ok(()) } else { erase(Write::begin(app).await?, keys).await }
}

async fn erase(mut write: Write, keys: Vec<String>) -> Result<()> {
    for key in keys {
        let session = sessions::find_in(write.db(), &key).await?;
        sessions::erase(&mut write, &session).await?;
    }
    write.commit().await
}
