//! `kcap local`.

mod backup;
mod connect_stock_client;
mod control;
mod fetch;
pub mod intelligence;
mod logs;
mod open;
mod reindex;
mod serve;
mod status;
mod token;
mod uninstall;
mod upgrade;
mod verify;

use std::process::ExitCode;

use anyhow::Result;

use self::control::Action;
use super::block_on;
use crate::{
    installation::{lifecycle::Turn, upgrade::Build},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say how the server is, and what to do about it. Exits 0 only if it is ready
    Status(status::Args),
    /// Start the server, and wait until it is ready
    Start(control::Args),
    /// Stop the server, and keep it stopped across logins
    Stop(control::Args),
    /// Stop the server and start it again
    Restart(control::Args),
    /// Print the end of the server's log, which holds Postgres's too
    Logs(logs::Args),
    /// Open the dashboard in a browser, signed in
    Open(open::Args),
    /// Print a bearer token for the REST API
    Token(token::Args),
    /// Point Kurrent's own client at this server, keeping its other profiles
    ConnectStockClient(connect_stock_client::Args),
    /// Download Postgres, ONNX Runtime and the embedding model, so that setup needs no network
    Fetch(fetch::Args),
    /// Choose the model that writes titles and summaries and judges evals, and see what it has cost
    Intelligence(intelligence::Args),
    /// Derive sessions, usage and the search indexes again from the archive
    Reindex(reindex::Args),
    /// Run the server in the foreground
    Serve(serve::Args),
    /// Move the installation forward to this build or another, with a snapshot to fall back on
    Upgrade(upgrade::Args),
    /// Write everything that is stored to one verified file
    Backup(backup::Backup),
    /// Replace everything that is stored with a backup
    Restore(backup::Restore),
    /// Check the archive, or a backup, against its checksums
    Verify(verify::Args),
    /// Remove the server and unwire the agents, keeping the data unless --purge is given
    Uninstall(uninstall::Args),
    /// Print this build's version and schema, by which an upgrade orders builds
    #[command(hide = true)]
    Build,
    /// Finish or undo an interrupted upgrade
    #[command(hide = true)]
    Recover,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        match self.command {
            Command::Status(args) => block_on(args.run(paths)),
            Command::Start(args) => block_on(args.run(paths, Action::Start)),
            Command::Stop(args) => block_on(args.run(paths, Action::Stop)),
            Command::Restart(args) => block_on(args.run(paths, Action::Restart)),
            Command::Logs(args) => args.run(paths),
            Command::Open(args) => block_on(args.run(paths)),
            Command::ConnectStockClient(args) => block_on(args.run(paths)),
            Command::Token(args) => args.run(paths),
            Command::Fetch(args) => block_on(args.run(paths)),
            Command::Intelligence(args) => block_on(args.run(paths)),
            Command::Reindex(args) => block_on(args.run(paths)),
            Command::Serve(args) => args.run(paths),
            Command::Upgrade(args) => block_on(args.run(paths)),
            Command::Backup(args) => block_on(args.run(paths)),
            Command::Restore(args) => block_on(args.run(paths)),
            Command::Verify(args) => block_on(args.run(paths)),
            Command::Uninstall(args) => block_on(args.run(paths)),
            Command::Build => output::json(&Build::running()).map(|()| ExitCode::SUCCESS),
            Command::Recover => block_on(Turn::with_installation(paths)).map(|_| ExitCode::SUCCESS),
        }
    }
}
