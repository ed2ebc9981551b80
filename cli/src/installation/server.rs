//! The server process: Postgres, the API and the recorder, started and stopped in order.

use std::{fs, io::ErrorKind, net::Ipv4Addr, process, time::Duration};

use anyhow::{Context, Result, bail};
use kcap_api::status::Scope;
use kcap_runtime::{Cluster, Postgres, Program, Runtime, lock};
use kcap_server::{App, Settings, access};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    Installation, cluster, condition::PortTaken, embeddings::Embedder, interruption, lifecycle::RunFiles, log,
};
use crate::{
    client::Client,
    paths::{Paths, create_private_dir, write_private},
    recorder,
};

/// How a service or another kcap runs the server.
pub const BACKGROUND_ARGS: [&str; 3] = ["local", "serve", "--background"];

/// Runs until Ctrl-C or SIGTERM.
pub fn run(paths: &Paths, background: bool) -> Result<()> {
    rustix::process::umask(0o077.into());
    let (installation, files) = (Installation::load(paths)?, RunFiles::of(paths));
    match background {
        true => log::to_file(paths)?,
        false => log::to_terminal(),
    }
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(cores.clamp(2, 4)).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (stop, interrupted) = (CancellationToken::new(), interruption()?);
        create_private_dir(&paths.run())?;
        let Some(lock) = lock::take(&files.server_lock, Duration::from_millis(200)).await? else {
            return if background {
                Ok(())
            } else {
                bail!("the server is already running; run `kcap local stop` first")
            };
        };
        // This is how a stop outlasts a login. Under the lock, so that a stop either is seen here or sees us.
        if background && files.stopped.exists() {
            return Ok(());
        }
        let on_interruption = stop.clone().drop_guard();
        tokio::spawn(async move {
            interrupted.await;
            drop(on_interruption);
        });
        let _ = fs::remove_file(&files.failure);
        let outcome = async {
            // Bound first, so that a client which comes early waits in the port's queue.
            let listener = listen(installation.port).await?;
            fs::write(&files.pid_file, process::id().to_string())?;
            std::mem::forget(lock::take(&files.pid_file, Duration::from_secs(5)).await?);
            with_database(paths, &installation, listener, stop).await
        };
        let outcome = outcome.await.inspect_err(|error| drop(fs::write(&files.failure, format!("{error:#}"))));
        // Both locks last until the process is gone, and its index files closed with it.
        std::mem::forget(lock);
        outcome
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

async fn listen(port: u16) -> Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(PortTaken::by_whom(port).into()),
        listener => listener.with_context(|| format!("cannot listen on port {port}")),
    }
}

async fn with_database(
    paths: &Paths,
    installation: &Installation,
    listener: TcpListener,
    stop: CancellationToken,
) -> Result<()> {
    if let Some(url) = &installation.database_url {
        return serve(paths, installation, url.parse()?, listener, stop).await;
    }
    let cluster = cluster(paths);
    let database = PgConnectOptions::new_without_pgpass()
        .socket(cluster.socket_folder())
        .port(Cluster::PORT)
        .username(Cluster::USER)
        .database(Cluster::DATABASE)
        .ssl_mode(PgSslMode::Disable);
    let prefix = Runtime::at(&paths.runtime).prefix(Program::Postgres);
    let outcome = match stop.run_until_cancelled(Postgres::start(cluster.clone(), prefix)).await.transpose()? {
        Some(mut postgres) => tokio::select! {
            served = serve(paths, installation, database, listener, stop) => served,
            error = postgres.keep_running() => Err(error),
        },
        None => Ok(()),
    };
    outcome.and(cluster.stop().await)
}

async fn serve(
    paths: &Paths,
    installation: &Installation,
    database: PgConnectOptions,
    listener: TcpListener,
    stop: CancellationToken,
) -> Result<()> {
    let provider = |choice: &Option<Embedder>| choice.as_ref()?.provider(paths);
    let settings = Settings {
        database,
        installation_id: installation.id.clone(),
        index_dir: paths.data().join("index"),
        prices_file: paths.prices_file(),
        embeddings: provider(&installation.embeddings),
        previous_embeddings: provider(&installation.previous_embeddings),
        public_hosts: Vec::new(),
        config_file: paths.config_file(),
        root: paths.root.clone(),
    };
    let Some(app) = stop.run_until_cancelled(App::start(settings)).await.transpose()? else { return Ok(()) };
    token(paths, &app, Scope::Owner).await?;
    token(paths, &app, Scope::Agent).await?;
    let client = Client::at(&installation.url(), &token(paths, &app, Scope::Record).await?)?;
    tracing::info!("kcap {} is ready at {}", env!("CARGO_PKG_VERSION"), installation.url());

    let recording = tokio::spawn(record(paths.clone(), client, stop.clone()));
    let served = app.serve(listener, kcap_web::pages(), stop).await;
    // Whatever it had not sent is still in the agents' files and the spool.
    recording.abort();
    tracing::info!("stopped");
    served
}

/// The token in this scope's file, which is written anew if it is missing or no longer valid.
async fn token(paths: &Paths, app: &App, scope: Scope) -> Result<String> {
    let file = paths.token_file(scope);
    let written = fs::read_to_string(&file).unwrap_or_default();
    if access::scope_of(app, written.trim()) == Some(scope) {
        return Ok(written.trim().to_owned());
    }
    let issued = access::issue(app, &format!("local {scope}"), scope).await?;
    write_private(&file, &issued.token)?;
    Ok(issued.token)
}

/// A recorder that fails or panics is started again, and takes nothing else down.
async fn record(paths: Paths, client: Client, stop: CancellationToken) {
    while !stop.is_cancelled() {
        let watching = tokio::spawn(recorder::watch(paths.clone(), client.clone(), stop.clone()));
        if let Err(error) = watching.await.unwrap_or_else(|panic| Err(panic.into())) {
            tracing::error!("the recorder stopped, and will start again: {error:#}");
        }
        stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(5))).await;
    }
}
