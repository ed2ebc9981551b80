//! Tools for reviewing a pull request or a branch through the sessions behind it.

use std::env;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Arg, Call, Tool};
use crate::git_history::{REVIEW_VARIABLE, Reviewed};

pub const INSTRUCTIONS: &str = "To review a pull request or branch, start with get_pr_summary.";

pub fn tools() -> Vec<Tool> {
    let pr = || Arg::text("pr", "Number, URL or branch. Default: current");
    vec![
        Tool::reads("get_pr_summary", "A pull request's intent, decisions, tests run, risks and cost.")
            .args([pr()])
            .run(|call| read(call, None)),
        Tool::reads("list_pr_files", "The files that its sessions changed.")
            .args([pr()])
            .run(|call| read(call, Some("files"))),
        Tool::reads("get_file_context", "Why its sessions changed one file.")
            .args([Arg::text("file_path", "").required(), pr()])
            .run(|call| read(call, Some("files"))),
        Tool::reads("search_context", "Search the turns behind a pull request.")
            .args([Arg::text("query", "").required(), pr()])
            .run(|call| read(call, Some("search"))),
        Tool::reads("list_sessions", "The sessions and turns behind a pull request.")
            .args([pr()])
            .run(|call| read(call, Some("sessions"))),
        Tool::reads("get_transcript", "A session's events, from the turn that first edited file_path if given.")
            .args([
                Arg::text("session_id", "").required(),
                Arg::text("file_path", ""),
                Arg::integer("skip", ""),
                Arg::integer("take", "").or(30),
            ])
            .route(Method::GET, "/api/review/sessions/{session_id}/transcript"),
    ]
}

async fn read(call: Call, part: Option<&'static str>) -> Result<Value> {
    let named = call.text("pr").map(str::to_owned).or_else(|| env::var(REVIEW_VARIABLE).ok());
    let reviewed = match named.as_deref().map(serde_json::from_str) {
        Some(Ok(found)) => found,
        _ => Reviewed::find(&call.client, &call.folder, named.as_deref(), None).await?,
    };
    let below: Vec<&str> = part.into_iter().chain(call.text("file_path")).collect();
    let request = match call.text("query") {
        Some(query) => reviewed.request(&call.client, Method::POST, &below).json(&json!({ "query": query })),
        None => reviewed.request(&call.client, Method::GET, &below),
    };
    call.client.fetch(request).await
}
