//! Reviewing a pull request or a branch through the turns that worked on it.

mod digest;
mod files;
mod markdown;

use std::collections::{BTreeMap, BTreeSet};

pub use digest::review;
pub use files::{file_context, files, search};
use kcap_api::{
    Spend,
    provenance::{PullRequest, ReviewQuery, ReviewedSession, Subject},
    text::one_line,
};
pub use markdown::markdown;

use super::{links, reports};
use crate::{ApiError, App, Result, sessions};

/// The turns under review.
pub struct Scope {
    pub pull_request: Option<PullRequest>,
    pub branch: Option<String>,
    /// Oldest first.
    pub sessions: Vec<ReviewedSession>,
    /// Each as its session's row and its index, in order.
    turns: Vec<(i32, i32)>,
}

#[derive(sqlx::FromRow)]
struct Turn {
    session: i32,
    turn: i32,
    #[sqlx(flatten)]
    spend: Spend,
}

#[derive(sqlx::FromRow)]
struct KnownPull {
    repo_hash: String,
    #[sqlx(flatten)]
    pull: PullRequest,
}

/// Starts a query with `chosen`: the events of the turns `$1` and `$2`, their subagents' included.
macro_rules! with_chosen {
    ($query:literal) => {
        concat!(
            "with wanted as (select * from unnest($1::integer[], $2::integer[]) w (session, turn)),
             chosen as (
                 select w.session, w.turn as turn_index, t.agent_id, e.*
                 from wanted w join threads t on t.session = w.session and t.agent_id is null, lateral events_of_turn(t.id, w.turn) e
                 union all
                 select w.session, w.turn, a.agent_id, e.*
                 from wanted w join subagents a on a.session = w.session and a.turn_index = w.turn join events e on e.thread = a.thread
             ) ",
            $query
        )
    };
}
use with_chosen;

impl Scope {
    /// `repo` is a filter, and `name` a pull request's number or a branch.
    pub async fn of(app: &App, repo: &str, subject: Subject, name: &str, query: &ReviewQuery) -> Result<Self> {
        reports::FOLLOWER.catch_up(app).await?;
        let (pull_request, mut turns): (_, Vec<Turn>) = match subject {
            Subject::Pulls => {
                let KnownPull { repo_hash, pull } = find_pull(app, repo, name).await?;
                let sql = "select *, cost as cost_usd from pull_turns where repo_hash = $1 and number = $2";
                let turns = sqlx::query_as(sql).bind(repo_hash).bind(pull.number).fetch_all(&app.db).await?;
                (Some(pull), turns)
            }
            Subject::Branches => {
                let sql = "select t.*, cost as cost_usd from sessions s, lateral (select * from branch_turns where session = s.id offset 0) t
                           where s.repo_hash = $1 and s.id in (select session from branch_sessions where branch = $2) and t.branch = $2";
                (
                    None,
                    sqlx::query_as(sql).bind(links::repo_hash(app, repo).await?).bind(name).fetch_all(&app.db).await?,
                )
            }
        };
        turns.extend(further_turns(app, query).await?);
        let turns: BTreeMap<_, _> = turns.into_iter().map(|turn| ((turn.session, turn.turn), turn.spend)).collect();
        if turns.is_empty() {
            let what = if pull_request.is_some() { "pull request" } else { "the branch" };
            return Err(ApiError::not_found(format!(
                "no recorded session worked on {what} {}; `kcap review --list` shows what they did work on",
                one_line(name, 80)
            )));
        }
        let ids: BTreeSet<i32> = turns.keys().map(|(session, _)| *session).collect();
        let reviewed = |(id, session): (i32, kcap_api::Session)| {
            let own = turns.range((id, 0)..=(id, i32::MAX));
            ReviewedSession {
                session_id: session.session_id,
                vendor: session.vendor,
                title: session.title,
                started_at: session.started_at,
                turns: own.clone().map(|((_, turn), _)| *turn).collect(),
                spend: own.map(|(_, spend)| *spend).sum(),
            }
        };
        let mut sessions: Vec<_> =
            sessions::by_ids(app, &Vec::from_iter(ids)).await?.into_iter().map(reviewed).collect();
        sessions.sort_by(|a, b| (a.started_at, &a.session_id).cmp(&(b.started_at, &b.session_id)));
        let branch = pull_request.as_ref().map_or_else(|| Some(name.to_owned()), |pull| pull.branch.clone());
        Ok(Self { pull_request, branch, sessions, turns: turns.into_keys().collect() })
    }

    /// The rows of a query that starts [`with_chosen`].
    async fn rows<T>(&self, app: &App, sql: &'static str) -> Result<Vec<T>>
    where
        T: for<'row> sqlx::FromRow<'row, sqlx::postgres::PgRow> + Send + Unpin,
    {
        let (sessions, turns): (Vec<i32>, Vec<i32>) = self.turns.iter().copied().unzip();
        Ok(sqlx::query_as(sql).bind(sessions).bind(turns).fetch_all(&app.db).await?)
    }
}

/// A pull request from a fork is filed under the fork, where its sessions ran, and named by its address.
async fn find_pull(app: &App, repo: &str, number: &str) -> Result<KnownPull> {
    let shown = one_line(number, 20);
    let number: i32 =
        number.parse().map_err(|_| ApiError::bad_request(format!("{shown} is not a pull request's number")))?;
    let sql = "select * from known_pulls where number = $1 and repo_hash is not null
               and (repo_hash = any($2) or strpos(lower(url), '/' || lower($3) || '/') > 0) order by repo_hash = any($2) desc";
    let found = sqlx::query_as(sql)
        .bind(number)
        .bind(links::repo_hashes(app, repo).await?)
        .bind(repo)
        .fetch_optional(&app.db)
        .await?;
    found.ok_or_else(|| {
        ApiError::not_found(format!(
            "no recorded session opened pull request {number}, and its branch is not known; name the branch, or run \
             `kcap review` in the repository with gh or glab installed"
        ))
    })
}

async fn further_turns(app: &App, query: &ReviewQuery) -> Result<Vec<Turn>> {
    let read =
        |turn: &str| turn.split_once('/').and_then(|(id, turn)| Some((id.replace('-', ""), turn.parse::<i32>().ok()?)));
    let named: Option<Vec<_>> = query.turns.iter().flat_map(|turns| turns.split_terminator(',')).map(read).collect();
    let named = named.ok_or_else(|| ApiError::bad_request("write turns as SESSION/TURN, with commas between"))?;
    let (keys, turns): (Vec<String>, Vec<i32>) = named.into_iter().unzip();
    let sql = "select t.*, cost as cost_usd from sessions s, lateral (select * from branch_turns where session = s.id offset 0) t
               where s.key = any($1) and (s.key, t.turn) in (select * from unnest($1::text[], $2::integer[]))";
    Ok(sqlx::query_as(sql).bind(keys).bind(turns).fetch_all(&app.db).await?)
}
