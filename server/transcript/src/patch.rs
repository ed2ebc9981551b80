//! Reads the edits in a unified diff, in the `apply_patch` format and in search and replace blocks.

use kcap_api::{EditKind, FileEdit, Hunk};

const HEADERS: [(&str, EditKind); 3] =
    [("Add File: ", EditKind::Write), ("Update File: ", EditKind::Edit), ("Delete File: ", EditKind::Delete)];

pub const SEARCH: &str = "<<<<<<< SEARCH\n";

pub fn replacements(blocks: &str) -> Vec<Hunk> {
    let hunk = |block: &str| {
        let (old, new) = block.split_once(">>>>>>> REPLACE")?.0.split_once("=======\n")?;
        Some(Hunk { old: old.into(), new: new.into() })
    };
    blocks.split(SEARCH).filter_map(hunk).collect()
}

pub fn edits(patch: &str) -> Vec<FileEdit> {
    let mut edits: Vec<FileEdit> = Vec::new();
    for line in patch.lines() {
        let Some(directive) = line.strip_prefix("*** ") else {
            if let Some(edit) = edits.last_mut() {
                add_line(&mut edit.hunks, line);
            }
            continue;
        };
        if let Some((path, kind)) = HEADERS.iter().find_map(|&(head, kind)| Some((directive.strip_prefix(head)?, kind)))
        {
            edits.push(FileEdit { path: path.trim().into(), kind, hunks: Vec::new() });
        } else if let Some(path) = directive.strip_prefix("Move to: ") {
            move_last(&mut edits, path.trim());
        } else if directive.starts_with("End Patch") {
            break;
        }
    }
    edits
}

/// Makes the last edit the removal of its file, and an edit of the file at `path`.
pub fn move_last(edits: &mut Vec<FileEdit>, path: &str) {
    if let Some(origin) = edits.last_mut() {
        let moved = FileEdit { path: path.into(), kind: origin.kind, hunks: std::mem::take(&mut origin.hunks) };
        origin.kind = EditKind::Delete;
        edits.push(moved);
    }
}

/// The hunks of one file's unified diff, with their context lines on both sides.
pub fn hunks(diff: &str) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    diff.lines().skip_while(|line| !line.starts_with("@@")).for_each(|line| add_line(&mut hunks, line));
    hunks
}

fn add_line(hunks: &mut Vec<Hunk>, line: &str) {
    if hunks.last().is_none_or(|last| line.starts_with("@@") && *last != Hunk::default()) {
        hunks.push(Hunk::default());
    }
    let (Some(hunk), (sign, text)) = (hunks.last_mut(), line.split_at_checked(1).unwrap_or((" ", line))) else {
        return;
    };
    if matches!(sign, " " | "-") {
        hunk.old.extend([text, "\n"]);
    }
    if matches!(sign, " " | "+") {
        hunk.new.extend([text, "\n"]);
    }
}
