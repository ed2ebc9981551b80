//! How much disk the archive and its indexes take.

use kcap_api::overview::DiskUse;

use crate::{App, Result};

pub async fn disk_use(app: &App) -> Result<DiskUse> {
    let sql = "select (select coalesce(sum(raw_bytes), 0) from blocks) as recorded, archive, vectors,
                      pg_database_size(current_database()) - archive - vectors as tables
               from pg_total_relation_size('blocks') archive, pg_total_relation_size('vectors') vectors";
    let stored: DiskUse = sqlx::query_as(sql).fetch_one(&app.db).await?;
    // A merge may remove a file between listing it and asking its size.
    let files = std::fs::read_dir(&app.settings.index_dir).into_iter().flatten().flatten();
    let keyword_index = files.filter_map(|file| file.metadata().ok()).map(|file| file.len() as i64).sum();
    Ok(DiskUse { keyword_index, ..stored })
}
