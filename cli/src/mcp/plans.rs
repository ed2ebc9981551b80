//! Tools for the plan ledger.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use kcap_api::plans::{Declaration, Declared, DocumentKind, PlanState, Progress, TaskStatus};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool, answer::keep};
use crate::{
    briefing::documents::{self, Snapshot},
    client::Refused,
    current,
};

pub const INSTRUCTIONS: &str = "";

/// How many of a plan's transitions an agent is shown.
const RECENT: usize = 10;

pub fn tools() -> Vec<Tool> {
    let plan = || Arg::text("plan_id", "Default: current");
    let text = json!({"type": "string"});
    let task = json!({"type": "object", "required": ["title"], "properties": {
        "title": text, "task_id": text, "status": {"type": "string", "enum": TaskStatus::VARIANTS}, "note": text,
    }});
    vec![
        Tool::sets(
            "declare_plan_document",
            "Record the document this session works from. kcap follows your edits to it.",
        )
        .args([
            Arg::one_of("kind", DocumentKind::VARIANTS).required(),
            Arg::text("path", "").required(),
            Arg::text("argues_from", "Path of the spec or design it follows"),
            Arg::text("work_item_id", ""),
            Arg::text("workspace_root", "Its checkout, if in another repository"),
            plan(),
            Arg::session().required(),
        ])
        .run(declare),
        Tool::overwrites("set_plan_tasks", "Replace the plan's whole ordered task list.")
            .args([
                Arg::json("tasks", "", json!({"type": "array", "items": task})).required(),
                plan(),
                Arg::session().required(),
            ])
            .run(set_tasks),
        Tool::sets("update_plan_task", "Record one task's new status, by task_id or ordinal.")
            .args([
                Arg::text("task_id", ""),
                Arg::integer("ordinal", "From 1"),
                Arg::one_of("status", TaskStatus::VARIANTS).required(),
                Arg::text("note", ""),
                plan(),
                Arg::session().required(),
            ])
            .run(update_task),
        Tool::reads("get_plan", "The plan's documents, tasks and progress. Call it after a compaction.")
            .args([plan(), Arg::session()])
            .run(get),
    ]
}

/// These are about other sessions' plans, and belong to the sessions group.
pub fn reading_tools() -> Vec<Tool> {
    vec![
        Tool::reads("list_repo_plans", "Plans with their progress and next task: work left unfinished.")
            .args([
                Arg::repo(),
                Arg::one_of("state", PlanState::VARIANTS).or("open"),
                Arg::integer("limit", "").or(20),
                Arg::integer("offset", ""),
                Arg::text("owner", "").unlisted(),
            ])
            .route(Method::GET, "/api/repositories/{repo}/plans"),
        Tool::reads("get_declared_plans", "A plan in full, with its documents' text; or all of a session's plans.")
            .args([Arg::text("plan_id", ""), Arg::session()])
            .run(|call| async move {
                let by_id = call.text("plan_id").is_some();
                call.send(Method::GET, if by_id { "/api/plans/{plan_id}" } else { "/api/sessions/{session_id}/plans" })
                    .await
            }),
    ]
}

fn or_current(call: &mut Call) -> bool {
    let is_current = call.text("plan_id").is_none();
    if is_current {
        call.set("plan_id", "current");
    }
    is_current
}

async fn set_tasks(mut call: Call) -> Result<Value> {
    or_current(&mut call);
    let mut plan: Value = call.send(Method::POST, "/api/plans/{plan_id}/tasks").await?;
    keep(&mut plan, &["plan_id", "tasks", "progress"]);
    keep(&mut plan["tasks"], &["task_id", "ordinal", "title", "status"]);
    Ok(plan)
}

async fn update_task(mut call: Call) -> Result<Value> {
    or_current(&mut call);
    let task = call.args.remove("task_id").or(call.args.remove("ordinal"));
    call.set("task", task.context("update_plan_task needs `task_id` or `ordinal`")?);
    call.send(Method::POST, "/api/plans/{plan_id}/tasks/{task}").await
}

async fn get(mut call: Call) -> Result<Value> {
    let is_current = or_current(&mut call);
    let mut plan: Value = match call.send(Method::GET, "/api/plans/{plan_id}").await {
        Err(error)
            if is_current && error.downcast_ref::<Refused>().is_some_and(|no| no.status == StatusCode::NOT_FOUND) =>
        {
            return Ok(
                json!({"documents": [], "tasks": [], "progress": Progress::default(), "notice": error.to_string()}),
            );
        }
        plan => plan?,
    };
    for document in plan["documents"].as_array_mut().into_iter().flatten() {
        // The agent can read a file for itself.
        let text = if document["path"].is_null() { "content" } else { "path" };
        keep(document, &["kind", "title", "argues_from", "source", text]);
    }
    if let Some(history) = plan["history"].as_array_mut() {
        history.drain(..history.len().saturating_sub(RECENT));
    }
    keep(&mut plan["history"], &["task_id", "status", "note", "at"]);
    keep(&mut plan, &["plan_id", "title", "source", "work_item_id", "documents", "tasks", "progress", "history"]);
    Ok(plan)
}

/// The top of the checkout that `file` is in, if that is a place from which this session may declare documents.
fn workspace_of(call: &Call, named: Option<&Path>, file: &Path) -> Result<PathBuf> {
    let (project, folder) = (call.folder.canonicalize()?, file.parent().unwrap_or(file));
    let claude = env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| call.paths.home.join(".claude"), PathBuf::from);
    if let Some(plans) = claude.join("plans").canonicalize().ok().filter(|plans| file.starts_with(plans)) {
        return Ok(plans);
    }
    let is_own = |top: &Path| current::repo_at(top).is_some_and(|repo| Some(repo) == current::repo_at(&project));
    let root = match folder.ancestors().find(|above| above.join(".git").exists()) {
        Some(top) if file.starts_with(&project) || named == Some(top) || is_own(top) => top.to_owned(),
        None if file.starts_with(&project) => project,
        _ => bail!(
            "{} is outside this project; for a document in another git checkout, pass its top as `workspace_root`",
            file.display()
        ),
    };
    call.require_recorded(folder)?;
    Ok(root)
}

async fn declare(mut call: Call) -> Result<Value> {
    let real = |path: PathBuf| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
    let named = call.text("workspace_root").map(|root| real(call.folder.join(root))).transpose()?;
    let base = named.clone().unwrap_or_else(|| call.folder.clone());
    let file = real(base.join(call.text("path").unwrap_or_default()))?;
    let root = workspace_of(&call, named.as_deref(), &file)?;
    let from_root = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_string_lossy().into_owned();
    let argues_from = call.text("argues_from").map(|path| real(base.join(path)).unwrap_or_else(|_| path.into()));
    let snapshot = Snapshot::of(&file)?;
    call.set("path", from_root(&file));
    call.set("argues_from", argues_from.as_deref().map(from_root));
    call.set("workspace_root", root.to_string_lossy());
    call.set("content_hash", snapshot.hash.as_str());
    call.set("content", snapshot.content.as_deref().ok());
    let declaration: Declaration = serde_json::from_value(call.args.clone().into())?;
    let declared: Declared = call.send(Method::POST, "/api/plans/documents").await?;

    let mut answer = json!(declared);
    answer["path"] = declaration.path.as_str().into();
    answer["notice"] = snapshot.content.as_ref().err().map(|why| format!("Declared by its hash alone: {why}.")).into();
    // A document in Claude Code's own folder belongs to the project.
    let place = file.parent().filter(|_| root.join(".git").exists()).unwrap_or(&call.folder).to_owned();
    if let Err(error) = documents::follow(&call.paths, file, place, &snapshot, declaration, &declared) {
        answer["notice"] = format!("Declare it again after changing it: {error:#}.").into();
    }
    Ok(answer)
}
