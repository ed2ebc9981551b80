//! Reading the commits and pull requests that agents made out of their commands' output.

use std::time::Duration;

use kcap_api::{AgentId, Time, provenance::pull_request_named, text::one_line};
use kcap_policy::shell::{Script, base_name};
use regex::regex;
use serde::Serialize;

use super::writes::read_events;
use crate::{
    App, Result,
    changes::{ChangeKind, Changed, Follower, Pace, Write},
};

const BATCH: usize = 200;

pub(super) static FOLLOWER: Follower = Follower::new(
    "commits",
    Pace { quiet: Duration::from_secs(3), at_most: Duration::from_secs(120), sessions: 100 },
    |app, changed| Box::pin(digest(app, changed)),
);

#[derive(Clone, Serialize, sqlx::FromRow)]
struct Command {
    session: i32,
    thread: i32,
    event_index: i32,
    agent_id: Option<AgentId>,
    turn_index: i32,
    at: Time,
    result: i32,
}

#[derive(Default, Serialize)]
struct Made {
    branch: Option<String>,
    sha: Option<String>,
    pull_number: Option<i32>,
    url: Option<String>,
    subject: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    command: &'a Command,
    part: usize,
    #[serde(flatten)]
    made: Made,
}

/// Reads the finished commands among the changes. A slow one's result is revised when it ends.
async fn digest(app: &App, changed: &Changed) -> Result<()> {
    let sql = "
        select t.session, t.id as thread, c.seq as event_index, t.agent_id, c.at, r.result,
               coalesce((select turn_index from subagents where thread = t.id), c.turn) as turn_index
        from unnest($1::integer[], $2::integer[]) n (thread, first) join threads t on t.id = n.thread,
        lateral (
            select * from committing_commands where thread = t.id
              and seq >= least(n.first, (select min(invocation) from events where thread = t.id and seq >= n.first and n.first > 0))
            offset 0
        ) c,
        lateral (select seq as result from events where thread = t.id and key = ~c.key limit 1) r";
    let unread = sqlx::query_as::<_, Command>(sql).bind(&changed.threads).bind(&changed.first_events);
    for commands in unread.fetch_all(&app.db).await?.chunks(BATCH) {
        store(app, commands).await?;
    }
    Ok(())
}

async fn store(app: &App, commands: &[Command]) -> Result<()> {
    let wanted =
        commands.iter().flat_map(|command| [command.event_index, command.result].map(|index| (command.thread, index)));
    let events = read_events(app, wanted).await?;
    let mut reports = Vec::new();
    for command in commands {
        let line = events.get(&(command.thread, command.event_index)).and_then(|found| found.whole_target.as_deref());
        let output = events.get(&(command.thread, command.result)).map(|found| found.event.text.as_str());
        let mut made = made(line.unwrap_or_default(), output.unwrap_or_default());
        made.resize_with(made.len().max(1), Made::default);
        reports.extend(made.into_iter().enumerate().map(|(part, made)| Report { command, part, made }));
    }
    let mut write = Write::begin(app).await?;
    let (threads, indexes): (Vec<i32>, Vec<i32>) = commands.iter().map(|read| (read.thread, read.event_index)).unzip();
    let sql =
        "delete from git_reports where (thread, event_index) in (select * from unnest($1::integer[], $2::integer[]))";
    sqlx::query(sql).bind(threads).bind(indexes).execute(write.db()).await?;
    let sql = "with stored as (
                   insert into git_reports
                   select r.* from jsonb_populate_recordset(null::git_reports, $1) r join threads t on t.id = r.thread
                   on conflict do nothing returning session, subject, url
               ) select distinct session from stored where coalesce(subject, url) is not null";
    let sessions: Vec<i32> = sqlx::query_scalar(sql).bind(sqlx::types::Json(&reports)).fetch_all(write.db()).await?;
    // A later commit can tell which branch a turn on the trunk was for.
    let sql = "update git_reports r set turn_branch = (select branch from branch_turns where session = r.session and turn = r.turn_index)
               where session = any($1) and pull_number is not null and branch is null and is_trunk(turn_branch)";
    sqlx::query(sql).bind(&sessions).execute(write.db()).await?;
    for session in sessions {
        write.session_changed(ChangeKind::Session, session);
    }
    write.commit().await
}

fn made(line: &str, output: &str) -> Vec<Made> {
    let commit = |found: regex::Captures| Made {
        branch: Some(found[1].to_owned()).filter(|branch| !branch.contains(' ')),
        sha: Some(found[2].to_owned()),
        subject: Some(one_line(&found[3], 200)),
        ..Made::default()
    };
    // `[main 1a2b3c4] Subject`, with `(root-commit)` in a new repository.
    let committed = regex!(r"(?m)^\[(detached HEAD|\S+)(?: \([^)\n]+\))? ([0-9a-f]{7,64})\] (.*)$");
    let mut made: Vec<Made> = committed.captures_iter(output).filter(|_| line.contains("git ")).map(commit).collect();
    if !line.contains("r create") {
        return made;
    }
    let script = Script::parse(line);
    let opening = script.commands.iter().map(|command| command.unwrapped()).find(|words| {
        matches!(words, [program, _, verb, ..] if matches!(base_name(program), "gh" | "glab") && verb == "create")
    });
    // The address is the last one printed, also when the pull request turns out to exist already.
    let address = output.lines().rev().map(str::trim).filter(|line| line.starts_with("http") && !line.contains(' '));
    if let (Some(words), Some((url, (_, number)))) =
        (opening, address.into_iter().find_map(|url| Some((url, pull_request_named(url)?))))
    {
        let option = |names: &[&str]| {
            let spaced = words.windows(2).find(|pair| names.contains(&pair[0].as_str())).map(|pair| pair[1].as_str());
            spaced.or_else(|| {
                words
                    .iter()
                    .find_map(|word| word.split_once('=').filter(|(name, _)| names.contains(name)))
                    .map(|(_, value)| value)
            })
        };
        let branch = option(&["--head", "-H", "--source-branch", "-s"]).filter(|branch| !branch.contains('$'));
        made.push(Made {
            branch: branch.and_then(|branch| branch.rsplit(':').next()).map(str::to_owned),
            pull_number: Some(number),
            url: Some(url.to_owned()),
            subject: option(&["--title", "-t"]).map(|title| one_line(title, 200)),
            sha: None,
        });
    }
    made
}
