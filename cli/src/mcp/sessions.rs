//! Tools that recall recorded sessions.

use anyhow::Result;
use kcap_api::{Repo, text::both_ends};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Arg, Call, Tool,
    answer::{PAGE_BYTES, keep},
};
use crate::current;

pub const INSTRUCTIONS: &str = "kcap records every coding agent's sessions on this machine. When asked about earlier \
    work, a past decision or an error seen before, use pack_context or search_sessions before guessing.";

const WHERE: &str = "owner/name or all. Default: this one, widened when thin";

pub fn tools() -> Vec<Tool> {
    let session = || Arg::text("session_id", "").required();
    vec![
        Tool::reads("search_sessions", "Find past sessions by what was said, run or printed; best hit of each.")
            .args([
                Arg::text("query", "Words, \"a phrase\", -not, prefix*").required().sent_as("q"),
                Arg::text("repo", WHERE),
                Arg::text("session_id", "Every hit in this session instead"),
                Arg::time("since"),
                Arg::integer("limit", "").or(10),
                Arg::integer("offset", ""),
                // There is one user, who is every session's author and owner.
                Arg::text("author", "").unlisted(),
                Arg::integer("author_github_id", "").unlisted(),
            ])
            .run(search),
        Tool::reads("pack_context", "The best evidence from past sessions on a question, cited, within a budget.")
            .args([
                Arg::text("query", "").required().sent_as("q"),
                Arg::integer("tokens", "").or(2000),
                Arg::text("repo", WHERE),
            ])
            .run(pack_context),
        Tool::reads("list_repo_sessions", "List sessions, running ones first.")
            .args([
                Arg::repo(),
                Arg::one_of("state", &["active", "ended", "all"]),
                Arg::text("touching_path", "Edited a path containing this"),
                Arg::time("since"),
                Arg::time("until"),
                Arg::integer("limit", "").or(20),
                Arg::text("cursor", "A next_cursor"),
                Arg::integer("offset", "").unlisted(),
                Arg::text("owner", "").unlisted(),
            ])
            .run(list),
        Tool::reads("get_session_summary", "A session's goal, outcome, changed files and plans.")
            .args([session()])
            .run(summary),
        Tool::reads("list_turns", "Outline a session, a prompt and its work at a time.").args([session()]).run(turns),
        Tool::reads("get_turn", "The events of one turn.")
            .args([session(), Arg::integer("turn_index", "From 0").required()])
            .run(turn),
        Tool::reads("get_session_transcript", "Read a session's events. Long ones are cut unless limit is 1.")
            .args([
                session(),
                Arg::integer("around_event", "A hit_event_index"),
                Arg::text("agent_id", "The hit's subagent"),
                Arg::integer("before", "").or(5),
                Arg::integer("after", "").or(15),
                Arg::integer("offset", "Negative: from the end"),
                Arg::integer("limit", "").or(50),
                Arg::flag("include_thinking", "").or(false),
                // A fork's transcript begins with what it copied.
                Arg::flag("chain", "").unlisted(),
            ])
            .run(transcript),
        Tool::reads("get_connection", "The kcap server, session and repository in use.").own_words().run(connection),
    ]
    .into_iter()
    .chain(super::plans::reading_tools())
    .collect()
}

/// Keeps a search in the current repository unless it names a place, and says whether it may be widened.
fn narrow(call: &mut Call) -> bool {
    if call.text("session_id").is_some() {
        return false;
    }
    // Its own call, which holds the query, would be the caller's best hit.
    call.set("exclude_session", json!(call.caller));
    let may_widen = call.text("repo").is_none();
    if may_widen {
        call.set("repo", current::repo_or_folder(&call.folder));
    }
    may_widen
}

fn cap_limit(call: &mut Call, most: i64) -> usize {
    let limit = call.integer("limit").unwrap_or(most).clamp(1, most);
    call.set("limit", limit);
    limit as usize
}

fn items(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    value.as_array_mut().into_iter().flatten()
}

/// Makes the `repo` object the name that tools take.
fn name_repo(item: &mut Value) {
    item["repo"] = serde_json::from_value::<Repo>(item["repo"].take()).ok().map(|repo| repo.to_string()).into();
}

async fn search(mut call: Call) -> Result<Value> {
    const ROUTE: &str = "/api/sessions/search";
    let (may_widen, limit) = (narrow(&mut call), cap_limit(&mut call, 50));
    let mut found: Value = call.send(Method::GET, ROUTE).await?;
    let mut hits: Vec<Value> = items(&mut found["hits"]).map(Value::take).collect();
    if may_widen && hits.len() < limit && call.integer("offset").unwrap_or(0) == 0 {
        call.set("repo", "all");
        found = call.send(Method::GET, ROUTE).await?;
        let mut taken = 0;
        for hit in items(&mut found["hits"]) {
            if hits.iter().all(|known| known["session_id"] != hit["session_id"]) {
                if hits.len() == limit {
                    break;
                }
                hits.push(hit.take());
            }
            taken += 1;
        }
        found["widened_to_all_repos"] = true.into();
        if found["total"].as_u64() > Some(taken) {
            found["next_offset"] = taken.into();
            found["next_repo"] = "all".into();
        }
    }
    hits.iter_mut().for_each(name_repo);
    found["hits"] = hits.into();
    #[rustfmt::skip]
    keep(&mut found["hits"], &[
        "session_id", "title", "vendor", "repo", "timestamp", "snippet", "hit_kind", "hit_event_index", "hit_turn_index",
        "agent_id", "tool",
    ]);
    keep(&mut found, &["hits", "total", "next_offset", "next_repo", "notice", "widened_to_all_repos"]);
    Ok(found)
}

async fn pack_context(mut call: Call) -> Result<Value> {
    let may_widen = narrow(&mut call);
    let mut packed: Value = call.send(Method::GET, "/api/context").await?;
    if may_widen && packed["sources"] == json!([]) {
        call.set("repo", "all");
        packed = call.send(Method::GET, "/api/context").await?;
        if packed["sources"] != json!([]) {
            let text = packed["text"].as_str().unwrap_or_default();
            return Ok(format!("Nothing in this repository matched; this is from others.\n{text}").into());
        }
    }
    Ok(packed["text"].take())
}

fn trim_session(session: &mut Value) {
    name_repo(session);
    session["cost_usd"] = session["spend"]["cost_usd"].take();
    #[rustfmt::skip]
    keep(session, &[
        "session_id", "vendor", "title", "status", "stale", "started_at", "last_activity_at", "repo", "branch", "cwd",
        "last_prompt", "turn_count", "error_count", "cost_usd", "forked_from",
    ]);
}

async fn list(mut call: Call) -> Result<Value> {
    cap_limit(&mut call, 100);
    let mut page: Value = call.send(Method::GET, "/api/repositories/{repo}/sessions").await?;
    items(&mut page["items"]).for_each(trim_session);
    keep(&mut page, &["items", "total", "next_cursor"]);
    Ok(page)
}

async fn summary(call: Call) -> Result<Value> {
    let (mut summary, mut plans): (Value, Value) = tokio::try_join!(
        call.send(Method::GET, "/api/sessions/{session_id}/summary"),
        call.send(Method::GET, "/api/sessions/{session_id}/plans")
    )?;
    let mut answer = summary.clone();
    trim_session(&mut answer);
    let text = ["outcome", "last_reply", "title"].into_iter().find(|field| summary[field].is_string());
    answer["summary_text"] = text.map(|field| summary[field].take()).into();
    keep(&mut summary["files"], &["path", "lines_added", "lines_removed"]);
    keep(&mut summary["subagents"], &["agent_id", "agent_type", "description"]);
    for field in ["first_prompt", "note", "files", "subagents"] {
        answer[field] = summary[field].take();
    }
    let document = plans.pointer("/0/documents/0/content").and_then(Value::as_str);
    answer["plan"] = document.map(|text| both_ends(text, 2000)).into();
    keep(&mut plans, &["plan_id", "title", "source", "progress", "is_current"]);
    answer["declared_plans"] = plans;
    Ok(answer)
}

async fn turns(call: Call) -> Result<Value> {
    let mut turns: Value = call.send(Method::GET, "/api/sessions/{session_id}/turns").await?;
    #[rustfmt::skip]
    keep(&mut turns, &[
        "turn_index", "user_prompt", "prose", "last_reply", "tools", "files", "error_count", "total_tokens",
        "first_event_index",
    ]);
    Ok(turns)
}

/// The bytes of text that each of `count` events may have, so that they come to about a page.
fn share_of_page(count: usize) -> usize {
    (PAGE_BYTES / count.max(1)).saturating_sub(150).max(300)
}

fn trim_event(event: &mut Value) {
    if event["is_error"] == false {
        event["is_error"].take();
    }
    keep(event, &["index", "kind", "agent_id", "tool", "text", "output", "is_error", "full_length"]);
}

async fn turn(call: Call) -> Result<Value> {
    let mut turn: Value = call.send(Method::GET, "/api/sessions/{session_id}/turns/{turn_index}").await?;
    let share = share_of_page(items(&mut turn["trace"]).count());
    for event in items(&mut turn["trace"]) {
        let is_tool_traffic = event["tool"].is_string();
        for field in ["text", "output"] {
            if let Some(text) = event[field].as_str().filter(|_| is_tool_traffic) {
                event[field] = both_ends(text, share / 2).into();
            }
        }
        trim_event(event);
    }
    Ok(turn)
}

async fn transcript(mut call: Call) -> Result<Value> {
    let side = |name| call.integer(name).unwrap_or(0).clamp(0, 1000) as usize;
    let around = call.integer("around_event").map(|_| side("before") + 1 + side("after"));
    let count = around.unwrap_or_else(|| cap_limit(&mut call, 200));
    if count > 1 {
        call.set("max_bytes", share_of_page(count));
    }
    let mut page: Value = call.send(Method::GET, "/api/sessions/{session_id}/transcript").await?;
    items(&mut page["events"]).for_each(trim_event);
    Ok(page)
}

async fn connection(call: Call) -> Result<Value> {
    Ok(json!({
        "server_url": call.client.url(&[]).origin().ascii_serialization(),
        "session_id": call.caller,
        "repo": current::repo_at(&call.folder).map(|repo| repo.to_string()),
    }))
}
