//! Edits to files as unified diffs.

use std::{fmt::Write, time::Duration};

use kcap_api::{EditKind, FileEdit, Hunk};
use similar::{ChangeTag, TextDiff};

use super::{Markup, ShowNumber, escaped, highlight};

const CONTEXT_LINES: usize = 3;
const MOST_LINES: usize = 3000;

pub fn diff(edit: &FileEdit) -> Markup {
    let (added, removed) = edit.line_counts();
    let note = match edit.kind {
        EditKind::Write => r#"<span class="badge">whole file</span>"#,
        EditKind::Delete => r#"<span class="badge bad">deleted</span>"#,
        EditKind::Edit => "",
    };
    let mut html = format!(
        r#"<figure class="diff"><figcaption><span class="path">{}</span>{note}<span class="added">+{added}</span><span class="removed">−{removed}</span></figcaption><div class="lines">"#,
        escaped(&edit.path)
    );
    let mut lines = 0;
    for hunk in &edit.hunks {
        // Otherwise a last line differs from itself once something follows it.
        let ended =
            |text: &str| if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
        let (old, new) = (ended(&hunk.old), ended(&hunk.new));
        let changes = TextDiff::configure().timeout(Duration::from_millis(20)).diff_lines(old.as_str(), new.as_str());
        for group in changes.grouped_ops(CONTEXT_LINES) {
            if (1..MOST_LINES).contains(&lines) {
                html.push_str("<hr>");
            }
            for change in group.iter().flat_map(|step| changes.iter_changes(step)) {
                lines += 1;
                let tag = match change.tag() {
                    _ if lines > MOST_LINES => continue,
                    ChangeTag::Insert => "ins",
                    ChangeTag::Delete => "del",
                    ChangeTag::Equal => "div",
                };
                let code = highlight::render(change.value().trim_end_matches(['\r', '\n']), &edit.path);
                let _ = write!(html, "<{tag}>{code}</{tag}>");
            }
        }
    }
    if lines > MOST_LINES {
        let _ = write!(html, r#"<div class="muted">… and {}</div>"#, (lines - MOST_LINES).counted("more line"));
    }
    Markup(html + "</div></figure>")
}

/// Each file of `git diff`'s output whose lines changed.
pub fn patch(text: &str) -> Markup {
    text.split("\ndiff --git ").filter_map(edit_of).map(|edit| diff(&edit)).collect()
}

fn edit_of(section: &str) -> Option<FileEdit> {
    let mut parts = section.split("\n@@ ");
    let header = parts.next()?;
    let side = |mark: &str| {
        let name = header.lines().find_map(|line| line.strip_prefix(mark))?.trim_end_matches('\t').trim_matches('"');
        (name != "/dev/null").then_some(name.split_once('/')?.1)
    };
    let (path, kind) = side("+++ ").map(|path| (path, EditKind::Edit)).or(side("--- ").zip(Some(EditKind::Delete)))?;
    let hunk = |part: &str| {
        let marked = |mark: char| {
            part.lines()
                .skip(1)
                .filter_map(|line| line.strip_prefix([' ', mark]))
                .flat_map(|line| [line, "\n"])
                .collect()
        };
        Hunk { old: marked('-'), new: marked('+') }
    };
    Some(FileEdit { path: path.into(), kind, hunks: parts.map(hunk).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_a_patchs_headers_stay_lines() {
        let text = "diff --git a/a b.sql b/a b.sql\n--- a/a b.sql\t\n+++ b/a b.sql\t\n@@ -1,2 +1,2 @@ fn\n same\n--- old\n+++ new\n\
                    \\ No newline at end of file\ndiff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-@@ x\n\
                    diff --git a/i.png b/i.png\nBinary files a/i.png and b/i.png differ\n";
        let edits: Vec<_> = text.split("\ndiff --git ").filter_map(edit_of).collect();
        let edit = |path: &str, kind, old: &str, new: &str| FileEdit {
            path: path.into(),
            kind,
            hunks: vec![Hunk { old: old.into(), new: new.into() }],
        };
        let changed = edit("a b.sql", EditKind::Edit, "same\n-- old\n", "same\n++ new\n");
        assert_eq!(edits, [changed, edit("gone", EditKind::Delete, "@@ x\n", "")]);
    }
}
