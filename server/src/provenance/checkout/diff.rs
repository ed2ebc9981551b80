//! The question about the lines that a commit or a branch added.

use kcap_api::{
    Time,
    provenance::{Blamed, Commit, FileQuestion, Lines},
};

use super::{Checkout, unquoted};
use crate::{ApiError, Result, provenance::why::MOST_FILES};

/// Keeps the user's settings from changing the form of a diff.
pub const PLAIN: [&str; 7] =
    ["--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--src-prefix=a/", "--dst-prefix=b/", "-M"];
/// Of text in one question, which has to fit in a request.
const MOST_BYTES: usize = 4 << 20;

impl Checkout {
    /// The files to which `head` adds lines since `base`, or else since its first parent, and those that were left out.
    /// Both are hashes from [`Checkout::resolve`].
    pub async fn change(&self, base: Option<&str>, head: &str) -> Result<(Vec<FileQuestion>, Vec<String>)> {
        let mut diff =
            base.map_or_else(|| vec!["show", "--format=", "--first-parent", "--no-show-signature"], |_| vec!["diff"]);
        diff.extend(PLAIN.into_iter().chain(["-U1000000"]).chain(base).chain([head, "--"]));
        let times = ["show", "--no-patch", "--no-show-signature", "--format=%at %ct", head, "--"];
        let (diff, times) = tokio::try_join!(self.git(&diff), self.git(&times))?;
        let diff = diff.ok_or_else(|| ApiError::bad_request(format!("git cannot show the changes of {head}")))?;
        let times = times.unwrap_or_default();
        let mut times = times
            .split_whitespace()
            .filter_map(|seconds| Time::from_millis(seconds.parse::<i64>().ok()?.checked_mul(1000)?));
        let (authored_at, committed_at) = (times.next().unwrap_or_default(), times.next().unwrap_or_else(Time::now));
        let commit = Commit { sha: head.into(), authored_at, committed_at };

        let mut files = read(&diff);
        files.retain(|file| !file.asked.is_empty());
        let size = |file: &FileQuestion| {
            file.text.len() + file.earlier.iter().map(String::len).sum::<usize>() + 200 * file.asked.len()
        };
        files.sort_by_key(size);
        let mut bytes = 0;
        let fitting = files.iter().take(MOST_FILES).take_while(|file| {
            bytes += size(file);
            bytes <= MOST_BYTES
        });
        let skipped = files.split_off(fitting.count()).into_iter().map(|file| file.path).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        for file in &mut files {
            // The other lines are older than any edit that could have made this change.
            let older = Blamed { lines: Lines { first: 1, last: usize::MAX }, commit: Some(Commit::default()) };
            let added = file.asked.iter().map(|&lines| Blamed { lines, commit: Some(commit.clone()) });
            file.history = std::iter::once(older).chain(added).collect();
        }
        Ok((files, skipped))
    }
}

/// Each file of a diff: its hunks' new text, which of those lines are added, and each hunk's old text.
pub fn read(diff: &str) -> Vec<FileQuestion> {
    let (mut files, mut in_hunk, mut length) = (Vec::<FileQuestion>::new(), false, 0);
    for line in diff.lines() {
        if line.starts_with("diff ") {
            files.push(FileQuestion::default());
            (in_hunk, length) = (false, 0);
        }
        let Some(file) = files.last_mut() else { continue };
        let path = |mark: &str, side: &str| {
            Some(unquoted(line.strip_prefix(mark)?.trim_end_matches('\t')).strip_prefix(side)?.to_owned())
        };
        if line.starts_with("@@ ") {
            in_hunk = true;
            file.earlier.push(String::new());
        } else if !in_hunk {
            file.former_paths.extend(path("rename from ", ""));
            file.path = path("+++ ", "b/").unwrap_or_else(|| std::mem::take(&mut file.path));
        } else {
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", ""));
            if let (" " | "-", Some(old)) = (sign, file.earlier.last_mut()) {
                old.extend([text, "\n"]);
            }
            if matches!(sign, " " | "+") {
                file.text.extend([text, "\n"]);
                length += 1;
            }
            match (sign, file.asked.last_mut()) {
                ("+", Some(lines)) if lines.last + 1 == length => lines.last = length,
                ("+", _) => file.asked.push(Lines { first: length, last: length }),
                _ => {}
            }
        }
    }
    files
}
