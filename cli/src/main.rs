//! The `kcap` binary: a file per command, the recorder and the local server's lifecycle.

mod approval;
mod briefing;
mod client;
mod command;
mod config;
mod current;
mod git_history;
mod installation;
mod mcp;
mod output;
mod paths;
mod recorder;
mod show;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = command::hook::shortcut() {
        return code;
    }
    let cli = command::Cli::parse();
    match cli.run() {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}
