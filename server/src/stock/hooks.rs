//! The stock client's lifecycle hooks.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use kcap_api::{
    Repo, SessionId, SetTitle, Time, Vendor,
    ingest::{HookRecord, Signal, SourceKind, Workspace},
    provenance::PullRequest,
    status::Scope,
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{SENDER, claude, with_dashes};
use crate::{
    App, Result, Routes,
    access::Caller,
    ingest::{Parcel, store},
    knowledge,
    provenance::links,
    sessions, work,
};

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Record, routes!(hook)).add(Scope::Record, routes!(vendor_hook))
}

/// An agent's hook payload, with what the client adds. Prompts and tool text in it are not kept.
#[derive(Deserialize, ToSchema)]
struct Hook {
    session_id: Option<SessionId>,
    cwd: Option<String>,
    workspace_root: Option<String>,
    repository: Option<Repository>,
    source: Option<String>,
    previous_session_id: Option<String>,
    /// `historical-import`, where the hook did not fire just now.
    origin: Option<String>,
    notification_type: Option<String>,
    started_at: Option<Time>,
    ended_at: Option<Time>,
    title: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
struct Repository {
    owner: Option<String>,
    repo_name: Option<String>,
    branch: Option<String>,
    pr_number: Option<i32>,
    pr_title: Option<String>,
    pr_url: Option<String>,
    pr_head_ref: Option<String>,
}

impl Repository {
    fn repo(&self) -> Option<Repo> {
        Some(Repo::new(self.owner.as_ref()?, self.repo_name.as_ref()?))
    }

    fn pull_request(self) -> Option<PullRequest> {
        let (number, branch) = (self.pr_number.filter(|number| *number > 0)?, self.pr_head_ref.or(self.branch));
        Some(PullRequest { number, title: self.pr_title, url: self.pr_url, branch, ..PullRequest::default() })
    }
}

/// Takes a lifecycle hook, such as `session-start`, `stop` or `session-end`. Any name is accepted.
#[utoipa::path(post, path = "/hooks/{event}", responses((status = 200, body = Object)))]
async fn hook(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(event): Path<String>,
    Json(hook): Json<Hook>,
) -> Result<Json<Value>> {
    take_hook(&app, &caller, event, claude(), hook).await
}

/// Takes a lifecycle hook of the agent `vendor`.
#[utoipa::path(post, path = "/hooks/{event}/{vendor}", params(("event" = String, Path), ("vendor" = String, Path)), responses((status = 200, body = Object)))]
async fn vendor_hook(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path((event, vendor)): Path<(String, Vendor)>,
    Json(hook): Json<Hook>,
) -> Result<Json<Value>> {
    take_hook(&app, &caller, event, vendor, hook).await
}

async fn take_hook(app: &App, caller: &Caller, event: String, vendor: Vendor, hook: Hook) -> Result<Json<Value>> {
    let Some(session_id) = hook.session_id.map(with_dashes) else { return Ok(Json(json!({}))) };
    let signal = match (event.as_str(), hook.notification_type.as_deref()) {
        ("session-title", _) => {
            let title = SetTitle { session_id, title: hook.title.unwrap_or_default(), auto: true };
            return Ok(Json(serde_json::to_value(sessions::set_title(app, title).await?)?));
        }
        ("session-start", _) => Signal::Start,
        ("session-end", _) => Signal::End,
        ("user-prompt-submit", _) => Signal::Working,
        ("stop", _) | ("notification", Some("idle_prompt")) => Signal::Idle,
        ("permission-record" | "permission-request", _)
        | ("notification", Some("permission_prompt" | "elicitation_dialog")) => Signal::Waiting,
        _ => return Ok(Json(json!({}))),
    };
    // An imported session's start is history, and its end must fall after everything in it.
    let at = match (signal, &hook.origin) {
        (Signal::Start, Some(_)) => hook.started_at.unwrap_or_default(),
        (Signal::End, None) => hook.ended_at.unwrap_or_else(Time::now),
        _ => Time::now(),
    };
    let session = (&vendor, &session_id);
    let mut parcels = vec![Parcel::of_record(
        app,
        SENDER,
        SourceKind::Hooks,
        session,
        &HookRecord { at, signal, event, source: hook.source, decision: None },
    )?];
    let repository = hook.repository.unwrap_or_default();
    let repo = repository.repo();
    if signal == Signal::Start {
        // An import reports today's branch, which says nothing about then.
        let branch = repository.branch.clone().filter(|_| hook.origin.is_none());
        let workspace = Workspace { cwd: hook.cwd, root: hook.workspace_root, repo: repo.clone(), branch };
        parcels.push(Parcel::of_record(app, SENDER, SourceKind::Workspace, session, &workspace)?);
    }
    store(app, parcels).await?;
    if let Some(previous) = hook.previous_session_id.filter(|_| signal == Signal::Start) {
        work::note_continuation(app, &previous, &session_id).await?;
    }
    if let (Some(repo), Some(pull)) = (&repo, repository.pull_request()) {
        links::note_pulls(app, &repo.hash, vec![pull]).await?;
    }
    // A token that may only record learns nothing.
    if signal == Signal::Start && hook.origin.is_none() && caller.scope >= Scope::Agent {
        let guidelines =
            knowledge::guidelines(app, repo.as_ref().map(|repo| repo.hash.as_str()), Some(&vendor)).await?;
        return Ok(Json(json!({ "top_clusters": guidelines })));
    }
    Ok(Json(json!({})))
}
