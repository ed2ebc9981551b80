//! The command tree, which mirrors `kcap --help`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Records your coding agents' sessions into a private server, to read, search and cost.
#[derive(Parser)]
#[command(name = "kcap", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {}
    }
}

/// Runs a command on one thread, which starts faster than a pool.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
