//! What `kcap import --discover` reports: the sessions on disk, by repository, folder, agent and age.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::tz::TimeZone;
use kcap_api::Time;
use serde::Serialize;

use super::survey::{Session, Survey};

/// The ages, in days, that sessions are counted within. One more window holds everything.
const WINDOWS: [u32; 3] = [7, 30, 90];

#[derive(Serialize)]
pub struct Discovery {
    /// Of all that `--all` would take.
    #[serde(flatten)]
    pub total: Counts,
    pub repositories: Vec<Repository>,
    pub unmatched_sessions: usize,
    pub unmatched_folders: Vec<Folder>,
    /// Kept out by `kcap ignore`, `kcap allow` or the repository lists, and counted nowhere else.
    pub excluded_sessions: usize,
    /// What is wrong with each file that could not be read.
    pub unreadable: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Repository {
    pub repo: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize)]
pub struct Folder {
    /// Null for sessions that recorded none.
    pub folder: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize)]
pub struct Counts {
    pub sessions: usize,
    pub last_started_at: Option<Time>,
    pub windows: Vec<Window>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vendors: BTreeMap<&'static str, Counts>,
}

#[derive(Serialize)]
pub struct Window {
    /// What to give `--since`. Null stands for everything.
    pub since: Option<Time>,
    pub sessions: usize,
}

impl Discovery {
    pub(super) fn new(Survey { sessions, summary }: Survey) -> Self {
        let now = Time::now().0.to_zoned_datetime(TimeZone::system());
        let starts = WINDOWS.map(|days| now.saturating_sub(jiff::Span::new().days(days)).start_of_day().ok());
        let windows: Vec<_> =
            starts.into_iter().map(|day| day.map(|day| Time(day.timestamp()))).chain([None]).collect();
        let count = |sessions: Vec<&Session>| {
            let by_agent = grouped(&sessions, |session| Some(session.harness.id()));
            let vendors = by_agent.into_iter().map(|(id, sessions)| (id, Counts::of(&sessions, &windows))).collect();
            Counts { vendors, ..Counts::of(&sessions, &windows) }
        };
        let taken: Vec<_> = sessions.iter().filter(|session| session.exclusion.is_none()).collect();
        let by_repo = grouped(&taken, |session| session.place.workspace.repo.as_ref().map(ToString::to_string));
        let by_folder = grouped(&taken, |session| {
            let workspace = &session.place.workspace;
            workspace.repo.is_none().then(|| workspace.cwd.clone())
        });
        let mut repositories: Vec<_> =
            by_repo.into_iter().map(|(repo, own)| Repository { repo, counts: count(own) }).collect();
        let mut folders: Vec<_> =
            by_folder.into_iter().map(|(folder, own)| Folder { folder, counts: count(own) }).collect();
        repositories.sort_by_key(|repository| Reverse(repository.counts.last_started_at));
        folders.sort_by_key(|folder| Reverse(folder.counts.last_started_at));
        Self {
            excluded_sessions: sessions.len() - taken.len(),
            total: count(taken),
            repositories,
            unmatched_sessions: folders.iter().map(|folder| folder.counts.sessions).sum(),
            unmatched_folders: folders,
            unreadable: summary.failures,
        }
    }
}

impl Counts {
    fn of(sessions: &[&Session], windows: &[Option<Time>]) -> Self {
        let starts = || sessions.iter().map(|session| Some(session.started_at));
        let window =
            |&since: &Option<Time>| Window { since, sessions: starts().filter(|&start| start >= since).count() };
        Self {
            sessions: sessions.len(),
            last_started_at: starts().flatten().max(),
            windows: windows.iter().map(window).collect(),
            vendors: BTreeMap::new(),
        }
    }
}

fn grouped<'a, K: Ord>(sessions: &[&'a Session], key: impl Fn(&Session) -> Option<K>) -> BTreeMap<K, Vec<&'a Session>> {
    let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
    for &session in sessions {
        if let Some(key) = key(session) {
            groups.entry(key).or_default().push(session);
        }
    }
    groups
}
