//! The server process: Postgres, the API and the recorder, started and stopped in order.

use std::{fs, sync::Arc};

use anyhow::{Result, ensure};
use kcap_api::status::Scope;
use kcap_runtime::{Postgres, Program, Runtime};
use kcap_server::{App, Settings, access};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    Installation, Role, USUAL_PORT, cluster, database,
    embeddings::Embedder,
    hosting::ThisMachine,
    network::Network,
    process, server_environment,
    upgrade::{Build, Journal, Stage},
};
use crate::{
    client::Client,
    config::Config,
    paths::{Paths, create_private_dir, write_private},
};

#[derive(clap::Args)]
pub struct Options {
    /// Use this Postgres (15 or later) in place of a private one
    #[arg(long, value_name = "URL", env = "KCAP_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Write to the log file, and do nothing if the server is stopped or already running (the service passes this)
    #[arg(long)]
    background: bool,
    #[command(flatten)]
    network: Network,
}

/// Runs until Ctrl-C or SIGTERM.
pub fn run(paths: &Paths, options: &Options) -> Result<()> {
    options.network.address()?;
    process::run_alone(paths, options.background, async |stop| {
        let is_rolling_back = Journal::of(paths).stage() == Some(Stage::RollingBack);
        ensure!(!is_rolling_back, "an upgrade is half undone; run `kcap local start`");
        let installation = match options.background {
            true => Installation::load(paths)?,
            false => adopt(paths, options).await?,
        };
        // Bound first, so that a client which comes early waits in the port's queue.
        let listeners = installation.network.bind(installation.port).await?;
        process::announce(paths).await?;
        with_database(paths, &installation, listeners, stop).await
    })
}

/// The installation with this run's flags. One that setup did not make, as in a container, keeps them.
async fn adopt(paths: &Paths, options: &Options) -> Result<Installation> {
    let mut installation = Installation::find(paths)?.unwrap_or_else(|| Installation {
        id: uuid::Uuid::new_v4().to_string(),
        port: options.network.listen.map_or(USUAL_PORT, |listen| listen.port()),
        environment: server_environment(paths),
        ..Installation::default()
    });
    ensure!(installation.port != 0, "--listen needs a port that others can be told");
    installation.network = options.network.or(&installation.network);
    if let Some(url) = &options.database_url {
        database::check_address(url, &installation)?;
        database::check_usable(url).await?;
        installation.database_url = Some(url.clone());
    }
    if paths.binary().exists() {
        let is_alike = Build::of(&paths.binary())?.schema == Build::running().schema;
        ensure!(is_alike, "this build would change the installed one's database; run `kcap local upgrade` first");
        return Ok(installation);
    }
    ensure!(
        Installation::find_either(paths)?.is_none_or(|found| found.role == Role::Server),
        "this machine records into another; run `kcap uninstall` first"
    );
    if installation.database_url.is_none() {
        Runtime::at(&paths.runtime).fetch(Program::Postgres, Arc::new(|_, _| {})).await?;
        if !cluster(paths).exists() {
            create_private_dir(&paths.data())?;
            cluster(paths).create(&database::postgres_prefix(paths, &installation))?;
        }
    }
    (installation.committed, installation.uninstalled) = (true, false);
    installation.save(paths)?;
    Config::edit(paths, |config| {
        config["server_url"] = toml_edit::value(installation.url());
        Ok(())
    })?;
    Ok(installation)
}

async fn with_database(
    paths: &Paths,
    installation: &Installation,
    listeners: Vec<TcpListener>,
    stop: CancellationToken,
) -> Result<()> {
    if installation.database_url.is_some() {
        return serve(paths, installation, listeners, stop).await;
    }
    let (cluster, prefix) = (cluster(paths), database::postgres_prefix(paths, installation));
    let outcome = match stop.run_until_cancelled(Postgres::start(cluster.clone(), prefix)).await.transpose()? {
        Some(mut postgres) => tokio::select! {
            served = serve(paths, installation, listeners, stop) => served,
            error = postgres.keep_running() => Err(error),
        },
        None => Ok(()),
    };
    outcome.and(cluster.stop().await)
}

async fn serve(
    paths: &Paths,
    installation: &Installation,
    listeners: Vec<TcpListener>,
    stop: CancellationToken,
) -> Result<()> {
    let provider = |choice: &Option<Embedder>| choice.as_ref()?.provider(paths);
    let settings = Settings {
        database: database::options(paths, installation)?,
        installation_id: installation.id.clone(),
        index_dir: paths.data().join("index"),
        prices_file: paths.prices_file(),
        embeddings: provider(&installation.embeddings),
        previous_embeddings: provider(&installation.previous_embeddings),
        public_url: installation.network.address()?,
        config_file: paths.config_file(),
        root: paths.root.clone(),
        machine: Arc::new(ThisMachine::new(paths, installation)?),
    };
    let Some(app) = stop.run_until_cancelled(App::start(settings)).await.transpose()? else { return Ok(()) };
    token(paths, &app, Scope::Owner).await?;
    token(paths, &app, Scope::Agent).await?;
    let client = Client::at(&installation.url(), &token(paths, &app, Scope::Record).await?)?;
    let journal = Journal::of(paths);
    if journal.stage().is_some() {
        // A build that cannot read what it has migrated is not up.
        kcap_server::status::status(&app).await?;
        journal.confirm()?;
    }
    tracing::info!("kcap {} is ready at {}", env!("CARGO_PKG_VERSION"), installation.url());

    let recording = tokio::spawn(process::keep_recording(paths.clone(), client, stop.clone()));
    let served = app.serve(listeners, kcap_web::pages(), stop).await;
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
