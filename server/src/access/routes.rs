//! Tokens and sign-in over HTTP.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
};
use kcap_api::status::{IssuedToken, NewToken, Scope, SignInLink, TokenInfo};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::{
    Caller,
    guard::cookie_name,
    tokens::{self, Holder},
};
use crate::{ApiError, App, Result, Routes};

/// The longest that browsers keep a cookie.
const COOKIE_SECONDS: u32 = 400 * 86_400;

pub(crate) fn routes(api: Routes) -> Routes {
    api.open(routes!(config))
        .open(routes!(sign_in))
        .add(Scope::Record, routes!(check_token))
        .add(Scope::Owner, routes!(sign_in_link))
        .add(Scope::Owner, routes!(sign_out))
        .add(Scope::Owner, routes!(list, issue))
        .add(Scope::Owner, routes!(revoke))
}

/// Names the kind of sign-in that this server uses.
#[utoipa::path(get, path = "/auth/config", responses((status = 200, body = Object)))]
async fn config() -> Json<Value> {
    Json(json!({ "provider": "Local" }))
}

/// Succeeds for any valid token.
#[utoipa::path(get, path = "/api/me/notification-prefs", responses((status = 200, body = Object)))]
async fn check_token() -> Json<Value> {
    Json(json!({}))
}

/// Makes a link that signs one browser in.
#[utoipa::path(post, path = "/api/sign-in-links", responses((status = 200, body = SignInLink)))]
async fn sign_in_link(State(app): State<App>) -> Json<SignInLink> {
    Json(SignInLink { path: format!("/sign-in?code={}", app.keys.new_sign_in_code()) })
}

#[derive(Deserialize, utoipa::IntoParams)]
struct SignIn {
    #[serde(default)]
    code: String,
}

/// Trades a one-time code for a cookie, and hands the page its secret in a fragment, which no server sees.
#[utoipa::path(get, path = "/sign-in", params(SignIn), responses((status = 303)))]
async fn sign_in(State(app): State<App>, headers: HeaderMap, Query(link): Query<SignIn>) -> Result<Response> {
    if !app.keys.redeem_sign_in_code(&link.code) {
        return Ok(Redirect::to("/?link=expired").into_response());
    }
    let secret = tokens::new_secret();
    let issued =
        tokens::sign(&app, "browser", Scope::Owner, Holder::Browser(tokens::digest(secret.as_bytes()))).await?;
    let secure = if headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") { "; Secure" } else { "" };
    let cookie = format!(
        "{}={}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(&app),
        issued.token
    );
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&format!("/#secret={secret}"))).into_response())
}

/// Revokes the caller's own token or cookie.
#[utoipa::path(post, path = "/api/sign-out", responses((status = 200, body = TokenInfo)))]
async fn sign_out(State(app): State<App>, Extension(caller): Extension<Caller>) -> Result<Json<TokenInfo>> {
    Ok(Json(tokens::revoke(&app, &caller.token_id).await?))
}

/// Lists tokens, without their secrets.
#[utoipa::path(get, path = "/api/tokens", responses((status = 200, body = Vec<TokenInfo>)))]
async fn list(State(app): State<App>) -> Result<Json<Vec<TokenInfo>>> {
    Ok(Json(tokens::list(&app).await?))
}

/// Issues a token.
#[utoipa::path(post, path = "/api/tokens", responses((status = 200, body = IssuedToken)))]
async fn issue(State(app): State<App>, Json(new): Json<NewToken>) -> Result<Json<IssuedToken>> {
    if new.scope < Scope::Record {
        return Err(ApiError::bad_request(
            "a token's scope is record, agent or owner; `kcap flows on` makes flows' own",
        ));
    }
    Ok(Json(tokens::issue(&app, &new.name, new.scope).await?))
}

/// Revokes a token.
#[utoipa::path(delete, path = "/api/tokens/{id}", responses((status = 200, body = TokenInfo)))]
async fn revoke(State(app): State<App>, Path(id): Path<String>) -> Result<Json<TokenInfo>> {
    Ok(Json(tokens::revoke(&app, &id).await?))
}
