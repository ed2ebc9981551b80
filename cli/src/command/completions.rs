//! `kcap completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap completions bash > ~/.local/share/bash-completion/completions/kcap
  kcap completions zsh > ~/.zfunc/_kcap        with ~/.zfunc in your fpath
  kcap completions fish > ~/.config/fish/completions/kcap.fish")]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        // Straight to stdout, the generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "kcap", &mut script);
        show::print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
