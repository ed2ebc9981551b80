//! The registry of agents.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::{
    env,
    path::{self, PathBuf},
};

use crate::Harness;

pub static ALL: &[&dyn Harness] = &[&claude::Claude, &codex::Codex, &gemini::Gemini, &opencode::OpenCode];

/// The folder that an environment variable names.
fn relocated(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}
