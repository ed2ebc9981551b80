//! A session's plans in the form that `validate-plan` reads.

use std::collections::HashSet;

use kcap_api::plans::{Artifact, ContentState, Document, Ledger, PlanArtifacts};

use crate::{
    App, Result,
    sessions::{self, SessionRef},
};

/// With `chain`, the plans of the sessions that it was forked from follow its own.
pub async fn artifacts(app: &App, session: &SessionRef, chain: bool) -> Result<PlanArtifacts> {
    let (mut plans, mut next, mut seen) = (Vec::new(), Some(session.clone()), HashSet::new());
    while let Some(session) = next.take().filter(|session| seen.insert(session.id)) {
        plans.extend(super::of_session(app, &session).await?);
        if chain && let Some(origin) = sessions::get(app, &session).await?.forked_from {
            next = sessions::find(app, origin.as_str()).await.ok();
        }
    }
    let ledger = plans.first().filter(|plan| plan.progress.total_known).map(|plan| Ledger {
        plan_id: plan.plan_id.clone(),
        tasks: plan.tasks.clone(),
        progress: plan.progress,
        is_complete: plan.is_complete,
    });
    let mut told = HashSet::new();
    let documents =
        plans.into_iter().flat_map(|plan| plan.documents).filter(|one| told.insert(one.content_hash.clone()));
    let artifacts: Vec<_> = documents.zip(0..).map(|(document, place)| artifact(document, place == 0)).collect();
    Ok(PlanArtifacts { primary: artifacts.first().cloned(), artifacts, diagnostics: Vec::new(), ledger })
}

fn artifact(document: Document, is_primary: bool) -> Artifact {
    let (source, reason) = match document.source.as_str() {
        "mcp" => ("declared", "the agent declared it"),
        _ => ("native_plan", "the agent wrote it in plan mode"),
    };
    Artifact {
        artifact_id: document.document_key,
        kind: document.kind,
        title: document.title,
        source: source.into(),
        session_id: document.session_id,
        content_state: if document.content.is_some() { ContentState::Ok } else { ContentState::Unavailable },
        is_complete: document.content.is_some(),
        is_confirmed: true,
        is_primary,
        content_hash: document.content_hash,
        version: document.version,
        discovered_at: document.declared_at,
        confidence: "high".into(),
        reason: reason.into(),
        content: document.content,
        path: document.path,
    }
}
