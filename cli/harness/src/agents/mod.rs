//! The registry of agents.

mod antigravity;
mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod grok;
mod kiro;
mod muse;
mod opencode;
mod pi;
mod vibe;
mod vscode;

use std::{
    env,
    path::{self, Path, PathBuf},
};

use serde_json::Value;

use crate::Harness;

pub static ALL: &[&dyn Harness] = &[
    &claude::Claude,
    &codex::Codex,
    &gemini::Gemini,
    &opencode::OpenCode,
    &pi::Pi,
    &copilot::Copilot,
    &vibe::Vibe,
    &cursor::Cursor,
    &kiro::Kiro,
    &antigravity::Antigravity,
    &grok::Grok,
    &muse::Muse,
    &vscode::VsCode,
];

/// The folder that an environment variable names.
fn relocated(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}

fn xdg_config(home: &Path) -> PathBuf {
    relocated("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"))
}

fn xdg_data(home: &Path) -> PathBuf {
    relocated("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"))
}

/// Where editors keep their settings.
fn editor_config(home: &Path) -> PathBuf {
    if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { xdg_config(home) }
}

/// Where programs that follow each system's custom keep their data.
fn app_data(home: &Path) -> PathBuf {
    if cfg!(target_os = "macos") { editor_config(home) } else { xdg_data(home) }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn time(value: &Value) -> Option<kcap_api::Time> {
    value.as_i64().map_or_else(|| value.as_str()?.parse().ok(), kcap_api::Time::from_millis)
}

/// The path in a `file:` address.
fn local_path(address: &str) -> Option<String> {
    let path: PathBuf = url::Url::parse(address).ok()?.to_file_path().ok()?.components().collect();
    Some(path.to_string_lossy().into_owned())
}
