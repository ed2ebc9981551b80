//! Tools for lessons, the skills made of them, and errors that recur.

use anyhow::Result;
use kcap_api::{
    evals::Category,
    knowledge::{LessonStatus, SkillState, Target},
};
use reqwest::Method;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool};
use crate::current;

pub const INSTRUCTIONS: &str = "Dismiss or merge a lesson only as the user decides.";

pub fn tools() -> Vec<Tool> {
    let texts = || json!({"type": "array", "items": {"type": "string"}});
    let scope = || {
        [
            Arg::repo(),
            Arg::one_of("category", Category::VARIANTS).unlisted(),
            Arg::text("scope", "").unlisted(),
            Arg::text("scope_id", "").unlisted(),
        ]
    };
    let skill =
        || [Arg::text("doc_id", "").required(), Arg::integer("expected_doc_revision", "").unlisted(), operation()];
    let pair = || [Arg::text("survivor_uid", "").required(), Arg::text("absorbed_uid", "").required()];
    let key = json!({"type": "object", "properties": {"cluster_id": {"type": "string"}}});
    let targets = json!({"type": "array", "items": {"type": "string", "enum": Target::VARIANTS}});
    vec![
        Tool::reads("list_facts", "Lessons that evals found. Only promoted ones are the user's guidance.")
            .args(scope())
            .args([
                Arg::one_of("status", LessonStatus::VARIANTS),
                Arg::text("cluster_uid", "").unlisted(),
                Arg::integer("limit", "").or(10),
                Arg::text("cursor", ""),
            ])
            .run(|call| in_scope(call, "/api/knowledge/facts")),
        Tool::reads("search_facts", "Find lessons by meaning.")
            .args([Arg::text("query", "").required(), Arg::integer("limit", "").or(10)])
            .args(scope())
            .run(|call| in_scope(call, "/api/knowledge/facts/search")),
        Tool::overwrites(
            "curate_fact_cluster",
            "Propose a lesson for promotion, or dismiss it. Without a key, add one.",
        )
        .args([
            Arg::json("curation_key", "", key),
            Arg::one_of("status", &["promoted", "dismissed", "revoked"]),
            Arg::text("curated_text", "At most 240 characters"),
            Arg::json("target_kinds", "", targets),
            Arg::json("applies_to_vendors", "", texts()).unlisted(),
            Arg::flag("everywhere", "In every repository"),
            Arg::text("reason", "").unlisted(),
            Arg::text("audience_kind", "").unlisted(),
            operation(),
        ])
        .run(curate),
        Tool::reads("list_recurring_errors", "Failures met in several sessions, and what fixed them.")
            .args([Arg::text("error", "A message to look up"), Arg::repo(), Arg::integer("limit", "").or(10)])
            .route(Method::GET, "/api/knowledge/errors"),
        Tool::reads("list_category_merges", "Pairs of lessons that read alike.")
            .args([Arg::repo()])
            .route(Method::GET, "/api/knowledge/merges"),
        Tool::overwrites("merge_categories", "Fold one lesson into another.")
            .args(pair())
            .route(Method::POST, "/api/knowledge/merges/merge"),
        Tool::sets("dismiss_category_merge", "Keep two lessons apart for good.")
            .args(pair())
            .route(Method::POST, "/api/knowledge/merges/dismiss"),
        Tool::reads("list_skills", "Skills made of promoted lessons.")
            .args(scope())
            .args([Arg::one_of("state", SkillState::VARIANTS).unlisted(), Arg::integer("limit", "").unlisted()])
            .run(|call| in_scope(call, "/api/knowledge/skills")),
        Tool::reads("get_skill", "One skill, with its lessons.")
            .args([Arg::text("doc_id", "").required(), Arg::flag("include_members", "").unlisted()])
            .route(Method::GET, "/api/knowledge/skills/{doc_id}"),
        Tool::overwrites(
            "edit_skill_body",
            "Propose the text above a skill's lessons. `kcap skills approve` accepts it.",
        )
        .args(skill())
        .args([Arg::text("body", "").required()])
        .route(Method::POST, "/api/knowledge/skills/{doc_id}/body"),
        Tool::overwrites("transition_skill", "Stop delivering a skill.")
            .args(skill())
            .args([Arg::text("action", "").or("revoke").unlisted()])
            .args([Arg::text("edited_body", "").unlisted(), Arg::text("reason", "").unlisted()])
            .route(Method::POST, "/api/knowledge/skills/{doc_id}/transition"),
        Tool::overwrites("adjust_skill_members", "Put promoted lessons into a skill, or take them out.")
            .args(skill())
            .args([
                Arg::one_of("action", &["add", "include", "remove", "exclude"]).required(),
                Arg::json("cluster_uids", "", texts()).required(),
            ])
            .route(Method::POST, "/api/knowledge/skills/{doc_id}/members"),
    ]
}

fn operation() -> Arg {
    Arg::text("operation_id", "").unlisted()
}

async fn curate(mut call: Call) -> Result<Value> {
    call.set("repo", current::repo_at(&call.folder).map(|repo| repo.hash));
    let mut lesson: Value = call.send(Method::POST, "/api/knowledge/facts/curate").await?;
    if call.text("status") == Some("promoted") && lesson["status"] == "candidate" {
        let id = lesson["cluster_id"].as_str().unwrap_or_default();
        let how = format!("on the dashboard's Lessons page, or by running `kcap curate promote {id}` themselves");
        lesson["notice"] = format!("Proposed. It reaches no agent until the user confirms it, {how}.").into();
    }
    Ok(lesson)
}

/// `scope` and `scope_id` are other names for `repo`.
async fn in_scope(mut call: Call, route: &'static str) -> Result<Value> {
    let is_wide = call.args.remove("scope").is_some_and(|scope| scope != "repo");
    if let Some(repo) = call.args.remove("scope_id").filter(|_| !is_wide).or_else(|| is_wide.then(|| "all".into())) {
        call.set("repo", repo);
    }
    call.send(Method::GET, route).await
}
