//! The command tree, which mirrors `kcap --help`.

pub mod allow;
pub mod completions;
pub mod config;
pub mod context;
pub mod disable;
pub mod errors;
pub mod export;
pub mod hook;
pub mod ignore;
pub mod import;
pub mod local;
pub mod plugin;
pub mod recap;
pub mod remap;
pub mod resume;
pub mod search;
pub mod sessions;
pub mod set_title;
pub mod setup;
pub mod status;
pub mod tail;
pub mod usage;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::paths::Paths;

/// Records your coding agents' sessions into a private server, to read, search and cost.
#[derive(Parser)]
#[command(name = "kcap", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install kcap on this machine, wire your agents and import their history
    Setup(setup::Args),
    /// Show what is recording, and what is stored
    Status(status::Args),
    /// List sessions
    Sessions(sessions::Args),
    /// Search everything that was said, run and printed
    Search(search::Args),
    /// Pack the best evidence for a question into a token budget
    Context(context::Args),
    /// Summarise a session, turn by turn
    Recap(recap::Args),
    /// List a session's failed tool calls
    Errors(errors::Args),
    /// Follow sessions as they happen
    Tail(tail::Args),
    /// Report tokens and cost
    Usage(usage::Args),
    /// Print a whole session as Markdown, JSON or its raw records
    Export(export::Args),
    /// Reopen a session in its agent
    Resume(resume::Args),
    /// Rename a session
    SetTitle(set_title::Args),
    /// Import the sessions that your agents have already written
    Import(import::Args),
    /// Delete a session everywhere, and never record it again
    Disable(disable::Args),
    /// Keep a folder out of recording
    Ignore(ignore::Args),
    /// Record only in some folders
    Allow(allow::Args),
    /// Tell kcap where a folder has moved
    Remap(remap::Args),
    /// Wire an agent to kcap, or unwire it
    Plugin(plugin::Args),
    /// Manage the local server
    Local(local::Args),
    /// Show or change settings
    Config(config::Args),
    /// Print a completion script for your shell
    Completions(completions::Args),
    /// Take one hook event from an agent (agents run this, not people)
    Hook(hook::Args),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let paths = Paths::from_env()?;
        match self.command {
            Command::Setup(args) => args.run(&paths),
            Command::Status(args) => args.run(&paths),
            Command::Sessions(args) => args.run(&paths),
            Command::Search(args) => args.run(&paths),
            Command::Context(args) => args.run(&paths),
            Command::Recap(args) => args.run(&paths),
            Command::Errors(args) => args.run(&paths),
            Command::Tail(args) => args.run(&paths),
            Command::Usage(args) => args.run(&paths),
            Command::Export(args) => args.run(&paths),
            Command::Resume(args) => args.run(&paths),
            Command::SetTitle(args) => args.run(&paths),
            Command::Import(args) => args.run(&paths),
            Command::Disable(args) => args.run(&paths),
            Command::Ignore(args) => args.run(&paths),
            Command::Allow(args) => args.run(&paths),
            Command::Remap(args) => args.run(&paths),
            Command::Plugin(args) => args.run(&paths),
            Command::Local(args) => args.run(&paths),
            Command::Config(args) => args.run(&paths),
            Command::Completions(args) => args.run(&paths),
            Command::Hook(args) => args.run(&paths),
        }
    }
}

/// Runs a command on one thread, which starts faster than a pool.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
