//! Connecting to Postgres, and the two ways in which many rows are written at once.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Context;
use serde::Serialize;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Encode, PgConnection, PgPool, Postgres,
    postgres::{PgArgumentBuffer, PgConnectOptions, PgPoolOptions},
};

use crate::Result;

/// Each connection is a Postgres process of several megabytes, so idle ones are let go.
const IDLE: Duration = Duration::from_secs(10);

/// Compiling a plan or starting workers for it takes longer than any query here. The rest are Postgres's defaults, on which
/// the writer's lock and long rebuilds rely, and which somebody else's server may have changed.
const SETTINGS: &str = "set jit = off; set max_parallel_workers_per_gather = 0; set random_page_cost = 1.1;
    set default_transaction_isolation = 'read committed'; set statement_timeout = 0; set lock_timeout = 0;
    set idle_in_transaction_session_timeout = 0";

pub async fn connect(options: PgConnectOptions) -> anyhow::Result<PgPool> {
    let pool =
        pool(7, "").connect_with(options.disable_statement_logging()).await.context("cannot connect to Postgres")?;
    crate::custody::MIGRATOR.run(&pool).await.context("cannot migrate the database")?;
    Ok(pool)
}

/// One connection for all writes to the archive. Ingest swells a Postgres process by 10 MB, and this spares the others.
/// Tables grow faster in an import than Postgres learns of it, and it would go on reading the whole of them for each batch.
pub fn writer(readers: &PgPool) -> PgPool {
    pool(1, "set enable_seqscan = off").connect_lazy_with((*readers.connect_options()).clone())
}

/// Connections for statements that only follow keys. Planning one takes longer than running it, so each is planned once,
/// and must then use its indexes however small the tables were at the time.
pub fn lookups(readers: &PgPool) -> PgPool {
    pool(3, "set plan_cache_mode = force_generic_plan; set enable_seqscan = off")
        .connect_lazy_with((*readers.connect_options()).clone())
}

/// Lets idle connections go now, for when memory is about to be needed.
pub async fn close_idle(pool: &PgPool) {
    for connection in std::iter::from_fn(|| pool.try_acquire()).collect::<Vec<_>>() {
        let _ = connection.close().await;
    }
}

fn pool(connections: u32, settings: &'static str) -> PgPoolOptions {
    PgPoolOptions::new()
        .max_connections(connections)
        .idle_timeout(IDLE)
        .acquire_timeout(Duration::from_secs(10))
        .test_before_acquire(false)
        .before_acquire(|connection, known| {
            Box::pin(async move { Ok(known.idle_for < Duration::from_secs(1) || connection.ping().await.is_ok()) })
        })
        .after_release(|_, known| Box::pin(async move { Ok(!UnfinishedCopy::happened_within(known.age)) }))
        .after_connect(move |connection, _| {
            let sql = AssertSqlSafe(format!("{SETTINGS}; {settings}"));
            Box::pin(async move { sqlx::raw_sql(sql).execute(connection).await.map(drop) })
        })
}

/// Inserts or replaces rows by their `id`. A row's fields, as JSON, are its columns.
pub async fn upsert(
    db: &mut PgConnection,
    table: &'static str,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> Result<()> {
    let rows = rows.into_iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?;
    let Some(first) = rows.first().and_then(|row| row.as_object()) else { return Ok(()) };
    let list = |prefix: &str| first.keys().map(|column| format!("{prefix}{column}")).collect::<Vec<_>>().join(", ");
    let (columns, values) = (list(""), list("excluded."));
    let sql = format!(
        "insert into {table} ({columns}) select {columns} from jsonb_populate_recordset(null::{table}, $1)
         on conflict (id) do update set ({columns}) = ({values})"
    );
    sqlx::query(AssertSqlSafe(sql)).bind(sqlx::types::Json(rows)).execute(db).await?;
    Ok(())
}

/// Rows in Postgres's binary `COPY` format.
pub struct Rows {
    /// `table (column, ...)`.
    target: &'static str,
    columns: i16,
    buffer: PgArgumentBuffer,
}

impl Rows {
    pub fn of(target: &'static str) -> Self {
        Self { target, columns: target.split(',').count() as i16, buffer: PgArgumentBuffer::default() }
    }

    /// Starts a row; [`Rows::put`] then takes each of its columns.
    pub fn row(&mut self) -> &mut Self {
        if self.buffer.is_empty() {
            self.buffer.extend(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
        }
        self.buffer.extend(self.columns.to_be_bytes());
        self
    }

    pub fn put<'a>(&mut self, value: impl Encode<'a, Postgres>) -> &mut Self {
        let start = self.buffer.len() + size_of::<i32>();
        self.buffer.resize(start, 0);
        let is_null = value.encode(&mut self.buffer).expect("numbers, times and text always encode").is_null();
        let length = if is_null { -1 } else { (self.buffer.len() - start) as i32 };
        self.buffer[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
        self
    }

    pub async fn copy(mut self, db: &mut PgConnection) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.buffer.extend((-1i16).to_be_bytes());
        let unfinished = UnfinishedCopy;
        let mut copy = db.copy_in_raw(&format!("copy {} from stdin (format binary)", self.target)).await?;
        for piece in self.buffer.chunks(256 << 10) {
            copy.send(piece).await?;
        }
        copy.finish().await?;
        std::mem::forget(unfinished);
        Ok(())
    }
}

/// A `COPY` that is cut short, as when its client hangs up, leaves sqlx one answer behind on that connection for good.
/// A pool cannot tell which one that was, so it retires each connection that was open at the time.
struct UnfinishedCopy;

static LAST_UNFINISHED_COPY: Mutex<Option<Instant>> = Mutex::new(None);

impl UnfinishedCopy {
    fn happened_within(age: Duration) -> bool {
        // With a margin, because the pool measured the age a moment ago.
        let last = LAST_UNFINISHED_COPY.lock().unwrap_or_else(PoisonError::into_inner);
        last.is_some_and(|at| at.elapsed() < age + Duration::from_secs(1))
    }
}

impl Drop for UnfinishedCopy {
    fn drop(&mut self) {
        *LAST_UNFINISHED_COPY.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }
}
