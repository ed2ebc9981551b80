//! Lessons, skills and recurring errors over HTTP.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use kcap_api::{
    knowledge::{
        Curation, Lesson, LessonPage, LessonPair, LessonQuery, MergeProposal, RecurringError, RecurringQuery, Skill,
        SkillChange, SkillId, SkillState,
    },
    status::Scope,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::skills;
use crate::{ApiError, App, Result, Routes};

pub(super) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(lessons))
        .add(Scope::Agent, routes!(search))
        .add(Scope::Agent, routes!(curate))
        .add(Scope::Agent, routes!(merges))
        .add(Scope::Agent, routes!(merge))
        .add(Scope::Agent, routes!(keep_apart))
        .add(Scope::Agent, routes!(list_skills))
        .add(Scope::Agent, routes!(skill))
        .add(Scope::Agent, routes!(change_skill))
        .add(Scope::Agent, routes!(recurring_errors))
}

/// Lists lessons, each with the facts that it was made from.
#[utoipa::path(get, path = "/api/knowledge/facts", params(LessonQuery), responses((status = 200, body = LessonPage)))]
async fn lessons(State(app): State<App>, Query(query): Query<LessonQuery>) -> Result<Json<LessonPage>> {
    Ok(Json(super::lessons(&app, &query).await?))
}

/// Finds lessons by meaning.
#[utoipa::path(get, path = "/api/knowledge/facts/search", params(LessonQuery), responses((status = 200, body = LessonPage)))]
async fn search(State(app): State<App>, Query(query): Query<LessonQuery>) -> Result<Json<LessonPage>> {
    Ok(Json(super::search(&app, &query).await?))
}

/// Promotes, rewords or dismisses a lesson, or writes a new one.
#[utoipa::path(post, path = "/api/knowledge/facts/curate", responses((status = 200, body = Lesson)))]
async fn curate(State(app): State<App>, Json(change): Json<Curation>) -> Result<Json<Lesson>> {
    Ok(Json(super::curate(&app, change).await?))
}

/// Lists pairs of lessons that read alike.
#[utoipa::path(get, path = "/api/knowledge/merges", params(LessonQuery), responses((status = 200, body = Vec<MergeProposal>)))]
async fn merges(State(app): State<App>, Query(query): Query<LessonQuery>) -> Result<Json<Vec<MergeProposal>>> {
    Ok(Json(
        super::merge_proposals(&app, query.repo.as_deref(), query.limit.unwrap_or(20).clamp(1, 100) as usize).await?,
    ))
}

/// Folds one lesson into another.
#[utoipa::path(post, path = "/api/knowledge/merges/merge", responses((status = 200, body = Lesson)))]
async fn merge(State(app): State<App>, Json(pair): Json<LessonPair>) -> Result<Json<Lesson>> {
    Ok(Json(super::merge(&app, pair).await?))
}

/// Says that two lessons are different.
#[utoipa::path(post, path = "/api/knowledge/merges/dismiss", responses((status = 200, body = LessonPair)))]
async fn keep_apart(State(app): State<App>, Json(pair): Json<LessonPair>) -> Result<Json<LessonPair>> {
    super::keep_apart(&app, &pair).await?;
    Ok(Json(pair))
}

#[derive(Deserialize, IntoParams)]
struct SkillQuery {
    #[serde(alias = "scope_id")]
    repo: Option<String>,
    state: Option<SkillState>,
    category: Option<kcap_api::evals::Category>,
}

/// Lists skills.
#[utoipa::path(get, path = "/api/knowledge/skills", params(SkillQuery), responses((status = 200, body = Vec<Skill>)))]
async fn list_skills(State(app): State<App>, Query(query): Query<SkillQuery>) -> Result<Json<Vec<Skill>>> {
    let mut all = super::skills(&app, query.repo.as_deref()).await?;
    all.retain(|skill| {
        query.state.is_none_or(|state| state == skill.state)
            && query.category.is_none_or(|category| category == skill.category)
    });
    Ok(Json(all))
}

/// Returns one skill.
#[utoipa::path(get, path = "/api/knowledge/skills/{skill}", params(("skill" = String, Path)), responses((status = 200, body = Skill)))]
async fn skill(State(app): State<App>, Path(id): Path<SkillId>) -> Result<Json<Skill>> {
    Ok(Json(skills::skill(&app, &id).await?))
}

/// Changes a skill. `part` is `body`, `transition` or `members`.
#[utoipa::path(post, path = "/api/knowledge/skills/{skill}/{part}", params(("skill" = String, Path), ("part" = String, Path)), responses((status = 200, body = Skill)))]
async fn change_skill(
    State(app): State<App>,
    Path((id, part)): Path<(SkillId, String)>,
    Json(change): Json<SkillChange>,
) -> Result<Json<Skill>> {
    let lacking = match part.as_str() {
        "body" => change.body.is_none().then_some("body"),
        "transition" => change.action.is_none().then_some("action"),
        "members" => change.cluster_uids.is_empty().then_some("cluster_uids"),
        _ => return Err(ApiError::not_found("a skill has a `body`, a `transition` and `members`")),
    };
    match lacking {
        Some(field) => Err(ApiError::bad_request(format!("this needs `{field}`"))),
        None => Ok(Json(skills::change(&app, &id, change).await?)),
    }
}

/// Lists failures that several sessions met, each with what came before it last cleared.
#[utoipa::path(get, path = "/api/knowledge/errors", params(RecurringQuery), responses((status = 200, body = Vec<RecurringError>)))]
async fn recurring_errors(
    State(app): State<App>,
    Query(query): Query<RecurringQuery>,
) -> Result<Json<Vec<RecurringError>>> {
    Ok(Json(super::recurring_errors(&app, &query).await?))
}
