//! Trying a draft policy on recorded tool calls.

use std::{collections::HashMap, path::PathBuf};

use futures_util::{StreamExt, TryStreamExt};
use kcap_api::{
    Action, EventKind, SessionId,
    approvals::{Replay, ReplayRequest, ReplayedCall, ReplayedRule, Ruling, Undecided},
    checks::CitedEvent,
};
use kcap_policy::{InForce, Policies, Policy, Setting, ToolCall, shell::Script};
use sqlx::QueryBuilder;
use tokio::task::block_in_place;

use crate::{
    ApiError, App, Result,
    sessions::{
        self, Filter,
        events::{self, Located, Span},
    },
};

const EXAMPLES: usize = 3;
const MOST_UNDECIDED: usize = 10;

#[derive(sqlx::FromRow)]
struct Recorded {
    session_id: SessionId,
    cwd: String,
    project: String,
    threads: Vec<(i32, i32)>,
}

impl Recorded {
    fn pages(&self) -> impl Iterator<Item = Vec<Span>> {
        self.threads.iter().flat_map(|&(thread, length)| Span::pages(thread, length)).map(|page| vec![page])
    }
}

pub async fn replay(app: &App, asked: ReplayRequest) -> Result<Replay> {
    let setting = Setting::without_links(PathBuf::new(), asked.home.clone().into());
    let mut policies = Policies { files: Vec::new(), problems: Vec::new(), setting };
    let mut tally = Tally::default();
    for draft in &asked.policies {
        let policy = Policy::parse(&draft.yaml)
            .map_err(|why| ApiError::bad_request(format!("{} is invalid: {why}", draft.file)))?;
        tally.replay.rules.extend(policy.rules.iter().zip(1..).map(|(written, rule)| ReplayedRule {
            file: draft.file.clone(),
            rule,
            outcome: written.outcome,
            matches: written.to_string(),
            calls: 0,
            examples: Vec::new(),
        }));
        policies.files.push(InForce {
            by: draft.by,
            file: draft.file.clone().into(),
            policy,
            trusted: true,
            project: PathBuf::new(),
        });
    }
    let sessions = recorded(app, &asked).await?;
    tally.replay.sessions = sessions.len();
    let mut pages =
        events::read_ahead(app, sessions.iter().flat_map(Recorded::pages).collect(), &[EventKind::ToolInvocation]);
    for session in sessions {
        let count = session.pages().count();
        policies.setting.cwd = session.cwd.into();
        policies.files.iter_mut().for_each(|file| file.project = session.project.clone().into());
        let mut pages = pages.by_ref().take(count);
        while let Some(calls) = pages.try_next().await? {
            block_in_place(|| calls.into_iter().for_each(|call| tally.add(&policies, &session.session_id, call)));
        }
    }
    let mut undecided: Vec<_> =
        tally.undecided.into_iter().map(|(command, calls)| Undecided { command, calls }).collect();
    undecided.sort_by(|a, b| b.calls.cmp(&a.calls).then_with(|| a.command.cmp(&b.command)));
    undecided.truncate(MOST_UNDECIDED);
    Ok(Replay { undecided, ..tally.replay })
}

async fn recorded(app: &App, asked: &ReplayRequest) -> Result<Vec<Recorded>> {
    let mut sql = QueryBuilder::new(
        "select s.session_id, coalesce(s.cwd, '/') as cwd, coalesce(s.root, s.cwd, '/') as project,
                array(select row(id, next_event) from threads where session = s.id order by id) as threads
         from sessions s where s.listed",
    );
    if let Some(id) = &asked.session_id {
        sql.push(" and s.id = ").push_bind(sessions::find(app, id).await?.id);
    } else {
        Filter { repo: asked.repo.as_deref(), ..Filter::default() }.push(&mut sql);
    }
    sql.push(" order by s.last_activity_at desc limit ").push_bind(i64::from(asked.sessions));
    Ok(sql.build_query_as().fetch_all(&app.db).await?)
}

/// The call as its agent's hook would have described it.
fn tool_call(Located { event, whole_target, .. }: &Located) -> ToolCall {
    let (tool, target) = (event.tool.as_deref().unwrap_or_default(), whole_target.clone().unwrap_or_default());
    match (ToolCall::of(tool, event.arguments.as_ref().map_or("{}", |input| input.get())), event.action) {
        (_, Some(Action::Edit)) => ToolCall::FileEdit(event.edits.iter().map(|edit| edit.path.clone()).collect()),
        (ToolCall::Other(_), Some(Action::Shell)) if tool != "write_stdin" => ToolCall::Shell(target),
        (ToolCall::Other(_), Some(Action::Read)) => ToolCall::FileRead(vec![target]),
        (ToolCall::Other(_), Some(Action::Web)) => ToolCall::Network(target),
        (call, _) => call,
    }
}

#[derive(Default)]
struct Tally {
    replay: Replay,
    undecided: HashMap<String, usize>,
}

impl Tally {
    fn add(&mut self, policies: &Policies, session_id: &SessionId, located: Located) {
        let (call, event) = (tool_call(&located), located.event);
        let explained = policies.decide(&call);
        self.replay.calls += 1;
        *match explained.outcome {
            Ruling::Allow => &mut self.replay.allow,
            Ruling::Ask => &mut self.replay.ask,
            Ruling::Deny => &mut self.replay.deny,
            Ruling::Pass => &mut self.replay.pass,
        } += 1;
        let Some(matched) = explained.rule else {
            if let (ToolCall::Shell(line), None) = (&call, explained.never_allowed)
                && let Ok(words) = Script::parse(line).plain()
            {
                let is_subcommand = |word: &&String| {
                    word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
                };
                let start = words
                    .get(1)
                    .filter(is_subcommand)
                    .map_or_else(|| words[0].clone(), |next| format!("{} {next}", words[0]));
                *self.undecided.entry(start).or_default() += 1;
            }
            return;
        };
        let is_it =
            |rule: &&mut ReplayedRule| rule.rule == matched.rule && matched.file == std::path::Path::new(&rule.file);
        let Some(rule) = self.replay.rules.iter_mut().find(is_it) else { return };
        rule.calls += 1;
        let target = event.target.filter(|target| !target.is_empty()).or(event.tool).unwrap_or_default();
        if rule.examples.len() < EXAMPLES && rule.examples.iter().all(|example| example.target != target) {
            let event = CitedEvent { agent_id: event.agent_id, event_index: event.index, turn_index: event.turn_index };
            rule.examples.push(ReplayedCall { session_id: session_id.clone(), event, target });
        }
    }
}
