//! How each agent is started as an ACP server.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use kcap_api::{Vendor, hosting::Launchable, text::one_line};

use crate::{ApiError, Result};

/// The agent of any command that is not in the table.
const ANY: &str = "acp";

pub(super) struct Known {
    id: &'static str,
    command: &'static [&'static str],
    install: &'static str,
    pub sign_in: &'static str,
    /// The mode in which it asks before it writes or runs anything.
    pub asking_mode: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        id: "claude",
        command: &["claude-agent-acp"],
        install: "npm install -g @agentclientprotocol/claude-agent-acp",
        sign_in: "run `claude` and sign in, or export ANTHROPIC_API_KEY",
        asking_mode: "default",
    },
    Known {
        id: "codex",
        command: &["codex-acp"],
        install: "npm install -g @agentclientprotocol/codex-acp",
        sign_in: "run `codex login`",
        asking_mode: "read-only",
    },
    Known {
        id: "gemini",
        command: &["gemini", "--acp"],
        install: "npm install -g @google/gemini-cli",
        sign_in: "run `gemini` and sign in, or export GEMINI_API_KEY",
        asking_mode: "default",
    },
    Known {
        id: "opencode",
        command: &["opencode", "acp"],
        install: "npm install -g opencode-ai",
        sign_in: "run `opencode auth login`",
        asking_mode: "plan",
    },
    Known {
        id: "copilot",
        command: &["copilot", "--acp", "--stdio"],
        install: "npm install -g @github/copilot",
        sign_in: "run `copilot login`",
        asking_mode: "https://agentclientprotocol.com/protocol/session-modes#agent",
    },
    Known {
        id: "vibe",
        command: &["vibe-acp"],
        install: "uv tool install mistral-vibe",
        sign_in: "run `vibe --setup`, or export MISTRAL_API_KEY",
        asking_mode: "ask",
    },
];

pub(super) fn find(agent: &Vendor) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.id == agent.as_str())
}

/// Whether the usage in its answer to a prompt is that turn's. OpenCode gives the last call's, and Vibe a running total.
pub(super) fn counts_each_turn(agent: &Vendor) -> bool {
    !matches!(agent.as_str(), "opencode" | "vibe")
}

/// The agent that a person named.
pub(super) fn named(typed: &str, command: &[String]) -> Result<Vendor> {
    let agent = typed.trim().to_lowercase().parse::<Vendor>().ok();
    match agent.filter(|agent| agent.as_str() == ANY || find(agent).is_some()) {
        Some(agent) if agent.as_str() != ANY || !command.is_empty() => Ok(agent),
        Some(_) => Err(ApiError::bad_request("name the program to run: `kcap agent start acp --command PATH`")),
        None => {
            let known = KNOWN.iter().map(|known| known.id).collect::<Vec<_>>().join(", ");
            let typed = one_line(typed, 60);
            Err(ApiError::bad_request(format!("kcap cannot host {typed:?}; choose {known}, or acp with a command")))
        }
    }
}

pub(super) fn launchable(path: &str) -> Vec<Launchable> {
    let describe = |known: &Known| {
        Some(Launchable {
            agent: known.id.parse().ok()?,
            name: kcap_transcript::name_of(known.id).into(),
            installed: locate(known.command[0], path).is_some(),
            install: known.install.into(),
        })
    };
    KNOWN.iter().filter_map(describe).collect()
}

/// The program and its arguments: `command`, or if that is empty the agent's usual one.
pub(super) fn command_line(agent: &Vendor, command: &[String], path: &str) -> Result<(PathBuf, Vec<String>)> {
    let known = find(agent).filter(|_| command.is_empty());
    let words = known.map_or_else(|| command.to_vec(), |known| known.command.iter().map(|&word| word.into()).collect());
    let (name, args) = words.split_first().ok_or_else(|| ApiError::bad_request("the command is empty"))?;
    let program = locate(name, path).ok_or_else(|| {
        ApiError::bad_request(match known {
            Some(Known { install, .. }) => format!("{name} is not on your PATH; install it with `{install}`"),
            None => format!("{} is not a program on your PATH or an executable's absolute path", one_line(name, 200)),
        })
    })?;
    Ok((program, args.to_vec()))
}

/// A relative entry of PATH is passed over: it would find a program in the repository.
fn locate(name: &str, path: &str) -> Option<PathBuf> {
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let places = match name.contains('/') {
        true => vec![Path::new(name).to_owned()],
        false => env::split_paths(path).map(|folder| folder.join(name)).collect(),
    };
    places.into_iter().filter(|file| file.is_absolute()).find(runs)
}
