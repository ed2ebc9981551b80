//! Attaching sessions to the work items that their branches and pull requests name.

use std::{collections::HashSet, time::Duration};

use kcap_api::{Repo, work::LinkSource};

use super::{items, keys::Key};
use crate::{
    App, Result,
    changes::{self, Write},
};

/// How often the place in the log is stored. Reading a change twice adds nothing.
const SAVE_EVERY: i64 = 500;

/// A branch that a session worked on, or with a number a pull request.
#[derive(sqlx::FromRow)]
struct Clue {
    session: i32,
    repo_owner: Option<String>,
    repo_name: Option<String>,
    branch: Option<String>,
    number: Option<i32>,
    title: Option<String>,
    /// The keys of the items that it is attached to, or was detached from.
    known: Vec<String>,
}

impl Clue {
    /// The issues first, then the pull request.
    fn keys(&self, projects: &HashSet<String>) -> Vec<Key> {
        let repo = self.repo_owner.as_ref().zip(self.repo_name.as_ref()).map(|(owner, name)| Repo::new(owner, name));
        let mut keys = Key::in_branch(self.branch.as_deref().unwrap_or_default(), repo.as_ref(), projects);
        if let Some((repo, number)) = repo.zip(self.number) {
            keys.extend(Key::in_title(self.title.as_deref().unwrap_or_default(), &repo, projects));
            keys.push(Key::Pull(repo, number));
        }
        keys
    }
}

pub(super) async fn follow(app: App) -> Result<()> {
    let stored: String = sqlx::query_scalar("select cursor from work_reading").fetch_one(&app.db).await?;
    let (mut head, mut cursor, mut saved) = (app.head.subscribe(), changes::resume_point(&app, &stored).await?, 0);
    loop {
        app.traffic.lull(Duration::from_millis(400), Duration::from_secs(5)).await;
        let latest = *head.borrow_and_update();
        attach(&app, clues(&app, cursor, latest).await?).await?;
        if cursor.is_none() || latest - saved >= SAVE_EVERY {
            sqlx::query("update work_reading set cursor = $1")
                .bind(changes::cursor(&app, latest))
                .execute(&app.db)
                .await?;
            saved = latest;
        }
        cursor = Some(latest);
        if head.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// Of the sessions that changed after `cursor`; of all, if the log no longer reaches back to it.
async fn clues(app: &App, cursor: Option<i64>, latest: i64) -> Result<Vec<Clue>> {
    let sql = "
        with changed as (
            select id, repo_hash, repo_owner, repo_name,
                   array(select distinct branch from branch_sessions where session = s.id and not is_trunk(branch)) as branches
            from sessions s
            where listed and (
                (select coalesce($1 < pruned_through, true) from archive) or id in (select session from changes where id > $1 and id <= $2)
            )
        ), clues as (
            select id, unnest(branches) as branch, null::integer as number, null as title from changed
            union all
            select s.id, p.branch, p.number, p.title
            from changed s join known_pulls p on p.repo_hash = s.repo_hash and (p.opened_by = s.id or p.branch = any(s.branches))
            where exists (select from pull_turns t where t.repo_hash = p.repo_hash and t.number = p.number and t.session = s.id offset 0)
        )
        select id as session, s.repo_owner, s.repo_name, c.branch, c.number, c.title,
               array(select k.key from work_links l join work_keys k using (item) where l.session = s.id) as known
        from clues c join changed s using (id) order by id, c.number nulls first";
    Ok(sqlx::query_as(sql).bind(cursor).bind(latest).fetch_all(&app.db).await?)
}

async fn attach(app: &App, clues: Vec<Clue>) -> Result<()> {
    if clues.is_empty() {
        return Ok(());
    }
    let sql = "select distinct split_part(key, '-', 1) from work_keys where strpos(key, '/') = 0";
    let mut projects: HashSet<String> = sqlx::query_scalar(sql).fetch_all(&app.db).await?.into_iter().collect();
    // One import may bring both a project's first key and others in lower case.
    for key in clues.iter().flat_map(|clue| clue.keys(&HashSet::new())) {
        if let Key::Tracker(key) = key {
            projects.extend(key.split('-').next().map(str::to_owned));
        }
    }
    for clue in clues {
        let keys = clue.keys(&projects);
        if keys.iter().all(|key| clue.known.contains(&key.name())) {
            continue;
        }
        let source = if clue.number.is_some() { LinkSource::PullRequest } else { LinkSource::Branch };
        let (mut write, mut first) = (Write::begin(app).await?, None);
        let sql = "select exists (select from sessions where id = $1)";
        if !sqlx::query_scalar::<_, bool>(sql).bind(clue.session).fetch_one(write.db()).await? {
            continue;
        }
        for key in &keys {
            // A pull request belongs to the issue that it names, and is an item of its own only if it names none.
            let item = items::keyed(write.db(), key, first.filter(|_| matches!(key, Key::Pull(..)))).await?;
            items::attach(&mut write, item, clue.session, source, clue.title.as_deref()).await?;
            first.get_or_insert(item);
        }
        write.commit().await?;
    }
    Ok(())
}
