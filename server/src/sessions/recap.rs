//! A session's prompts, replies, edits and failures, without the rest.

use std::collections::{HashMap, HashSet};

use futures_util::TryStreamExt;
use kcap_api::{
    EditKind, EventKind, RecapEntry, RecapKind, RepoRecap, SessionQuery, Summary, ToolError, text::counted,
};

use super::{
    SessionRef, ThreadRef,
    events::{self, Located, Span},
};
use crate::{App, Result};

/// A failure's cause is usually at one end of its output.
const ERROR_END_BYTES: usize = 1000;
/// Scattered events take a block each, so fewer are read at a time than a page has.
const AT_ONCE: usize = 100;

/// The session and, with `chain`, those that it was forked from or continues, oldest first.
pub async fn chain_of(app: &App, session: &SessionRef, chain: bool) -> Result<Vec<SessionRef>> {
    let sql = "select s.id, s.session_id, t.id as main_thread, coalesce(t.next_event, 0) as main_events
               from sessions s left join threads t on t.session = s.id and t.agent_id is null
               where s.id = any(array(select previous from continuations where session = $1 union select parent from fork_parents where session = $1))
               order by s.last_activity_at desc";
    let (mut sessions, mut next) = (vec![session.clone()], 0);
    while chain && let Some(later) = sessions.get(next) {
        let mut earlier: Vec<SessionRef> = sqlx::query_as(sql).bind(later.id).fetch_all(&app.db).await?;
        // Work may go to another agent and come back.
        earlier.retain(|found| sessions.iter().all(|known| known.id != found.id));
        sessions.extend(earlier);
        next += 1;
    }
    sessions.reverse();
    Ok(sessions)
}

/// What a model said the session achieved, or else what its own records show.
fn whats_done(summary: &Summary) -> String {
    summary.outcome.clone().unwrap_or_else(|| {
        let session = &summary.session;
        let (turns, tools, files) = (
            counted(session.turn_count, "turn"),
            counted(session.tool_count, "tool call"),
            counted(summary.files.len(), "file"),
        );
        let mut text =
            format!("{}\n\n{turns}, {tools} ({} failed), {files} changed.", session.title, session.error_count);
        text.extend(summary.last_reply.iter().map(|reply| format!("\n\nLast reply: {reply}")));
        text
    })
}

/// Each thread, with the indexes of its prompts, replies and edits.
async fn worth_telling(app: &App, session: &SessionRef) -> Result<Vec<(ThreadRef, Vec<i32>)>> {
    let sql = "select array(select seq from events where thread = $1 and kind in ('user_message', 'assistant_message')
                            union select seq from edits where thread = $1 order by seq)";
    let mut found = Vec::new();
    for thread in super::threads(app, session).await? {
        let indexes = sqlx::query_scalar(sql).bind(thread.id).fetch_one(&app.db).await?;
        found.push((thread, indexes));
    }
    Ok(found)
}

pub async fn recap(app: &App, session: &SessionRef, chain: bool) -> Result<Vec<RecapEntry>> {
    let mut entries = Vec::new();
    for (place, session) in chain_of(app, session, chain).await?.iter().enumerate() {
        let (summary, plan, threads) = tokio::try_join!(
            super::summary(app, session),
            crate::plans::current(app, session),
            worth_telling(app, session)
        )?;
        let (session_id, timestamp) = (session.session_id.clone(), summary.session.last_activity_at);
        let content = whats_done(&summary);
        let head = RecapEntry {
            kind: RecapKind::WhatsDone,
            session_id,
            agent_id: None,
            agent_type: None,
            content,
            file_path: None,
            timestamp,
        };
        entries.push(head.clone());
        let plan = plan.and_then(|plan| plan.documents.into_iter().next()?.content);
        entries.extend(plan.map(|content| RecapEntry { kind: RecapKind::Plan, content, ..head.clone() }));
        for (thread, mut told) in threads {
            let already_told = if place > 0 && thread.agent_id.is_none() { summary.inherited_events } else { 0 };
            told.retain(|index| *index >= already_told);
            let pages =
                told.chunks(AT_ONCE).map(|page| page.iter().map(|&index| Span::one(thread.id, index)).collect());
            let mut pages = events::read_ahead(app, pages.collect(), &[]);
            while let Some(page) = pages.try_next().await? {
                for event in page.into_iter().map(|found| found.event) {
                    let mut add = |kind, content, file_path| {
                        let (session_id, agent_id, agent_type) =
                            (head.session_id.clone(), thread.agent_id.clone(), thread.agent_type.clone());
                        entries.push(RecapEntry {
                            kind,
                            session_id,
                            agent_id,
                            agent_type,
                            content,
                            file_path,
                            timestamp: event.timestamp,
                        });
                    };
                    match event.kind {
                        _ if event.outcome.is_some_and(|outcome| outcome.is_error) => {}
                        EventKind::UserMessage => add(RecapKind::UserPrompt, event.text, None),
                        EventKind::AssistantMessage => add(RecapKind::AssistantText, event.text, None),
                        _ => event.edits.into_iter().for_each(|edit| {
                            let kind = if edit.kind == EditKind::Write { RecapKind::Write } else { RecapKind::Edit };
                            add(
                                kind,
                                edit.hunks.into_iter().map(|hunk| hunk.new).collect::<Vec<_>>().join("\n"),
                                Some(edit.path),
                            );
                        }),
                    }
                }
            }
        }
    }
    Ok(entries)
}

/// A repository's latest sessions, newest first.
pub async fn repo_recaps(app: &App, repo: String, limit: Option<i64>) -> Result<Vec<RepoRecap>> {
    let query = SessionQuery { repo: Some(repo), limit: Some(limit.unwrap_or(10).min(100)), ..SessionQuery::default() };
    let mut recaps = Vec::new();
    for session in super::list(app, query).await?.items {
        let summary = whats_done(&super::summary(app, &super::find(app, session.session_id.as_str()).await?).await?);
        let kcap_api::Session { session_id, title, started_at, ended_at, .. } = session;
        recaps.push(RepoRecap { session_id, title, started_at, ended_at, summary });
    }
    Ok(recaps)
}

/// A session's failures, its subagents' included, in the order they happened.
pub async fn errors(app: &App, session: &SessionRef, chain: bool) -> Result<Vec<ToolError>> {
    let sql = "select e.thread, e.seq, e.key, coalesce(g.turn_index, e.turn), (select label from events where thread = e.thread and seq = e.invocation)
               from threads t left join (select * from subagents where session = $1) g on g.thread = t.id,
               lateral (select * from events where thread = t.id and is_error and kind <> 'tool_invocation' offset 0) e
               where t.session = $1 order by e.at, e.seq";
    let (mut errors, mut told) = (Vec::new(), HashSet::new());
    for session in chain_of(app, session, chain).await? {
        let mut rows: Vec<(i32, i32, i64, i32, Option<String>)> =
            sqlx::query_as(sql).bind(session.id).fetch_all(&app.db).await?;
        rows.retain(|row| !told.contains(&row.2));
        told.extend(rows.iter().map(|row| row.2));
        let pages = rows.chunks(AT_ONCE).map(|page| page.iter().map(|row| Span::one(row.0, row.1)).collect());
        let mut pages = events::read_ahead(app, pages.collect(), &[]);
        let mut places: HashMap<_, _> = rows.into_iter().map(|row| ((row.0, row.1), (row.3, row.4))).collect();
        while let Some(page) = pages.try_next().await? {
            for Located { thread, event, .. } in page {
                let (turn_index, target) = places.remove(&(thread, event.index)).unwrap_or_default();
                errors.push(ToolError {
                    session_id: session.session_id.clone(),
                    agent_id: event.agent_id,
                    event_number: event.index,
                    turn_index,
                    tool_name: event.tool,
                    target,
                    error: kcap_api::text::both_ends(&event.text, ERROR_END_BYTES).into_owned(),
                    timestamp: event.timestamp,
                });
            }
        }
    }
    Ok(errors)
}
