//! The three ways in which promoted lessons reach agents: the briefing, an instructions file and skills.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use kcap_api::{
    Vendor,
    briefing::{BriefingRequest, Start, Topic},
    evals::Category,
    knowledge::{LessonPage, LessonQuery, SkillSet, SkillState},
    status::Scope,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::skills::{self, Reader};
use crate::{App, Result, Routes, briefing::Section};

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(guidelines_of))
        .add(Scope::Agent, routes!(curation))
        .add(Scope::Agent, routes!(skills_of))
}

#[derive(Serialize, sqlx::FromRow)]
pub struct Guideline {
    pub category: Category,
    pub text: String,
}

/// What a session in a repository is told at its start, the best attested first.
pub async fn guidelines(app: &App, repo_hash: Option<&str>, vendor: Option<&Vendor>) -> Result<Vec<Guideline>> {
    let sql = "select category, text from lesson_view
               where status = 'promoted' and 'injection' = any(targets) and (everywhere or repo_hash = $1)
                 and (vendors = '{}' or lower($2) = any(vendors))
               order by weight desc, created_at desc limit 100";
    Ok(sqlx::query_as(sql).bind(repo_hash).bind(vendor).fetch_all(&app.db).await?)
}

pub(crate) async fn briefing(app: &App, asked: &BriefingRequest) -> Result<Vec<Section>> {
    // A compaction drops the first briefing, and a fork still holds it.
    if asked.start == Start::Fork || !asked.topics.contains(&Topic::Guidelines) {
        return Ok(Vec::new());
    }
    let guidelines = guidelines(app, asked.repo_hash.as_deref(), Some(&asked.vendor)).await?;
    let items: Vec<_> = guidelines.into_iter().map(|guideline| guideline.text).collect();
    let lead = "The user approved these lessons from earlier sessions.".into();
    Ok(Vec::from_iter((!items.is_empty()).then_some(Section { heading: "Lessons", lead, items })))
}

#[derive(Deserialize, IntoParams)]
struct ForVendor {
    /// Also includes what is meant for this agent alone.
    vendor: Option<Vendor>,
}

/// Lists the lessons that a session in a repository starts with.
#[utoipa::path(get, path = "/api/repositories/{repo}/guidelines", params(("repo" = String, Path), ForVendor), responses((status = 200, body = Object)))]
async fn guidelines_of(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<ForVendor>,
) -> Result<Json<Value>> {
    Ok(Json(json!({ "guidelines": guidelines(&app, Some(&repo), query.vendor.as_ref()).await? })))
}

/// Lists a repository's lessons.
#[utoipa::path(get, path = "/api/repositories/{repo}/curation", params(("repo" = String, Path), LessonQuery), responses((status = 200, body = LessonPage)))]
async fn curation(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<LessonQuery>,
) -> Result<Json<LessonPage>> {
    Ok(Json(super::lessons(&app, &LessonQuery { repo: Some(repo), ..query }).await?))
}

/// Returns the skills to deliver in a repository, or 304 if they are those of `If-None-Match`.
#[utoipa::path(get, path = "/api/repositories/{repo}/skills", params(("repo" = String, Path), ForVendor), responses((status = 200, body = SkillSet), (status = 304)))]
async fn skills_of(
    State(app): State<App>,
    Path(repo): Path<String>,
    Query(query): Query<ForVendor>,
    headers: HeaderMap,
) -> Result<Response> {
    let mut skills = skills::for_reader(&app, Some(&repo), Reader::Agent(query.vendor.as_ref())).await?;
    skills.retain(|skill| skill.state == SkillState::Approved);
    let etag = skills::digest(&serde_json::to_string(&skills)?)[..32].to_owned();
    let tagged = [(header::ETAG, format!("\"{etag}\""))];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tagged[0].1) {
        return Ok((StatusCode::NOT_MODIFIED, tagged).into_response());
    }
    Ok((tagged, Json(SkillSet { etag, skills })).into_response())
}
