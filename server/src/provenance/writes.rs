//! Finding the recorded calls that wrote a file, wherever its repository was at the time.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use futures_util::StreamExt;
use kcap_api::{
    Action, FileEdit, Time,
    provenance::{FileQuestion, WhyQuestion},
};

use super::{lines::File, narrow, shell};
use crate::{
    App, Result,
    sessions::events::{self, Located, Span},
};

/// Of more calls than this, the oldest are left out.
const MOST_CALLS: usize = 5000;
/// Events that lie far apart each need a block of the archive, so only so many are read at a time.
const EVENTS_AT_ONCE: usize = 24;

/// A call that succeeded and that its session did not inherit.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Call {
    pub session: i32,
    pub thread: i32,
    pub seq: i32,
    pub turn: i32,
    pub at: Time,
    cwd: Option<String>,
    root: Option<String>,
    in_repo: bool,
    /// A path that it edits. Null where only its text tells.
    path: Option<String>,
    pub lines_added: Option<i32>,
}

/// One file's part of a call. The edit's path is absolute.
pub struct Write {
    pub call: Call,
    pub edit: FileEdit,
    pub result: Option<i32>,
}

impl Call {
    fn absolute(&self, path: &str) -> String {
        absolute(self.cwd.as_deref(), path)
    }

    /// `path` from the top of the repository that is asked about, if that can be told.
    pub fn relative<'a>(&self, path: &'a str, question: &WhyQuestion) -> Option<&'a str> {
        let own = self.root.as_deref().filter(|_| self.in_repo);
        own.into_iter().chain([question.root.as_str()]).find_map(|root| below(root, path))
    }

    /// Whether `path` is the file, under one of its names.
    pub fn is_about(&self, path: &str, question: &WhyQuestion, file: &FileQuestion) -> bool {
        let mut names = file.former_paths.iter().chain([&file.path]);
        match self.relative(path, question) {
            Some(relative) => names.any(|name| name == relative),
            None => self.in_repo && names.any(|name| Path::new(path).ends_with(name)),
        }
    }
}

pub fn absolute(cwd: Option<&str>, path: &str) -> String {
    let mut whole = PathBuf::new();
    for part in Path::new(cwd.unwrap_or("/")).join(path).components() {
        match part {
            Component::ParentDir => _ = whole.pop(),
            part => whole.push(part),
        }
    }
    whole.to_string_lossy().into_owned()
}

/// `path` within the working tree at `root`, or within a worktree that an agent made inside it.
pub fn below<'a>(root: &str, path: &'a str) -> Option<&'a str> {
    let inside = path.strip_prefix(root.trim_end_matches('/'))?.strip_prefix('/')?;
    let nested = inside.split_once("worktrees/").filter(|(above, _)| above.starts_with('.'));
    Some(nested.and_then(|(_, worktree)| worktree.split_once('/')).map_or(inside, |(_, inside)| inside))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What an invocation wrote, through an editing tool or through the shell.
fn edits_of(located: Located) -> Vec<FileEdit> {
    match (located.event.action, located.whole_target) {
        (Some(Action::Shell), Some(command)) if located.event.edits.is_empty() => shell::edits(&command),
        _ => located.event.edits,
    }
}

/// The writes of the files in question, oldest first.
pub async fn of_files(app: &App, question: &WhyQuestion, files: &[File<'_>]) -> Result<Vec<Write>> {
    let paths =
        question.files.iter().flat_map(|file| file.former_paths.iter().chain(&file.moved_from).chain([&file.path]));
    let names = paths.map(|path| file_name(path).replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"));
    let mut calls = calls(app, question, &names.collect::<Vec<_>>(), &[]).await?;
    calls.retain(|call| match &call.path {
        Some(path) => {
            let path = call.absolute(path);
            question.files.iter().any(|file| call.is_about(&path, question, file) || file.moved_from.contains(&path))
        }
        None => {
            let is_near =
                |cwd: &String| Path::new(&question.root).starts_with(cwd) || Path::new(cwd).starts_with(&question.root);
            call.in_repo
                || call.cwd.as_ref().is_some_and(is_near)
                || question.files.iter().any(|file| !file.moved_from.is_empty())
        }
    });
    narrow::keep_relevant(app, question, files, &mut calls)?;
    read(app, calls).await
}

/// The writes of these invocations, each given as its thread and index.
pub async fn of_events(app: &App, question: &WhyQuestion, events: &[(i32, i32)]) -> Result<Vec<Write>> {
    read(app, calls(app, question, &[], events).await?).await
}

async fn calls(app: &App, question: &WhyQuestion, names: &[String], events: &[(i32, i32)]) -> Result<Vec<Call>> {
    // A command that writes a file and then fails a test has still written it. A folder that moved has lost its
    // repository, or has another hash if it has no remote.
    let sql = "
        with named as (
            select thread, seq, path, lines_added from edits where $3 <> '{}' and path like any($3)
            union all select thread, seq, null, null from writing_commands where $3 <> '{}' and label like any($4)
            union all select *, null, null from unnest($5::integer[], $6::integer[])
        )
        select n.*, t.session, e.turn, e.at, s.cwd, s.root, coalesce(s.repo_hash = $1, false) as in_repo
        from named n join threads t on t.id = n.thread join sessions s on s.id = t.session,
        lateral (select * from events where thread = n.thread and seq = n.seq offset 0) e
        where (s.repo_hash = $1 or s.repo_hash is null or starts_with(s.repo_owner, 'local~') or s.root = $2 or starts_with(n.path, $2))
          and (e.action = 'shell' and n.path is null
               or not exists (select from events r where r.thread = e.thread and r.invocation = e.seq and r.is_error offset 0))
          and (s.origin is null and s.forked_from is null or is_original(s.id, e.key))
        order by e.at, n.thread, n.seq";
    let (threads, indexes): (Vec<i32>, Vec<i32>) = events.iter().copied().unzip();
    let patterns = |end: &str| names.iter().map(|name| format!("%{name}{end}")).collect::<Vec<_>>();
    let query = sqlx::query_as(sql).bind(&question.repo).bind(&question.root).bind(patterns("")).bind(patterns("%"));
    Ok(query.bind(threads).bind(indexes).fetch_all(&app.db).await?)
}

async fn read(app: &App, mut calls: Vec<Call>) -> Result<Vec<Write>> {
    calls.dedup_by_key(|call| (call.thread, call.seq));
    calls.drain(..calls.len().saturating_sub(MOST_CALLS));
    let mut found = read_events(app, calls.iter().map(|call| (call.thread, call.seq))).await?;
    let mut writes = Vec::new();
    for call in calls {
        let Some(located) = found.remove(&(call.thread, call.seq)) else { continue };
        let result = located.event.outcome.map(|outcome| outcome.result_index);
        for edit in edits_of(located) {
            writes.push(Write {
                edit: FileEdit { path: call.absolute(&edit.path), ..edit },
                call: call.clone(),
                result,
            });
        }
    }
    Ok(writes)
}

/// Events by their thread and index.
pub async fn read_events(app: &App, events: impl Iterator<Item = (i32, i32)>) -> Result<HashMap<(i32, i32), Located>> {
    // In the archive's order, each block is unpacked once.
    let events: std::collections::BTreeSet<_> = events.collect();
    let spans: Vec<_> = events.into_iter().map(|(thread, index)| Span::one(thread, index)).collect();
    let batches = spans.chunks(EVENTS_AT_ONCE).map(<[Span]>::to_vec).collect();
    let (mut batches, mut found) = (events::read_ahead(app, batches, &[]), HashMap::new());
    while let Some(batch) = batches.next().await {
        found.extend(batch?.into_iter().map(|located| ((located.thread, located.event.index), located)));
    }
    Ok(found)
}
