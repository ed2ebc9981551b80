//! Tools for work items, loose ends and what to do next.

use anyhow::Result;
use kcap_api::work::{Openness, RelationKind};
use reqwest::Method;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool, answer::keep};

pub const INSTRUCTIONS: &str = "When the user asks what to work on, call get_next_work first.";

pub fn tools() -> Vec<Tool> {
    [items(), structure(), loose_ends(), next_work()].into_iter().flatten().collect()
}

fn id(name: &'static str) -> Arg {
    Arg::text(name, "").required()
}

/// The second is the stock client's name for the first.
fn repo() -> [Arg; 2] {
    [Arg::repo(), Arg::text("repo_hash", "").unlisted().sent_as("repo")]
}

fn items() -> Vec<Tool> {
    vec![
        Tool::sets("declare_work_item", "Attach this session to a work item, named in exactly one way.")
            .args([
                Arg::text("issue_key", "ABC-12, #12, owner/repo#12 or a URL"),
                Arg::integer("pr_number", ""),
                Arg::text("work_item_id", ""),
                Arg::text("new_title", ""),
                Arg::session().required(),
            ])
            .route(Method::POST, "/api/work-items/declare"),
        Tool::reads("get_session_work_items", "A session's work items.")
            .args([Arg::session().required()])
            .route(Method::GET, "/api/work-items/session/{session_id}"),
        Tool::reads("get_work_item_topology", "A work item's parent, parts, blockers, sessions and cost.")
            .args([id("work_item_id")])
            .run(topology),
        Tool::overwrites("detach_work_item", "Detach a session from the wrong work item.")
            .args([id("work_item_id"), Arg::session().required()])
            .route(Method::POST, "/api/work-items/{work_item_id}/detach"),
        Tool::sets("declare_work_incomplete", "Say that a work item is unfinished, even if its PR merged.")
            .args([id("work_item_id"), Arg::text("reason", ""), Arg::session().required()])
            .route(Method::POST, "/api/work-items/{work_item_id}/incomplete"),
    ]
}

async fn topology(call: Call) -> Result<Value> {
    let mut item: Value = call.send(Method::GET, "/api/work-items/{work_item_id}/topology").await?;
    keep(&mut item["sessions"], &["session_id", "vendor", "title", "last_activity_at"]);
    for relatives in ["parent", "parts", "blocks", "blocked_by"] {
        keep(&mut item[relatives], &["work_item_id", "label", "is_done"]);
    }
    Ok(item)
}

fn structure() -> Vec<Tool> {
    let breakdown = || {
        [id("parent_id"), Arg::json("part_ids", "", json!({"type": "array", "items": {"type": "string"}})).required()]
    };
    let relation = || [id("from_id"), id("to_id"), Arg::one_of("relation_kind", RelationKind::VARIANTS).required()];
    vec![
        Tool::sets("declare_work_breakdown", "Make work items parts of another.")
            .args(breakdown())
            .route(Method::POST, "/api/work-items/{parent_id}/breakdown"),
        Tool::overwrites("retract_work_breakdown", "Take parts from their parent.")
            .args(breakdown())
            .route(Method::POST, "/api/work-items/{parent_id}/breakdown/retract"),
        Tool::sets("declare_work_relation", "Record a dependency between work items.")
            .args(relation())
            .route(Method::POST, "/api/work-items/{from_id}/relations"),
        Tool::overwrites("retract_work_relation", "Remove a dependency.")
            .args(relation())
            .route(Method::POST, "/api/work-items/{from_id}/relations/retract"),
        Tool::overwrites("merge_work_item", "Merge a duplicate work item into another.")
            .args([id("work_item_id"), id("into_work_item_id").sent_as("target_id")])
            .route(Method::POST, "/api/work-items/{work_item_id}/merge"),
    ]
}

fn loose_ends() -> Vec<Tool> {
    vec![
        Tool::sets("declare_loose_end", "Record one thing this session leaves undone.")
            .args([
                id("text"),
                Arg::text("subject", "Its issue"),
                Arg::text("work_item_id", ""),
                Arg::flag("standalone", "").unlisted(),
                Arg::session().required(),
            ])
            .route(Method::POST, "/api/loose-ends/declare"),
        Tool::reads("list_loose_ends", "Loose ends and their claims.")
            .args(repo())
            .args([
                Arg::one_of("status", Openness::VARIANTS),
                Arg::text("session_id", "").unlisted(),
                Arg::text("claimed_session_id", "").unlisted(),
                Arg::integer("limit", ""),
                Arg::integer("offset", ""),
            ])
            .route(Method::GET, "/api/loose-ends"),
        Tool::sets("claim_loose_end", "Claim a loose end before working on it.")
            .args([id("loose_end_id"), Arg::session().required()])
            .route(Method::POST, "/api/loose-ends/claim"),
        Tool::sets("release_loose_end", "Give up a claim, leaving the work open.")
            .args([id("claim_id"), Arg::session().required()])
            .route(Method::POST, "/api/loose-ends/release"),
        Tool::sets("close_loose_end", "Mark a loose end done.")
            .args([id("loose_end_id"), Arg::text("claim_id", "").unlisted(), Arg::session().unlisted()])
            .route(Method::POST, "/api/loose-ends/close"),
        Tool::sets("reopen_loose_end", "Undo a close.")
            .args([id("loose_end_id")])
            .route(Method::POST, "/api/loose-ends/reopen"),
    ]
}

fn next_work() -> Vec<Tool> {
    vec![
        Tool::reads("get_next_work", "Waiting sessions, loose ends and unfinished plans, ranked.")
            .args(repo())
            .args([Arg::integer("limit", "")])
            .route(Method::GET, "/api/next-work"),
        Tool::sets("dismiss_next_work", "Stop suggesting something that the user turned down.")
            .args([id("target_key"), Arg::text("reason", "")])
            .args(repo().map(Arg::unlisted))
            .route(Method::POST, "/api/next-work/dismiss")
            .quoting(),
        Tool::sets("restore_next_work", "Undo a dismissal.")
            .args([id("target_key")])
            .args(repo().map(Arg::unlisted))
            .route(Method::POST, "/api/next-work/restore")
            .quoting(),
        Tool::reads("list_dismissed_next_work", "Dismissed suggestions.")
            .args([Arg::flag("dismissed", "").or(true), Arg::integer("limit", "").or(50)].map(Arg::unlisted))
            .route(Method::GET, "/api/next-work"),
    ]
}
