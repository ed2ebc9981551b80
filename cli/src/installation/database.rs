//! Reaching the installation's database, with its server or without it.

use std::{
    fs::File,
    io::{BufReader, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use kcap_runtime::{Cluster, Postgres, Program, Runtime, lock};
use kcap_server::custody::backup::{self, Manifest, Migrate};
use sqlx::{
    Connection, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};

use super::{
    Installation, cluster,
    lifecycle::{RunFiles, Turn},
    removal::remove,
};
use crate::paths::Paths;

const OLDEST_POSTGRES: i32 = 15;

pub fn options(paths: &Paths, installation: &Installation) -> Result<PgConnectOptions> {
    if let Some(url) = &installation.database_url {
        return Ok(url.parse()?);
    }
    Ok(PgConnectOptions::new_without_pgpass()
        .socket(cluster(paths).socket_folder())
        .port(Cluster::PORT)
        .username(Cluster::USER)
        .database(Cluster::DATABASE)
        .ssl_mode(PgSslMode::Disable))
}

/// Where the Postgres that setup fetched is, whatever this command's environment says.
pub fn postgres_prefix(paths: &Paths, installation: &Installation) -> PathBuf {
    let runtime = installation.environment.get("KCAP_RUNTIME_DIR").map_or(paths.runtime.as_path(), Path::new);
    Runtime::at(runtime).prefix(Program::Postgres)
}

/// Refuses an address that is malformed, or would leave the installation's sessions behind. It is never repeated, since
/// it may hold a password.
pub fn check_address(url: &str, installation: &Installation) -> Result<()> {
    let place = |url: &str| {
        let options: PgConnectOptions = url.parse().ok().filter(|_| url.starts_with("postgres"))?;
        Some((options.get_host().to_owned(), options.get_port(), options.get_database().map(str::to_owned)))
    };
    ensure!(place(url).is_some(), "--database-url must look like postgres://user:password@host:5432/database");
    ensure!(
        !installation.committed || installation.database_url.as_deref().and_then(place) == place(url),
        "this installation's sessions are in another database; set KCAP_LOCAL_ROOT and KCAP_CONFIG_DIR to make a \
         second installation, and move them there with `kcap local backup` and `restore`"
    );
    Ok(())
}

pub async fn check_usable(url: &str) -> Result<()> {
    let check = async {
        let connecting = tokio::time::timeout(Duration::from_secs(15), PgConnection::connect(url));
        let mut connection = connecting.await.context("it does not answer")?.map_err(|error| anyhow!("{error}"))?;
        let facts = "select current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                            array(select tablename::text from pg_tables where schemaname = current_schema()),
                            coalesce(has_schema_privilege(current_schema(), 'create'), false)
                                and current_setting('transaction_read_only') = 'off'";
        let (version, encoding, tables, may_write): (i32, String, Vec<String>, bool) =
            sqlx::query_as(facts).fetch_one(&mut connection).await?;
        ensure!(version >= OLDEST_POSTGRES, "it is Postgres {version}, and kcap needs {OLDEST_POSTGRES} or later");
        ensure!(encoding == "UTF8", "its encoding is {encoding}; create it with ENCODING 'UTF8'");
        ensure!(may_write, "its user cannot create tables; make that user its owner, on a server that takes writes");
        let is_ours =
            tables.iter().any(|table| table == "tombstones") || tables.iter().all(|table| table == "_sqlx_migrations");
        ensure!(is_ours, "it holds another program's tables; give kcap a database of its own");
        Ok(connection.close().await?)
    };
    check.await.context("the database at --database-url cannot be used")
}

pub struct Database {
    connection: PgConnection,
    /// While there is no server: its lock, so that none starts, and the Postgres that we started in its place.
    alone: Option<(File, Cluster, Option<Postgres>)>,
}

impl Database {
    /// Leaves the server as it is, running or not.
    pub async fn beside_server(turn: &Turn<'_>, installation: &Installation) -> Result<Self> {
        if !RunFiles::of(turn.paths).server_is_running() {
            return Self::alone(turn, installation).await;
        }
        turn.wait_until_ready(installation).await?;
        Ok(Self { connection: connect(turn.paths, installation).await?, alone: None })
    }

    /// Ends the server, and keeps it down until [`Self::close`].
    pub async fn alone(turn: &Turn<'_>, installation: &Installation) -> Result<Self> {
        let paths = turn.paths;
        // Its service may start it again in between.
        let lock = loop {
            turn.halt().await?;
            if let Some(lock) = lock::take(&RunFiles::of(paths).server_lock, Duration::from_millis(200)).await? {
                break lock;
            }
        };
        let postgres = match installation.database_url {
            Some(_) => None,
            None => Some(Postgres::start(cluster(paths), postgres_prefix(paths, installation)).await?),
        };
        Ok(Self { connection: connect(paths, installation).await?, alone: Some((lock, cluster(paths), postgres)) })
    }

    /// The file appears only once it is whole, on the disk, and has been read back.
    pub async fn back_up(&mut self, file: &Path) -> Result<Manifest> {
        let write = async {
            let folder = std::path::absolute(file)?.parent().context("it is not a file's name")?.to_owned();
            // Under a name that shows, and that the next backup replaces, should this one be killed.
            let name = file.file_name().context("it is not a file's name")?;
            remove(&file.with_added_extension("partial"))?;
            let mut draft =
                tempfile::Builder::new().prefix(name).rand_bytes(0).suffix(".partial").tempfile_in(&folder)?;
            backup::write(&mut self.connection, draft.as_file_mut()).await?;
            draft.as_file().sync_all()?;
            draft.rewind()?;
            let manifest = backup::check(BufReader::new(draft.as_file()))?;
            draft.persist(file)?;
            File::open(folder)?.sync_all()?;
            anyhow::Ok(manifest)
        };
        write.await.with_context(|| format!("cannot write {}", file.display()))
    }

    pub async fn restore(&mut self, file: File, migrate: Migrate) -> Result<Manifest> {
        backup::restore(&mut self.connection, BufReader::new(file), migrate).await
    }

    pub async fn close(self) -> Result<()> {
        // A connection that failed has nothing to say goodbye to.
        let _ = self.connection.close().await;
        match self.alone {
            Some((_lock, cluster, _postgres)) => cluster.stop().await,
            None => Ok(()),
        }
    }
}

async fn connect(paths: &Paths, installation: &Installation) -> Result<PgConnection> {
    PgConnection::connect_with(&options(paths, installation)?).await.context("cannot connect to Postgres")
}
