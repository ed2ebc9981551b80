//! A backup: every table's rows from one snapshot, in one file that any Postgres version and any later kcap can load.
//!
//! Tables are found in the catalogue, so a new feature's are covered without a word here.

mod file;
mod restore;

use std::io::{Read, Write};

use anyhow::Result;
use futures_util::TryStreamExt;
use kcap_api::Time;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use self::file::{Reader, Writer};
pub use self::restore::{Migrate, restore};

/// Who may call a server is that installation's own business, and the key would let a backup's finder sign tokens.
const PRIVATE_TABLES: [&str; 2] = ["signing_key", "tokens"];

/// What a backup holds. It comes first in the file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub version: String,
    pub taken_at: Time,
    pub sessions: i64,
    migrations: Vec<(i64, String)>,
    tables: Vec<Table>,
    /// Each sequence that has been used, and its last value.
    sequences: Vec<(String, i64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize, sqlx::FromRow)]
struct Table {
    name: String,
    columns: Vec<String>,
}

impl Table {
    async fn all(db: &mut PgConnection) -> Result<Vec<Self>> {
        let sql = "select c.relname::text as name, array_agg(a.attname::text order by a.attnum) as columns
                   from pg_class c join pg_attribute a on a.attrelid = c.oid
                   where c.relnamespace = to_regnamespace(quote_ident(current_schema())) and c.relkind = 'r'
                     and c.relname <> '_sqlx_migrations' and a.attnum > 0 and not a.attisdropped and a.attgenerated = ''
                   group by 1 order by 1";
        Ok(sqlx::query_as(sql).fetch_all(db).await?)
    }

    /// `"table" ("column", ...)`.
    fn target(&self) -> String {
        let columns: Vec<_> = self.columns.iter().map(|column| quoted(column)).collect();
        format!("{} ({})", quoted(&self.name), columns.join(", "))
    }
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Streams a backup into `out`. Recording goes on meanwhile.
pub async fn write(db: &mut PgConnection, out: impl Write) -> Result<Manifest> {
    let mut tx = db.begin_with("begin isolation level repeatable read read only").await?;
    let mut tables = Table::all(&mut tx).await?;
    tables.retain(|table| !PRIVATE_TABLES.contains(&table.name.as_str()));
    let sessions = "select count(*) from sessions where listed";
    let migrations = "select version, encode(checksum, 'hex') from _sqlx_migrations order by version";
    let sequences = "select sequencename::text, last_value from pg_sequences
                     where schemaname = current_schema() and last_value is not null";
    let manifest = Manifest {
        version: env!("CARGO_PKG_VERSION").into(),
        taken_at: Time::now(),
        sessions: sqlx::query_scalar(sessions).fetch_one(&mut *tx).await?,
        migrations: sqlx::query_as(migrations).fetch_all(&mut *tx).await?,
        sequences: sqlx::query_as(sequences).fetch_all(&mut *tx).await?,
        tables,
    };
    let mut file = Writer::new(out)?;
    file.push(&serde_json::to_vec(&manifest)?)?;
    file.end_section()?;
    for table in &manifest.tables {
        let mut rows = tx.copy_out_raw(&format!("copy {} to stdout (format binary)", table.target())).await?;
        while let Some(row) = rows.try_next().await? {
            file.push(&row)?;
        }
        file.end_section()?;
    }
    file.finish()?;
    tx.commit().await?;
    Ok(manifest)
}

/// Whether it begins as a backup does.
pub fn is_backup(input: impl Read) -> bool {
    Reader::new(input).is_ok()
}

/// Reads a backup through, and fails unless every byte is as it was written.
pub fn check(input: impl Read) -> Result<Manifest> {
    let (mut file, manifest) = open(input)?;
    for _ in &manifest.tables {
        while file.next_piece()?.is_some() {}
    }
    file.finish()?;
    Ok(manifest)
}

fn open<R: Read>(input: R) -> Result<(Reader<R>, Manifest)> {
    let mut file = Reader::new(input)?;
    let manifest = serde_json::from_slice(&file.only_piece()?)?;
    Ok((file, manifest))
}

async fn execute(db: &mut PgConnection, statements: impl IntoIterator<Item = String>) -> Result<()> {
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *db).await?;
    }
    Ok(())
}
