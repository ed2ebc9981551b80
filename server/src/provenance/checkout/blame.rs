//! The question about a file of the working tree.

use std::collections::HashMap;

use kcap_api::{
    Time,
    provenance::{Blamed, Commit, FileQuestion, Lines},
    text::{counted, one_line},
};

use super::{Checkout, diff, is_hash, unquoted};
use crate::{ApiError, Result};

/// History is read for this many lines on each side of those asked about.
const MARGIN: usize = 200;
/// The changes of this many commits show what partial edits replaced.
const MOST_COMMITS: usize = 60;

impl Checkout {
    /// `path` is from the top of the working tree. Without `lines`, the whole file is asked about.
    pub async fn file(&self, path: &str, lines: Option<Lines>) -> Result<FileQuestion> {
        let text = self.read(path)?;
        let length = text.lines().count();
        if let Some(lines) = lines.filter(|lines| lines.first > length) {
            let (path, length) = (one_line(path, 200), counted(length, "line"));
            return Err(ApiError::bad_request(format!("{path} has {length}, so there is no line {}", lines.first)));
        }
        let asked = lines.unwrap_or(Lines { first: 1, last: length });
        let mut question = FileQuestion { path: path.into(), text, asked: vec![asked], ..FileQuestion::default() };
        let range = format!(
            "-L{},{}",
            asked.first.saturating_sub(MARGIN).max(1),
            asked.last.saturating_add(MARGIN).min(length)
        );
        let blame = ["blame", "--incremental", "-w", "--no-textconv", "--ignore-revs-file=", &range, "--", path];
        let pending = [&diff::PLAIN[..], &["-U3", "HEAD", "--", path]].concat();
        let pending = [&["diff"][..], &pending].concat();
        let (blame, pending) = tokio::try_join!(self.git(&blame), self.git(&pending))?;
        match blame {
            Some(blame) => read_blame(&blame, &mut question),
            None => question.history.push(Blamed { lines: Lines { first: 1, last: length }, commit: None }),
        }

        let distance =
            |lines: Lines| lines.first.saturating_sub(asked.last).max(asked.first.saturating_sub(lines.last));
        let near = question.history.iter().filter(|blamed| distance(blamed.lines) <= 3);
        let mut commits: Vec<_> = near.filter_map(|blamed| blamed.commit.as_ref()).collect();
        commits.sort_by_key(|commit| (commit.committed_at, &commit.sha));
        commits.dedup();
        let mut changes = String::new();
        if !commits.is_empty() {
            let mut show = [&["show", "--format=", "--no-show-signature", "-U3"][..], &diff::PLAIN].concat();
            show.extend(commits[commits.len().saturating_sub(MOST_COMMITS)..].iter().map(|commit| commit.sha.as_str()));
            show.extend(["--", path].into_iter().chain(question.former_paths.iter().map(String::as_str)));
            changes = self.git(&show).await?.unwrap_or_default();
        }
        let changes = diff::read(&(changes + &pending.unwrap_or_default()));
        question.earlier = changes.into_iter().flat_map(|change| change.earlier).collect();
        Ok(question)
    }
}

/// Each entry names a commit and a range, describes the commit if it is new, and ends with the file's name then.
fn read_blame(blame: &str, question: &mut FileQuestion) {
    let mut commits = HashMap::<&str, Commit>::new();
    let (mut sha, mut lines) = ("", Lines { first: 0, last: 0 });
    for (key, value) in blame.lines().filter_map(|line| line.split_once(' ')) {
        let time = || {
            value
                .parse::<i64>()
                .ok()
                .and_then(|seconds| Time::from_millis(seconds.checked_mul(1000)?))
                .unwrap_or_default()
        };
        match key {
            "author-time" => commits.entry(sha).or_default().authored_at = time(),
            "committer-time" => commits.entry(sha).or_default().committed_at = time(),
            "filename" => {
                let is_committed = sha.bytes().any(|digit| digit != b'0');
                let commit =
                    commits.get(sha).filter(|_| is_committed).map(|times| Commit { sha: sha.into(), ..times.clone() });
                question.history.push(Blamed { lines, commit });
                let name = unquoted(value);
                if name != question.path && !question.former_paths.contains(&name) {
                    question.former_paths.push(name);
                }
            }
            _ if is_hash(key) => {
                let numbers: Vec<usize> = value.split(' ').filter_map(|number| number.parse().ok()).collect();
                if let [_, first, count] = numbers[..] {
                    (sha, lines) = (key, Lines { first, last: first + count.saturating_sub(1) });
                }
            }
            _ => {}
        }
    }
}
