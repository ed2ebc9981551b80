//! Pages over HTTP, where they are called artefacts.

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query, State},
    http::{StatusCode, header, request::Parts},
};
use kcap_api::{
    pages::{
        Answer, Artefact, Artefacts, Closing, Content, ContentFormat, Guide, PageQuery, Publication, Published,
        Results, WaitQuery, Waited,
    },
    status::Scope,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{answers, publish, read};
use crate::{ApiError, App, Result, Routes};

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(list, create))
        .add(Scope::Agent, routes!(guide))
        .add(Scope::Agent, routes!(get, delete))
        .add(Scope::Agent, routes!(versions, revise))
        .add(Scope::Agent, routes!(results))
        .add(Scope::Agent, routes!(wait))
        .add(Scope::Agent, routes!(close))
        // An agent must not be able to approve its own plan.
        .add(Scope::Owner, routes!(answer))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Page {
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Version {
    /// The latest by default.
    version: Option<i32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Format {
    /// `text` by default.
    format: Option<ContentFormat>,
}

/// The address by which the caller reaches this server.
struct Origin(String);

impl FromRequestParts<App> for Origin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let host = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let public = app.settings.public_url.as_ref().filter(|public| public.authority().eq_ignore_ascii_case(host));
        Ok(Self(format!("{}://{host}", public.map_or("http", url::Url::scheme))))
    }
}

impl Origin {
    fn locate(&self, artefact: Artefact) -> Artefact {
        Artefact { url: format!("{}{}", self.0, artefact.url), ..artefact }
    }

    fn all(&self, artefacts: Vec<Artefact>) -> Json<Artefacts> {
        Json(Artefacts { artefacts: artefacts.into_iter().map(|artefact| self.locate(artefact)).collect() })
    }

    fn published(&self, Published { artefact, warnings }: Published) -> Json<Published> {
        Json(Published { artefact: self.locate(artefact), warnings })
    }
}

/// Lists or searches pages.
#[utoipa::path(get, path = "/api/artefacts", params(PageQuery), responses((status = 200, body = Artefacts)))]
async fn list(State(app): State<App>, origin: Origin, Query(query): Query<PageQuery>) -> Result<Json<Artefacts>> {
    Ok(origin.all(read::list(&app, query).await?))
}

/// Publishes a page.
#[utoipa::path(post, path = "/api/artefacts", responses((status = 200, body = Published)))]
async fn create(State(app): State<App>, origin: Origin, Json(asked): Json<Publication>) -> Result<Json<Published>> {
    Ok(origin.published(publish::publish(&app, None, asked).await?))
}

/// Explains how to write a page that asks something.
#[utoipa::path(get, path = "/api/artefacts/guide", responses((status = 200, body = Guide)))]
async fn guide() -> Json<Guide> {
    Json(Guide { text: include_str!("guide.md").into() })
}

/// Returns a page with its readable text or its HTML.
#[utoipa::path(get, path = "/api/artefacts/{id}", params(Page, Version, Format), responses((status = 200, body = Content)))]
async fn get(
    State(app): State<App>,
    origin: Origin,
    Path(page): Path<Page>,
    Query(Version { version }): Query<Version>,
    Query(Format { format }): Query<Format>,
) -> Result<Json<Content>> {
    let Content { artefact, content } =
        read::content(&app, &page.id, version, format.unwrap_or(ContentFormat::Text)).await?;
    Ok(Json(Content { artefact: origin.locate(artefact), content }))
}

/// Deletes a page with all its versions and answers.
#[utoipa::path(delete, path = "/api/artefacts/{id}", params(Page), responses((status = 204)))]
async fn delete(State(app): State<App>, Path(page): Path<Page>) -> Result<StatusCode> {
    publish::delete(&app, &page.id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists a page's versions, the latest first.
#[utoipa::path(get, path = "/api/artefacts/{id}/versions", params(Page), responses((status = 200, body = Artefacts)))]
async fn versions(State(app): State<App>, origin: Origin, Path(page): Path<Page>) -> Result<Json<Artefacts>> {
    Ok(origin.all(read::versions(&app, &page.id).await?))
}

/// Publishes a new version at the same URL.
#[utoipa::path(post, path = "/api/artefacts/{id}/versions", params(Page), responses((status = 200, body = Published)))]
async fn revise(
    State(app): State<App>,
    origin: Origin,
    Path(page): Path<Page>,
    Json(asked): Json<Publication>,
) -> Result<Json<Published>> {
    Ok(origin.published(publish::publish(&app, Some(&page.id), asked).await?))
}

/// Returns what a page asks, and its answer so far.
#[utoipa::path(get, path = "/api/artefacts/{id}/results", params(Page, Version), responses((status = 200, body = Results)))]
async fn results(
    State(app): State<App>,
    Path(page): Path<Page>,
    Query(query): Query<Version>,
) -> Result<Json<Results>> {
    Ok(Json(answers::results(&app, &page.id, query.version).await?))
}

/// Answers a page.
#[utoipa::path(post, path = "/api/artefacts/{id}/responses", params(Page), responses((status = 200, body = Results)))]
async fn answer(State(app): State<App>, Path(page): Path<Page>, Json(given): Json<Answer>) -> Result<Json<Results>> {
    Ok(Json(answers::answer(&app, &page.id, given).await?))
}

/// Waits until a page is answered or closed, or the time is up.
#[utoipa::path(get, path = "/api/artefacts/{id}/responses/wait", params(Page, WaitQuery), responses((status = 200, body = Waited)))]
async fn wait(State(app): State<App>, Path(page): Path<Page>, Query(query): Query<WaitQuery>) -> Result<Json<Waited>> {
    Ok(Json(answers::wait(&app, &page.id, query).await?))
}

/// Closes a version to answers, or reopens it.
#[utoipa::path(post, path = "/api/artefacts/{id}/responses/close", params(Page), responses((status = 200, body = Results)))]
async fn close(State(app): State<App>, Path(page): Path<Page>, Json(closing): Json<Closing>) -> Result<Json<Results>> {
    Ok(Json(answers::close(&app, &page.id, closing).await?))
}
