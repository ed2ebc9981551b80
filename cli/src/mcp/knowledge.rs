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

pub const INSTRUCTIONS: &str =
    "Promote, dismiss or merge a lesson only after showing it to the user and getting their decision.";

pub fn tools() -> Vec<Tool> {
    let texts = || json!({"type": "array", "items": {"type": "string"}});
    let scope = || {
        [
            Arg::repo(),
            Arg::one_of("category", Category::VARIANTS),
            Arg::text("scope", "").unlisted(),
            Arg::text("scope_id", "").unlisted(),
        ]
    };
    let skill =
        || [Arg::text("doc_id", "").required(), Arg::integer("expected_doc_revision", "From get_skill"), operation()];
    let pair = || [Arg::text("survivor_uid", "").required(), Arg::text("absorbed_uid", "").required()];
    let key = json!({"type": "object", "properties": {"cluster_id": {"type": "string"}}});
    let targets = json!({"type": "array", "items": {"type": "string", "enum": Target::VARIANTS}});
    vec![
        Tool::reads(
            "list_facts",
            "Lessons that evals found, with their evidence. Only promoted ones are the user's guidance.",
        )
        .args(scope())
        .args([
            Arg::one_of("status", LessonStatus::VARIANTS),
            Arg::text("cluster_uid", ""),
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
            "Promote, reword or dismiss a lesson, as the user decided. Without a key, add one.",
        )
        .args([
            Arg::json("curation_key", "", key),
            Arg::one_of("status", &["promoted", "dismissed", "revoked"]),
            Arg::text("curated_text", "At most 240 characters"),
            Arg::json("target_kinds", "", targets),
            Arg::json("applies_to_vendors", "", texts()),
            Arg::flag("everywhere", "In every repository"),
            Arg::text("reason", ""),
            Arg::text("audience_kind", "").unlisted(),
            operation(),
        ])
        .run(async |mut call: Call| {
            call.set("repo", current::repo_at(&call.folder).map(|repo| repo.hash));
            call.send(Method::POST, "/api/knowledge/facts/curate").await
        }),
        Tool::reads(
            "list_recurring_errors",
            "Command failures met in several sessions, and what got past them. Pass `error` to look one up.",
        )
        .args([Arg::text("error", "The failure's message"), Arg::repo(), Arg::integer("limit", "").or(10)])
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
            .args([Arg::one_of("state", SkillState::VARIANTS), Arg::integer("limit", "").unlisted()])
            .run(|call| in_scope(call, "/api/knowledge/skills")),
        Tool::reads("get_skill", "One skill, with its lessons and doc_revision.")
            .args([Arg::text("doc_id", "").required(), Arg::flag("include_members", "").unlisted()])
            .route(Method::GET, "/api/knowledge/skills/{doc_id}"),
        Tool::overwrites("edit_skill_body", "Set the text that comes before a skill's lessons.")
            .args(skill())
            .args([Arg::text("body", "").required()])
            .route(Method::POST, "/api/knowledge/skills/{doc_id}/body"),
        Tool::overwrites("transition_skill", "Start or stop delivering a skill.")
            .args(skill())
            .args([Arg::one_of("action", &["approve", "restore", "reject", "dismiss", "revoke"]).required()])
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
    Arg::text("operation_id", "Makes a retry safe")
}

/// `scope` and `scope_id` are other names for `repo`.
async fn in_scope(mut call: Call, route: &'static str) -> Result<Value> {
    let is_wide = call.args.remove("scope").is_some_and(|scope| scope != "repo");
    if let Some(repo) = call.args.remove("scope_id").filter(|_| !is_wide).or_else(|| is_wide.then(|| "all".into())) {
        call.set("repo", repo);
    }
    call.send(Method::GET, route).await
}
