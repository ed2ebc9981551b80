//! Tools for memories.

use anyhow::{Context, Result};
use kcap_api::memories::{Audience, EntryState, Form, MemoryKind};
use reqwest::Method;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool, answer::keep};
use crate::{briefing, current};

pub const INSTRUCTIONS: &str = "Save what should outlast this session with save_memory, after search_memories.";

pub fn tools() -> Vec<Tool> {
    let memory = |name| Arg::text(name, "").required().sent_as("memory");
    let id = || Arg::text("id", "Id or slug").required().sent_as("memory");
    let entry = || Arg::integer("entry_id", "").required();
    // There is one user, so these change nothing about who sees a memory.
    let people = || {
        let texts = ["team", "audience_project", "project"].map(|name| Arg::text(name, "").unlisted());
        texts.into_iter().chain([Arg::one_of("audience", Audience::VARIANTS).unlisted()])
    };
    let here = |method: Method, route| move |call| send_from_here(call, method.clone(), route);
    let change = |method: Method, route| move |call| changed(call, method.clone(), route);
    vec![
        Tool::reads("search_memories", "Search saved memories by words and meaning.")
            .args([Arg::text("query", "").required().sent_as("q"), Arg::integer("limit", "").or(10)])
            .run(search),
        Tool::reads("get_memory", "Read a memory, or a log with its latest entries.")
            .args([memory("id_or_slug")])
            .run(here(Method::GET, "/api/memories/{memory}")),
        Tool::adds("save_memory", "Save a lasting note for later sessions in this repository.")
            .args([
                Arg::text("slug", "short-name").required(),
                Arg::text("description", "One line, shown at every session's start").required(),
                Arg::text("content", "").required(),
                Arg::one_of("kind", MemoryKind::VARIANTS).required(),
                Arg::one_of("form", Form::VARIANTS),
                Arg::flag("global", "For every repository"),
                Arg::flag("machine_specific", ""),
            ])
            .args(people())
            .run(save),
        Tool::overwrites("update_memory", "Change a memory. For a log, pass header, not content.")
            .args([id(), Arg::one_of("kind", MemoryKind::VARIANTS)])
            .args(["description", "content", "header"].map(|name| Arg::text(name, "")))
            .run(change(Method::PUT, "/api/memories/{memory}")),
        Tool::overwrites("rescope_memory", "Move a memory to one repository, or to all.")
            .args([id(), Arg::text("repo_hash", "A hash, or . for this one"), Arg::flag("global", "")])
            .args(people())
            .run(rescope),
        Tool::overwrites("archive_memory", "Retire a wrong or outdated memory.")
            .args([id()])
            .run(change(Method::DELETE, "/api/memories/{memory}")),
        Tool::adds("append_memory_entry", "Add an entry to a memory whose form is log.")
            .args([memory("id_or_slug"), Arg::text("title", "").required(), Arg::text("body", "")])
            .args([Arg::text("idempotency_key", "").unlisted()])
            .run(here(Method::POST, "/api/memories/{memory}/entries")),
        Tool::sets("settle_memory_entry", "Mark a log's entry as dealt with.")
            .args([memory("id_or_slug"), entry(), Arg::text("resolution", "")])
            .run(here(Method::POST, "/api/memories/{memory}/entries/{entry_id}/settle")),
        Tool::overwrites("reopen_memory_entry", "Reopen a settled entry.")
            .args([memory("id_or_slug"), entry()])
            .run(here(Method::POST, "/api/memories/{memory}/entries/{entry_id}/reopen")),
        Tool::reads("list_memory_entries", "Page through a log's entries, newest first.")
            .args([memory("id_or_slug"), Arg::one_of("state", EntryState::VARIANTS).or("open")])
            .args([Arg::integer("before", "A cursor"), Arg::integer("limit", "")])
            .run(here(Method::GET, "/api/memories/{memory}/entries")),
    ]
}

fn repo_hash(call: &Call) -> Option<String> {
    current::repo_at(&call.folder).map(|repo| repo.hash)
}

/// A slug means the memory that is nearest to where the caller is.
async fn send_from_here(mut call: Call, method: Method, route: &str) -> Result<Value> {
    if method == Method::POST || method == Method::PUT {
        call.require_recorded(&call.folder)?;
    }
    call.set("repo", repo_hash(&call));
    call.set("machine", briefing::machine());
    call.send(method, route).await
}

/// Answers without the content, which the caller has just written.
async fn changed(call: Call, method: Method, route: &str) -> Result<Value> {
    let mut memory = send_from_here(call, method, route).await?;
    keep(&mut memory, &["memory_id", "slug", "form", "repo_hash", "machine_tag", "archived_at", "near_duplicates"]);
    Ok(memory)
}

async fn search(call: Call) -> Result<Value> {
    let mut found = send_from_here(call, Method::GET, "/api/memories/search").await?;
    keep(&mut found["hits"], &["memory_id", "slug", "kind", "form", "description", "snippet", "repo", "open_entries"]);
    Ok(found)
}

const NO_REPO: &str = "this folder is in no git repository; pass `global: true` for a memory that applies everywhere";

async fn save(mut call: Call) -> Result<Value> {
    let mut flag = |name| call.args.remove(name).is_some_and(|flag| flag == true);
    let (is_global, is_local) = (flag("global"), flag("machine_specific"));
    if !is_global {
        call.set("repo_hash", repo_hash(&call).context(NO_REPO)?);
    }
    call.set("machine_tag", is_local.then(briefing::machine));
    call.set("source_session_id", json!(call.caller));
    changed(call, Method::POST, "/api/memories").await
}

async fn rescope(mut call: Call) -> Result<Value> {
    if call.text("repo_hash") == Some(".") {
        call.set("repo_hash", repo_hash(&call).context(NO_REPO)?);
    }
    changed(call, Method::POST, "/api/memories/{memory}/rescope").await
}
