//! The commits, branches and pull requests of sessions, and what they cost.

use kcap_api::{
    provenance::{CommitLink, PullRequest, RepoWork, SessionLinks},
    text::one_line,
};
use sqlx::QueryBuilder;

use super::reports::FOLLOWER;
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::{Filter, SessionRef},
};

const MOST_PULLS: usize = 1000;

/// Starts a query for commits that their sessions made themselves, with `r` the report and `s` the session.
macro_rules! commits {
    ($condition:literal) => {
        concat!(
            "select r.*, s.session_id from git_reports r join sessions s on s.id = r.session
             where r.sha is not null and is_original(s.id, (select key from events where thread = r.thread and seq = r.event_index))
             and ",
            $condition,
            " order by r.at, r.part"
        )
    };
}

/// Sums rows of `branch_turns` or `pull_turns`.
macro_rules! sums {
    () => {
        "count(distinct session) as session_count, count(*) as turn_count, max(at) as last_activity_at,
         sum(input_tokens)::bigint as input_tokens, sum(cache_read_tokens)::bigint as cache_read_tokens,
         sum(cache_write_tokens)::bigint as cache_write_tokens, sum(output_tokens)::bigint as output_tokens,
         sum(calls)::bigint as calls, sum(unpriced_calls)::bigint as unpriced_calls, sum(cost)::bigint as cost_usd"
    };
}

/// The hashes of the repositories that a `repo` filter names.
pub async fn repo_hashes(app: &App, repo: &str) -> Result<Vec<String>> {
    let mut sql = QueryBuilder::new("select distinct s.repo_hash from sessions s where s.repo_hash is not null");
    Filter { repo: Some(repo), ..Filter::default() }.push(&mut sql);
    Ok(sql.build_query_scalar().fetch_all(&app.db).await?)
}

/// The hash of the one recorded repository that a `repo` filter names.
pub async fn repo_hash(app: &App, repo: &str) -> Result<String> {
    match repo_hashes(app, repo).await?.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(ApiError::not_found(
            "no session is recorded in that repository; `kcap import` brings in your agents' history",
        )),
        _ => Err(ApiError::conflict(format!("{} names several repositories; write owner/name", one_line(repo, 80)))),
    }
}

/// Where an agent made this commit.
pub async fn commit(app: &App, repo_hash: Option<&str>, sha: &str) -> Result<Option<CommitLink>> {
    FOLLOWER.catch_up(app).await?;
    let sql = commits!("starts_with($1, r.sha) and coalesce(s.repo_hash = $2, true)");
    Ok(sqlx::query_as(sql).bind(sha).bind(repo_hash).fetch_optional(&app.db).await?)
}

/// The commits made in these turns, each given as its session and index.
pub async fn commits_in(app: &App, turns: &[(i32, i32)]) -> Result<Vec<CommitLink>> {
    let (sessions, turns): (Vec<i32>, Vec<i32>) = turns.iter().copied().unzip();
    let sql = commits!("(r.session, r.turn_index) in (select * from unnest($1::integer[], $2::integer[]))");
    Ok(sqlx::query_as(sql).bind(sessions).bind(turns).fetch_all(&app.db).await?)
}

/// Whether a session has a turn in a pull request of its repository. Postgres takes longer to plan this than most pages
/// take in all, so it is asked only about pull requests from the session's branches.
pub async fn worked_on(app: &App, session: i32, pull: i32) -> Result<bool> {
    let sql = "select exists (
                   select from pull_turns where repo_hash = (select repo_hash from sessions where id = $1) and number = $2 and session = $1
               )";
    Ok(sqlx::query_scalar(sql).bind(session).bind(pull).fetch_one(&app.db).await?)
}

/// The commits that a session made, and the pull requests that it worked on.
pub async fn made_by(app: &App, session: &SessionRef) -> Result<(Vec<CommitLink>, Vec<PullRequest>)> {
    #[derive(sqlx::FromRow)]
    struct Candidate {
        #[sqlx(flatten)]
        pull: PullRequest,
        opened_by: Option<i32>,
    }
    FOLLOWER.catch_up_with(app, session.id).await?;
    let commits = sqlx::query_as(commits!("r.session = $1")).bind(session.id).fetch_all(&app.db);
    let sql = "select * from known_pulls where repo_hash = (select repo_hash from sessions where id = $1)
                 and (opened_by = $1 or branch in (select branch from branch_sessions where session = $1 and not is_trunk(branch)))
               order by number";
    let candidates = sqlx::query_as::<_, Candidate>(sql).bind(session.id).fetch_all(&app.db);
    let ((commits, candidates), mut pulls) = (tokio::try_join!(commits, candidates)?, Vec::new());
    for Candidate { pull, opened_by } in candidates {
        if opened_by == Some(session.id) || worked_on(app, session.id, pull.number).await? {
            pulls.push(pull);
        }
    }
    Ok((commits, pulls))
}

pub async fn of_session(app: &App, session: &SessionRef) -> Result<SessionLinks> {
    let (commits, pull_requests) = made_by(app, session).await?;
    let sql = "select branch from branch_turns where session = $1 and branch is not null and repo_hash is not null group by branch order by min(turn)";
    Ok(SessionLinks {
        commits,
        pull_requests,
        branches: sqlx::query_scalar(sql).bind(session.id).fetch_all(&app.db).await?,
    })
}

pub async fn of_repo(app: &App, repo: &str) -> Result<RepoWork> {
    FOLLOWER.catch_up(app).await?;
    let hash = repo_hash(app, repo).await?;
    let branches = concat!(
        "select branch, ",
        sums!(),
        " from branch_turns where repo_hash = $1 and branch is not null group by branch order by last_activity_at desc"
    );
    let pulls = concat!(
        "select * from known_pulls p join (select number, ",
        sums!(),
        " from pull_turns where repo_hash = $1 group by number) t using (number) where p.repo_hash = $1 order by number desc"
    );
    let (branches, pull_requests) = tokio::try_join!(
        sqlx::query_as(branches).bind(&hash).fetch_all(&app.db),
        sqlx::query_as(pulls).bind(&hash).fetch_all(&app.db),
    )?;
    Ok(RepoWork { pull_requests, branches })
}

/// Keeps what a forge says about pull requests. What it leaves out stays as it was.
pub async fn note_pulls(app: &App, repo_hash: &str, mut pulls: Vec<PullRequest>) -> Result<()> {
    if pulls.len() > MOST_PULLS || pulls.iter().any(|pull| pull.number < 1) {
        return Err(ApiError::bad_request(format!(
            "send at most {MOST_PULLS} pull requests, each with a number from 1 up"
        )));
    }
    for pull in &mut pulls {
        for text in [&mut pull.url, &mut pull.title, &mut pull.branch, &mut pull.base].into_iter().flatten() {
            *text = one_line(&app.redactor().text(text), 500);
        }
        // The address becomes a link.
        pull.url.take_if(|url| !url.starts_with("https://") && !url.starts_with("http://"));
    }
    let sql = "
        with told as (
            select distinct on (n.number) $1::text as repo_hash, n.number, coalesce(n.url, p.url), coalesce(n.title, p.title),
                   coalesce(n.branch, p.branch), coalesce(n.base, p.base), coalesce(n.state, p.state),
                   case when n.state is null then p.closed_at else n.closed_at end
            from jsonb_populate_recordset(null::pull_requests, $2) n left join pull_requests p on p.repo_hash = $1 and p.number = n.number
        )
        insert into pull_requests (table told except table pull_requests)
        on conflict (repo_hash, number) do update set (url, title, branch, base, state, closed_at) =
            (excluded.url, excluded.title, excluded.branch, excluded.base, excluded.state, excluded.closed_at)
        returning number";
    let mut write = Write::begin(app).await?;
    let changed: Vec<i32> =
        sqlx::query_scalar(sql).bind(repo_hash).bind(sqlx::types::Json(pulls)).fetch_all(write.db()).await?;
    let sql = "select distinct session from pull_turns where repo_hash = $1 and number = any($2)";
    for session in sqlx::query_scalar(sql).bind(repo_hash).bind(changed).fetch_all(write.db()).await? {
        write.session_changed(ChangeKind::Session, session);
    }
    write.commit().await
}
