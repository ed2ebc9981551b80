//! `kcap local`.

mod control;
mod fetch;
mod logs;
mod open;
mod reindex;
mod serve;
mod status;
mod token;

use std::process::ExitCode;

use anyhow::Result;

use self::control::Action;
use super::block_on;
use crate::paths::Paths;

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
    /// Download Postgres, ONNX Runtime and the embedding model, so that setup needs no network
    Fetch(fetch::Args),
    /// Derive sessions, usage and the search indexes again from the archive
    Reindex(reindex::Args),
    /// Run the server in the foreground
    Serve(serve::Args),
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
            Command::Token(args) => args.run(paths),
            Command::Fetch(args) => block_on(args.run(paths)),
            Command::Reindex(args) => block_on(args.run(paths)),
            Command::Serve(args) => args.run(paths),
        }
    }
}
