//! A file's edit as a unified diff.

use std::{fmt::Write, time::Duration};

use kcap_api::{EditKind, FileEdit};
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
