//! Attaching sessions to the work items that their branches and pull requests name.

use std::collections::HashSet;

use kcap_api::{Repo, work::LinkSource};

use super::{items, keys::Key};
use crate::{App, Result, changes::Write, provenance::links};

/// A branch that a session worked on, or with a number a pull request that it may have.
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

async fn clues(app: &App, sessions: &[i32]) -> Result<Vec<Clue>> {
    let sql = "
        with changed as (
            select id, repo_hash, repo_owner, repo_name,
                   array(select distinct branch from branch_sessions where session = s.id and not is_trunk(branch)) as branches
            from sessions s where listed and id = any($1)
        ), pulls as materialized (
            select * from known_pulls where repo_hash = any(array(select distinct repo_hash from changed))
        ), clues as (
            select id, unnest(branches) as branch, null::integer as number, null as title from changed
            union all
            select s.id, p.branch, p.number, p.title
            from changed s join pulls p on p.repo_hash = s.repo_hash and (p.opened_by = s.id or p.branch = any(s.branches))
        )
        select id as session, s.repo_owner, s.repo_name, c.branch, c.number, c.title,
               array(select k.key from work_links l join work_keys k using (item) where l.session = s.id) as known
        from clues c join changed s using (id) order by id, c.number nulls first";
    Ok(sqlx::query_as(sql).bind(sessions).fetch_all(&app.db).await?)
}

pub(super) async fn attach(app: &App, sessions: &[i32]) -> Result<()> {
    let clues = clues(app, sessions).await?;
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
        if let Some(pull) = clue.number
            && !links::worked_on(app, clue.session, pull).await?
        {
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
