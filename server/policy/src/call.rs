//! A tool call, as far as rules look at it.

use std::path::{Component, Path, PathBuf};

use kcap_api::Action;
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq)]
pub enum ToolCall {
    /// A command line.
    Shell(String),
    /// The paths, absolute or from the working folder.
    FileEdit(Vec<String>),
    FileRead(Vec<String>),
    /// An address, or nothing for a web search.
    Network(String),
    Mcp {
        server: String,
        tool: String,
    },
    /// The tool's name.
    Other(String),
}

#[derive(Default, Deserialize)]
struct Input {
    command: Option<Line>,
    file_path: Option<String>,
    notebook_path: Option<String>,
    path: Option<String>,
    pattern: Option<String>,
    glob: Option<String>,
    url: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Text(String),
    Words(Vec<String>),
}

impl ToolCall {
    /// Reads a call of Claude Code's or Codex's from its tool's name and its input, which is JSON.
    pub fn of(tool: &str, input: &str) -> Self {
        if let Some((server, tool)) = tool.strip_prefix("mcp__").and_then(|name| name.split_once("__")) {
            return Self::Mcp { server: server.into(), tool: tool.into() };
        }
        let read = serde_json::from_str::<Input>(input).ok();
        let is_read = read.is_some();
        let input = read.unwrap_or_default();
        let path = input.file_path.or(input.notebook_path).or(input.path);
        let line = match input.command {
            Some(Line::Text(line)) => line,
            Some(Line::Words(words)) => shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default(),
            None => String::new(),
        };
        match tool {
            "Bash" => Self::Shell(line),
            "Monitor" if !line.is_empty() => Self::Shell(line),
            // Its quoting is not a POSIX shell's, so it can be denied but never allowed.
            "PowerShell" => Self::Shell(format!("pwsh; {line}")),
            "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => Self::FileEdit(path.into_iter().collect()),
            "apply_patch" => Self::FileEdit(patched_paths(&line)),
            "Read" | "NotebookRead" | "view_image" => Self::FileRead(path.into_iter().collect()),
            "Grep" | "Glob" | "LS" if is_read => {
                let folder = path.unwrap_or_else(|| ".".into());
                // The pattern of names can single out a file, or lead out of the folder.
                let names = if tool == "Glob" { input.pattern } else { input.glob };
                let names = names.filter(|names| !names.is_empty() && !names.starts_with('!'));
                let named = names.map(|names| Path::new(&folder).join(names).to_string_lossy().into_owned());
                Self::FileRead([folder].into_iter().chain(named).collect())
            }
            "Grep" | "Glob" | "LS" => Self::FileRead(Vec::new()),
            "WebFetch" | "WebSearch" | "web_search" => Self::Network(input.url.unwrap_or_default()),
            _ => Self::Other(tool.into()),
        }
    }

    pub fn action(&self) -> Action {
        match self {
            Self::Shell(_) => Action::Shell,
            Self::FileEdit(_) => Action::Edit,
            Self::FileRead(_) => Action::Read,
            Self::Network(_) => Action::Web,
            Self::Mcp { .. } => Action::Mcp,
            Self::Other(_) => Action::Other,
        }
    }

    /// Whether it puts a question or a plan to the user, who alone can answer.
    pub fn is_for_the_user(&self) -> bool {
        matches!(self, Self::Other(tool) if matches!(&**tool, "AskUserQuestion" | "ExitPlanMode" | "request_user_input" | "request_permissions"))
    }
}

fn patched_paths(patch: &str) -> Vec<String> {
    const HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    let named =
        |line: &str| HEADERS.iter().find_map(|header| Some(line.trim().strip_prefix(header)?.trim().to_owned()));
    patch.lines().filter_map(named).collect()
}

/// `path` from `cwd`, with `~`, `.` and `..` worked out and no look at the disk.
pub fn normal_path(path: &str, cwd: &Path, home: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in spelled_out(path, cwd, home).components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

pub(crate) fn spelled_out(path: &str, cwd: &Path, home: &Path) -> PathBuf {
    Path::new(path).strip_prefix("~").map_or_else(|_| cwd.join(path), |rest| home.join(rest))
}
