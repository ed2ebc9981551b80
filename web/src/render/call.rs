//! What a tool call looks like, whether it was recorded or is being made by a hosted agent.

use kcap_api::{Action, FileEdit};

use super::{Markup, ShowText, diff};

/// Of a longer output, this much of each end is shown.
pub const END_BYTES: usize = 24_000;
/// Colouring more than this takes longer than it helps.
const MOST_HIGHLIGHTED_BYTES: usize = 60_000;

/// The name of its icon.
pub fn symbol(action: &Action) -> &'static str {
    match action {
        Action::Shell => "shell",
        Action::Read => "read",
        Action::Edit => "edit",
        Action::Search => "search",
        Action::Web => "web",
        Action::Subagent => "subagent",
        Action::Plan => "plans",
        Action::Ask => "why",
        Action::Mcp | Action::Other => "tool",
    }
}

/// How many lines the edits add and remove, if there are any.
pub fn lines_changed(edits: &[FileEdit]) -> Option<(i32, i32)> {
    edits.iter().map(FileEdit::line_counts).reduce(|sum, counts| (sum.0 + counts.0, sum.1 + counts.1))
}

/// A path from a session's folder, if it is inside it.
pub fn relative<'a>(cwd: Option<&str>, path: &'a str) -> &'a str {
    cwd.and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix('/')).unwrap_or(path)
}

/// An edit's diff, named from a session's folder.
pub fn diff_in(cwd: Option<&str>, edit: &FileEdit) -> Markup {
    diff(&FileEdit { path: relative(cwd, &edit.path).into(), ..edit.clone() })
}

/// Text for a `<pre>`, without the sequences that colour it in a terminal.
pub fn printed(text: &str, language: &str) -> Markup {
    let mut pieces = text.trim_end().split("\x1b[");
    let start = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or(piece, |(_, rest)| rest));
    let plain: String = std::iter::once(start).chain(rest).collect();
    plain.highlighted(if plain.len() > MOST_HIGHLIGHTED_BYTES { "" } else { language })
}
