//! Taking what some rules match out of everything that is stored: the archive, every table's text, and the logs.

use std::{fs, io::ErrorKind};

use futures_util::TryStreamExt;
use kcap_api::{SessionId, custody::Redacted};
use sqlx::AssertSqlSafe;
use tokio::task::block_in_place;

use super::{backup::quoted, redactor::Rules};
use crate::{
    ApiError, App, Result,
    archive::{self, Block, Packer},
    changes::{ChangeKind, Write},
    projection::rebuild,
};

const LEVEL: i32 = 3;
/// Tables that are derived again with their session or hold no recorded text, and columns that name a row.
const PASSED_OVER: [&str; 22] = [
    "_sqlx_migrations",
    "archive",
    "blocks",
    "calls",
    "changes",
    "edits",
    "events",
    "passages",
    "redactions",
    "sessions",
    "signing_key",
    "sources.cursor",
    "sources.key",
    "sources.kind",
    "sources.stamp",
    "sources.vendor",
    "threads",
    "tokens",
    "tombstones",
    "unread",
    "usage_slots",
    "vectors",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Count,
    Replace,
}

pub(super) async fn sweep(app: &App, rules: &Rules, mode: Mode) -> Result<Redacted> {
    let mut sweep = Sweep { app, rules, mode, found: Redacted::default() };
    // One part that fails, as on a damaged block, is no reason to leave the secret in the others.
    let mut outcome = Ok(());
    let sql = "select id, session_id from sessions order by id";
    for (session, id) in sqlx::query_as::<_, (i32, SessionId)>(sql).fetch_all(&app.db).await? {
        outcome = outcome.and(sweep.session(session, id).await);
    }
    for column in Column::all(app).await? {
        let failed = |error| ApiError::internal(format!("cannot redact {}.{}: {error}", column.table, column.name));
        outcome = outcome.and(sweep.column(&column).await.map_err(failed));
    }
    outcome.and(block_in_place(|| sweep.logs())).map(|()| sweep.found)
}

struct Sweep<'a> {
    app: &'a App,
    rules: &'a Rules,
    mode: Mode,
    found: Redacted,
}

impl Sweep<'_> {
    /// Records keep their numbers, so everything that cites one still does.
    async fn session(&mut self, session: i32, id: SessionId) -> Result<()> {
        let (mut write, before) = (Write::begin(self.app).await?, self.found.records);
        let sql = "select id, records from sources where session = $1";
        for (source, records) in sqlx::query_as::<_, (i32, i32)>(sql).bind(session).fetch_all(write.db()).await? {
            let mut walk = archive::Walk::of(source);
            while walk.record < records
                && let Some(blocks) = walk.next(write.db()).await?
            {
                for block in &blocks {
                    if let Some((raw_bytes, data)) = block_in_place(|| self.block(block))? {
                        let sql = "update blocks set raw_bytes = $3, data = $4 where source = $1 and first_record = $2";
                        let update = sqlx::query(sql).bind(source).bind(block.first_record).bind(raw_bytes).bind(data);
                        update.execute(write.db()).await?;
                    }
                }
            }
        }
        if self.found.records > before {
            self.found.sessions.push(id);
            if self.mode == Mode::Replace {
                rebuild::session(self.app, &mut write, session).await?;
                write.commit().await?;
            }
        }
        Ok(())
    }

    /// The block's new size and data, if it is to change.
    fn block(&mut self, block: &Block) -> Result<Option<(i32, Vec<u8>)>> {
        let (clean, changed) = self.lines(&block.unpack()?);
        self.found.records += changed;
        if changed == 0 || self.mode == Mode::Count {
            return Ok(None);
        }
        Ok(Some((clean.len() as i32, Packer::new(LEVEL)?.compress(&clean)?)))
    }

    /// The clean text, and how many of its lines changed.
    fn lines(&self, text: &str) -> (String, i64) {
        let (mut clean, mut changed) = (String::with_capacity(text.len()), 0);
        for line in text.split_terminator('\n') {
            let swept = self.rules.swept(line);
            changed += i64::from(swept.is_some());
            clean.extend([swept.as_deref().unwrap_or(line), "\n"]);
        }
        (clean, changed)
    }

    async fn column(&mut self, column: &Column) -> Result<()> {
        let mut write = Write::begin(self.app).await?;
        let (select, update) = column.statements();
        let mut changes = Vec::new();
        let mut rows = sqlx::query_as::<_, (String, Vec<u8>, Option<i32>)>(AssertSqlSafe(select)).fetch(write.db());
        while let Some((place, value, session)) = rows.try_next().await? {
            if let Some(clean) = str::from_utf8(&value).ok().and_then(|value| self.rules.swept(value)) {
                changes.push((place, value, clean, session));
            }
        }
        drop(rows);
        self.found.values += changes.len() as i64;
        if changes.is_empty() || self.mode == Mode::Count {
            return Ok(());
        }
        for (place, value, clean, session) in changes {
            let update = sqlx::query(AssertSqlSafe(update.as_str())).bind(place).bind(value).bind(clean.as_bytes());
            if update.execute(write.db()).await?.rows_affected() == 0 {
                return Err(ApiError::conflict("a row was changed meanwhile; run `kcap redact` again"));
            }
            if let Some(session) = session {
                write.session_changed(ChangeKind::Described, session);
            }
        }
        write.commit().await
    }

    /// In place, because the server has its log open.
    fn logs(&mut self) -> Result<()> {
        let logs = match fs::read_dir(self.app.settings.root.join("logs")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            logs => logs?,
        };
        for log in logs {
            let log = log?.path();
            if log.is_file() {
                let (clean, changed) = self.lines(&String::from_utf8_lossy(&fs::read(&log)?));
                self.found.log_lines += changed;
                if changed > 0 && self.mode == Mode::Replace {
                    fs::write(&log, clean)?;
                }
            }
        }
        Ok(())
    }
}

/// A column that can hold text. They are found in the catalogue, so a new feature's are covered without a word here.
#[derive(sqlx::FromRow)]
struct Column {
    table: String,
    name: String,
    is_bytes: bool,
    has_session: bool,
}

impl Column {
    async fn all(app: &App) -> Result<Vec<Self>> {
        let sql = "select c.relname::text as table, a.attname::text as name, a.atttypid = 'bytea'::regtype as is_bytes,
                          exists (select from pg_attribute where attrelid = c.oid and attname = 'session'
                                                             and atttypid = 'integer'::regtype) as has_session
                   from pg_class c join pg_attribute a on a.attrelid = c.oid
                   where c.relnamespace = to_regnamespace(quote_ident(current_schema())) and c.relkind = 'r'
                     and a.attnum > 0 and not a.attisdropped and a.attgenerated = ''
                     and a.atttypid = any('{text,text[],varchar,json,jsonb,jsonb[],bytea}'::text[]::regtype[])
                     and c.relname <> all($1) and c.relname || '.' || a.attname <> all($1)";
        Ok(sqlx::query_as(sql).bind(PASSED_OVER).fetch_all(&app.db).await?)
    }

    /// One reads each row's place, value and session; the other takes a place, its old value and a new one. Every type
    /// but bytes travels as JSON.
    fn statements(&self) -> (String, String) {
        let (table, column) = (quoted(&self.table), quoted(&self.name));
        let (value, new_value) = if self.is_bytes {
            (format!("t.{column}"), "$3".to_owned())
        } else {
            let row =
                format!("jsonb_build_object('{}', convert_from($3, 'UTF8')::jsonb)", self.name.replace('\'', "''"));
            (
                format!("convert_to(to_jsonb(t.{column})::text, 'UTF8')"),
                format!("(jsonb_populate_record(null::{table}, {row})).{column}"),
            )
        };
        let session = if self.has_session { "session" } else { "null::integer" };
        (
            format!("select ctid::text, {value}, {session} from {table} t where t.{column} is not null"),
            format!("update {table} t set {column} = {new_value} where ctid = $1::tid and {value} = $2"),
        )
    }
}
