//! Reading the commits and pull requests that agents made out of their commands' output.

use std::{sync::LazyLock, time::Duration};

use kcap_api::{AgentId, Time, provenance::pull_request_named, text::one_line};
use kcap_policy::shell::{Script, base_name};
use regex::Regex;
use serde::Serialize;

use super::writes::read_events;
use crate::{
    App, Result,
    changes::{ChangeKind, Write},
};

const BATCH: i64 = 200;

/// `[main 1a2b3c4] Subject`, with `(root-commit)` in a new repository.
static COMMITTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\[(detached HEAD|\S+)(?: \([^)\n]+\))? ([0-9a-f]{7,64})\] (.*)$").expect("a valid pattern")
});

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

pub async fn follow(app: App) -> Result<()> {
    let mut head = app.head.subscribe();
    loop {
        app.traffic.lull(Duration::from_secs(3), Duration::from_secs(120)).await;
        head.mark_unchanged();
        catch_up(&app, None).await?;
        if head.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// Reads every finished command that has not been read, of one session or of all. A rebuild gives threads new ids.
pub async fn catch_up(app: &App, session: Option<i32>) -> Result<()> {
    let sql = "delete from git_reports r where coalesce(session = $1, true) and not exists (select from threads where id = r.thread)";
    sqlx::query(sql).bind(session).execute(&app.db).await?;
    let sql = "
        with unread as materialized (
            select t.session, c.thread, c.seq, c.key, t.agent_id, c.turn, c.at from committing_commands c join threads t on t.id = c.thread
            where coalesce(t.session = $1, true) and not exists (select from git_reports where thread = c.thread and event_index = c.seq)
        )
        select session, thread, seq as event_index, agent_id, at, r.result,
               coalesce((select turn_index from subagents where thread = u.thread), turn) as turn_index
        from unread u, lateral (select seq as result from events where thread = u.thread and key = ~u.key limit 1) r
        order by thread, seq limit $2";
    loop {
        let commands: Vec<Command> = sqlx::query_as(sql).bind(session).bind(BATCH).fetch_all(&app.db).await?;
        if commands.is_empty() {
            return Ok(());
        }
        store(app, &commands).await?;
    }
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
    let sql = "with stored as (
                   insert into git_reports
                   select r.* from jsonb_populate_recordset(null::git_reports, $1) r join threads t on t.id = r.thread
                   on conflict do nothing returning session, subject, url
               ) select distinct session from stored where coalesce(subject, url) is not null";
    for session in sqlx::query_scalar(sql).bind(sqlx::types::Json(&reports)).fetch_all(write.db()).await? {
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
    let mut made: Vec<Made> = COMMITTED.captures_iter(output).filter(|_| line.contains("git ")).map(commit).collect();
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
