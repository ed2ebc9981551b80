//! Replacing a database's content with a backup's, in one transaction. No server may be using it.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection, migrate::Migrator};

use super::{Manifest, PRIVATE_TABLES, Table, execute, file::Reader, open, quoted};
use crate::custody::{MIGRATOR, Schema};

/// What was deleted or redacted here stays so, whatever the backup holds.
const PROMISES: [&str; 2] = ["tombstones", "redactions"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Migrate {
    ToThisBuild,
    /// For undoing an upgrade.
    No,
}

/// The server's next start erases the sessions and secrets that were removed since the backup, and indexes the rest.
pub async fn restore(db: &mut PgConnection, input: impl Read, migrate: Migrate) -> Result<Manifest> {
    let (file, manifest) = open(input)?;
    ensure!(
        Schema::of_this_build().knows(&manifest.migrations),
        "the backup is from a later build than this one (kcap {}); run `kcap local upgrade` first",
        manifest.version
    );
    let mut tx = db.begin().await?;
    let before = Table::all(&mut tx).await?;
    let mut kept = Vec::new();
    for table in PRIVATE_TABLES.into_iter().chain(PROMISES).filter(|name| has(&before, name)) {
        let sql = format!("select coalesce(jsonb_agg(t), '[]')::text from {table} t");
        kept.push((table, sqlx::query_scalar::<_, String>(AssertSqlSafe(sql)).fetch_one(&mut *tx).await?));
    }

    drop_everything(&mut tx).await?;
    let applied = |version: i64| manifest.migrations.iter().any(|(number, _)| *number == version);
    let migrations = MIGRATOR.iter().filter(|migration| applied(migration.version)).cloned().collect();
    Migrator::with_migrations(migrations).run(&mut *tx).await?;
    load(&mut tx, file, &manifest).await?;
    if migrate == Migrate::ToThisBuild {
        MIGRATOR.run(&mut *tx).await.context("cannot migrate the backup's data")?;
    }

    let after = Table::all(&mut tx).await?;
    let should_remain = |table: &&Table| migrate == Migrate::ToThisBuild || has(&manifest.tables, &table.name);
    if let Some(foreign) = before.iter().filter(should_remain).find(|table| !has(&after, &table.name)) {
        anyhow::bail!("the database has a table that is not kcap's; move {} to another database", foreign.name);
    }
    for (table, rows) in kept {
        let sql = format!(
            "insert into {table} select * from jsonb_populate_recordset(null::{table}, $1::jsonb) on conflict do nothing"
        );
        sqlx::query(AssertSqlSafe(sql)).bind(rows).execute(&mut *tx).await?;
    }
    sqlx::raw_sql("update archive set epoch = default; update redactions set due = true").execute(&mut *tx).await?;
    if has(&after, "wakeups") {
        // It may have been delivered or cancelled since the backup.
        let sql = "update wakeups set state = 'dropped', reason = 'a backup was restored', settled_at = now() where state = 'pending'";
        sqlx::query(sql).execute(&mut *tx).await?;
    }
    execute(&mut tx, after.iter().map(|table| format!("analyze {}", quoted(&table.name)))).await?;
    tx.commit().await?;
    Ok(manifest)
}

fn has(tables: &[Table], name: &str) -> bool {
    tables.iter().any(|table| table.name == name)
}

/// The main schema itself stays, with its owner and grants, and so do extensions. Our other schemas hold no tables.
async fn drop_everything(db: &mut PgConnection) -> Result<()> {
    let sql = "select statement from (
                   select 0 as place, format('drop schema %I cascade', nspname) as statement from pg_namespace n
                   where nspname not in (current_schema(), 'public', 'information_schema') and nspname !~ '^pg_'
                     and pg_get_userbyid(nspowner) = current_user
                     and not exists (select from pg_class where relnamespace = n.oid and relkind <> 'v')
                   union all
                   select case o.type when 'table' then 1 else 2 end, format('drop %s if exists %s cascade', o.type, o.identity)
                   from pg_depend d, pg_identify_object(d.classid, d.objid, 0) o
                   where d.refclassid = 'pg_namespace'::regclass and d.refobjid = to_regnamespace(quote_ident(current_schema()))
                     and o.type not in ('extension', 'default acl')
                     and not exists (select from pg_depend e where (e.classid, e.objid, e.deptype) = (d.classid, d.objid, 'e'))
               ) drops order by place";
    let statements: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut *db).await?;
    execute(db, statements).await
}

/// Rows arrive a table at a time, with their sums already made, so references are checked at the end and no trigger runs.
async fn load(db: &mut PgConnection, mut file: Reader<impl Read>, manifest: &Manifest) -> Result<()> {
    let sql = "select format('alter table %s drop constraint %I', conrelid::regclass, conname),
                      format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
               from pg_constraint where contype = 'f' and connamespace = to_regnamespace(quote_ident(current_schema()))";
    let references: Vec<(String, String)> = sqlx::query_as(sql).fetch_all(&mut *db).await?;
    let (drops, adds): (Vec<_>, Vec<_>) = references.into_iter().unzip();
    execute(db, drops).await?;
    let ours = Table::all(db).await?;
    for table in &manifest.tables {
        if !has(&ours, &table.name) {
            // Somebody else's, in the database that the backup was taken from.
            while file.next_piece()?.is_some() {}
            continue;
        }
        let name = quoted(&table.name);
        execute(db, [format!("alter table {name} disable trigger user; delete from {name}")]).await?;
        let mut copy = db.copy_in_raw(&format!("copy {} from stdin (format binary)", table.target())).await?;
        while let Some(piece) = file.next_piece()? {
            copy.send(piece).await?;
        }
        copy.finish().await.with_context(|| format!("cannot load the table {name}"))?;
        execute(db, [format!("alter table {name} enable trigger user")]).await?;
    }
    file.finish()?;
    for (sequence, value) in &manifest.sequences {
        sqlx::query("select setval(to_regclass($1), $2)").bind(quoted(sequence)).bind(value).execute(&mut *db).await?;
    }
    execute(db, adds).await
}
