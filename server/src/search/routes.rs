//! Search over HTTP.

use axum::{
    Json,
    extract::{Query, State},
};
use kcap_api::{
    search::{ContextQuery, PackedContext, SearchQuery, SearchResults},
    status::Scope,
};
use utoipa_axum::routes;

use crate::{App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(search)).add(Scope::Agent, routes!(context))
}

/// Searches everything that was said, run and printed.
#[utoipa::path(get, path = "/api/sessions/search", params(SearchQuery), responses((status = 200, body = SearchResults)))]
async fn search(State(app): State<App>, Query(query): Query<SearchQuery>) -> Result<Json<SearchResults>> {
    Ok(Json(super::search(&app, query).await?))
}

/// Packs the best evidence for a question into a budget of tokens.
#[utoipa::path(get, path = "/api/context", params(ContextQuery), responses((status = 200, body = PackedContext)))]
async fn context(State(app): State<App>, Query(query): Query<ContextQuery>) -> Result<Json<PackedContext>> {
    Ok(Json(super::pack_context(&app, query).await?))
}
