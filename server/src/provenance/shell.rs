//! The files that a shell command writes with text that is in the command: a here-document, `echo` or `printf`.

use std::path::PathBuf;

use kcap_api::{EditKind, FileEdit, Hunk};
use kcap_policy::shell::{Command, Script};

/// Text that is appended counts as a write too: neither says which of its lines are new.
pub fn edits(line: &str) -> Vec<FileEdit> {
    let (mut folder, mut piped, mut edits) = (PathBuf::new(), None, Vec::new());
    for command in &Script::parse(line).commands {
        let words: Vec<&str> = command.unwrapped().iter().map(String::as_str).collect();
        let teed = match words.as_slice() {
            ["cd", to] => {
                folder.push(to);
                &[]
            }
            ["tee", files @ ..] => files,
            _ => &[],
        };
        piped = printed(command, &words, piped.filter(|_| command.piped));
        let Some(text) = &piped else { continue };
        let files =
            command.writes.iter().map(String::as_str).chain(teed.iter().copied().filter(|file| !file.starts_with('-')));
        edits.extend(files.map(|file| FileEdit {
            path: folder.join(file).to_string_lossy().into_owned(),
            kind: EditKind::Write,
            hunks: vec![Hunk { old: String::new(), new: text.clone() }],
        }));
    }
    edits
}

/// What a command prints, where that is just text that it was given.
fn printed(command: &Command, words: &[&str], piped: Option<String>) -> Option<String> {
    let unescaped = |text: &str| {
        text.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\t", "\t")).collect::<Vec<_>>().join("\\")
    };
    match words {
        ["cat"] | ["cat", "-"] | ["tee", ..] => command.input.clone().or(piped),
        ["echo", "-e", text @ ..] => Some(unescaped(&text.join(" "))),
        ["echo", "-n", text @ ..] | ["echo", text @ ..] => Some(text.join(" ")),
        ["printf", "%s\\n" | "%s\n", lines @ ..] => Some(lines.join("\n")),
        ["printf", "%s", text] => Some((*text).to_owned()),
        ["printf", text] => Some(unescaped(text).replace("%%", "%")),
        _ => None,
    }
}
