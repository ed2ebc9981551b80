//! The command tree, which mirrors `kcap --help`.

pub mod accounts;
pub mod agent;
pub mod allow;
pub mod completions;
pub mod config;
pub mod context;
pub mod curate;
pub mod demo;
pub mod disable;
pub mod doctor;
pub mod errors;
pub mod eval;
pub mod export;
pub mod flows;
pub mod handoff;
pub mod harness;
pub mod hook;
pub mod ignore;
pub mod import;
pub mod local;
pub mod machine;
pub mod mcp;
pub mod memories;
pub mod next;
pub mod page;
pub mod plugin;
pub mod policy;
pub mod profile;
pub mod recap;
pub mod record;
pub mod redact;
pub mod remap;
pub mod resume;
pub mod review;
pub mod search;
pub mod sessions;
pub mod set_title;
pub mod setup;
pub mod skills;
pub mod sql;
pub mod status;
pub mod statusline;
pub mod tail;
pub mod uninstall;
pub mod usage;
pub mod use_profile;
pub mod validate_plan;
pub mod watch;
pub mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::paths::Paths;

/// Records your coding agents' sessions into a private server, to read, search and cost.
#[derive(Parser)]
#[command(name = "kcap", version, max_term_width = 100)]
#[command(after_help = "New here? Run `kcap setup --local`, or look around with `kcap demo`.\n\
                        The dashboard, backups and upgrades are under `kcap local`.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Describing every command takes longer than most of them run.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Install kcap on this machine, wire your agents and import their history
    Setup(setup::Args),
    /// Show what is recording, and what is stored
    Status(status::Args),
    /// Check the installation and name the fix for each finding
    Doctor(doctor::Args),
    /// Open a throwaway installation with sample sessions
    Demo(demo::Args),
    /// List sessions
    Sessions(sessions::Args),
    /// Search everything that was said, run and printed
    Search(search::Args),
    /// Show which session and turn wrote a line or a commit, and why
    Why(why::Args),
    /// Summarise a session, turn by turn
    #[command(alias = "show")]
    Recap(recap::Args),
    /// List a session's failed tool calls
    Errors(errors::Args),
    /// Follow sessions as they happen
    Tail(tail::Args),
    /// Report tokens and cost
    Usage(usage::Args),
    /// Print a whole session as Markdown, JSON or its raw records
    Export(export::Args),
    /// Pack the best evidence for a question into a token budget
    Context(context::Args),
    /// Query the analytics views
    Sql(sql::Args),
    /// Reopen a session in its agent
    Resume(resume::Args),
    /// Carry on a session in another agent
    Continue(handoff::Args),
    /// Run agents in the server: start, watch, answer and stop them
    Agent(agent::Args),
    /// Let agents ask each other for reviews, and start agents
    Flows(flows::Args),
    /// Show what to work on next
    Next(next::Args),
    /// Review a pull request or branch with the sessions behind it
    Review(review::Args),
    /// Rename a session
    SetTitle(set_title::Args),
    /// Check a session, and have a model judge it
    Eval(eval::Args),
    /// Compare a session's plan with what it did
    ValidatePlan(validate_plan::Args),
    /// Write promoted lessons into a repository's instructions file
    Curate(curate::Args),
    /// Deliver promoted lessons to agents as skills
    Skills(skills::Args),
    /// Read and import memories
    Memories(memories::Args),
    /// Publish and read pages
    Page(page::Args),
    /// Test, trust and replay approval policies
    Policy(policy::Args),
    /// Import the sessions that your agents have already written
    Import(import::Args),
    /// Wire an agent to kcap, or unwire it
    Plugin(plugin::Args),
    /// List the agents that kcap knows
    Harness(harness::Args),
    /// Record several Claude Code or Codex config folders
    Accounts(accounts::Args),
    /// Keep a folder out of recording
    Ignore(ignore::Args),
    /// Record only in some folders
    Allow(allow::Args),
    /// Tell kcap where a folder has moved
    Remap(remap::Args),
    /// Record an MCP server's tool traffic as a session
    Record(record::Args),
    /// Delete a session everywhere, and never record it again
    Disable(disable::Args),
    /// Remove a secret from everything that is stored
    Redact(redact::Args),
    /// Manage the local server
    Local(local::Args),
    /// Show or change settings
    Config(config::Args),
    /// Let other machines record into this server
    Machine(machine::Args),
    /// Keep the addresses of several servers
    Profile(profile::Args),
    /// Choose the server that commands talk to
    Use(use_profile::Args),
    /// Record this machine into a server elsewhere
    Watch(watch::Args),
    /// Remove kcap from your agents and from this machine
    Uninstall(uninstall::Args),
    /// Serve kcap's tools to an agent over MCP
    Mcp(mcp::Args),
    /// Print cost and limits for Claude Code's status line
    Statusline(statusline::Args),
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
            Command::Why(args) => args.run(&paths),
            Command::Review(args) => args.run(&paths),
            Command::Eval(args) => args.run(&paths),
            Command::Curate(args) => args.run(&paths),
            Command::Skills(args) => args.run(&paths),
            Command::ValidatePlan(args) => args.run(&paths),
            Command::Memories(args) => args.run(&paths),
            Command::Sql(args) => args.run(&paths),
            Command::Agent(args) => args.run(&paths),
            Command::Flows(args) => args.run(&paths),
            Command::Next(args) => args.run(&paths),
            Command::Continue(args) => args.run(&paths),
            Command::Page(args) => args.run(&paths),
            Command::Policy(args) => args.run(&paths),
            Command::Mcp(args) => args.run(&paths),
            Command::Record(args) => args.run(&paths),
            Command::Accounts(args) => args.run(&paths),
            Command::Statusline(args) => args.run(&paths),
            Command::Harness(args) => args.run(&paths),
            Command::Doctor(args) => args.run(&paths),
            Command::Machine(args) => args.run(&paths),
            Command::Profile(args) => args.run(&paths),
            Command::Use(args) => args.run(&paths),
            Command::Watch(args) => args.run(&paths),
            Command::Redact(args) => args.run(&paths),
            Command::Demo(args) => args.run(&paths),
            Command::Uninstall(args) => args.run(&paths),
            Command::Completions(args) => args.run(&paths),
            Command::Hook(args) => args.run(&paths),
        }
    }
}

/// Runs a command on one thread, which starts faster than a pool.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
