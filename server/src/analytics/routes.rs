//! Analytics over HTTP.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use kcap_api::{
    analytics::{Schema, SqlQuery, SqlResult},
    status::Scope,
};
use serde_json::json;
use utoipa_axum::routes;

use crate::{App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(schema)).add(Scope::Agent, routes!(query))
}

/// Describes the views and the rules of a query.
#[utoipa::path(get, path = "/api/analytics/schema", responses((status = 200, body = Schema)))]
async fn schema(State(app): State<App>) -> Result<Json<Schema>> {
    Ok(Json(super::schema(&app).await?))
}

/// Runs one `SELECT` over the views. A statement that is refused gets a 400, and one that takes too long a 408.
#[utoipa::path(post, path = "/api/analytics/query", responses((status = 200, body = SqlResult)))]
async fn query(State(app): State<App>, Json(asked): Json<SqlQuery>) -> Response {
    match super::query(&app, asked).await {
        // The stock client reads the reason from `detail`.
        Err(no) if no.status == 400 => {
            (no.status, Json(json!({"error": "bad_request", "message": no.message, "detail": no.message})))
                .into_response()
        }
        answer => answer.map(Json).into_response(),
    }
}
