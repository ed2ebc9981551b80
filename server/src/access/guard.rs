//! Checking each request's host, origin and credential.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use kcap_api::status::Scope;

use super::tokens::digest;
use crate::{ApiError, App, Result, custody};

/// Carries the secret from a signed-in browser's storage.
const BROWSER_SECRET: &str = "x-kcap-secret";

/// Who sent a request. It is among the request's extensions if its credential is good.
#[derive(Debug, Clone)]
pub struct Caller {
    pub token_id: String,
    pub scope: Scope,
    /// Browsers send a localhost cookie to every port, so a cookie alone may read and nothing more.
    pub may_write: bool,
    /// Set on the token of another machine.
    pub machine: Option<String>,
}

/// Installations on one machine share a browser's cookies, so each has a name of its own.
pub(super) fn cookie_name(app: &App) -> String {
    format!("kcap_{}", &digest(app.settings.installation_id.as_bytes())[..8])
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) async fn identify(State(app): State<App>, mut request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    // A page whose own name has been pointed at this machine still sends that name.
    let host = text(headers, header::HOST).unwrap_or_default();
    let is_ours = |name: &str| {
        let public = app.settings.public_url.as_ref().and_then(url::Url::host_str);
        ["localhost", "127.0.0.1", "[::1]"].into_iter().chain(public).any(|ours| ours.eq_ignore_ascii_case(name))
    };
    if !host.parse::<Authority>().is_ok_and(|authority| is_ours(authority.host())) {
        return Err(ApiError::forbidden("this server does not answer to that host name"));
    }
    let is_same_origin =
        |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
    if headers.get(header::ORIGIN).is_some_and(|origin| !origin.to_str().is_ok_and(is_same_origin)) {
        return Err(ApiError::forbidden("requests from other origins are refused"));
    }
    let Some(caller) = caller(&app, headers) else { return Ok(next.run(request).await) };
    let machine = caller.machine.clone();
    request.extensions_mut().insert(caller);
    Ok(match machine {
        Some(machine) => custody::SENDER.scope(machine, next.run(request)).await,
        None => next.run(request).await,
    })
}

fn caller(app: &App, headers: &HeaderMap) -> Option<Caller> {
    if let Some(authorization) = text(headers, header::AUTHORIZATION) {
        let (_, token) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
        let claims = app.keys.check(token.trim()).filter(|claims| claims.browser.is_none())?;
        return Some(Caller { token_id: claims.jti, scope: claims.scope, may_write: true, machine: claims.machine });
    }
    let name = cookie_name(app);
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    let claims = cookies
        .filter_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='))
        .find_map(|token| app.keys.check(token))?;
    let may_write = Some(claims.browser?) == headers.get(BROWSER_SECRET).map(|secret| digest(secret.as_bytes()));
    Some(Caller { token_id: claims.jti, scope: claims.scope, may_write, machine: None })
}

pub(crate) async fn require(scope: Scope, request: Request, next: Next) -> Result<Response> {
    let Some(caller) = request.extensions().get::<Caller>() else {
        let message =
            "this needs a valid token; `kcap local token` prints one, and `kcap local open` signs a browser in";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
    };
    if !caller.scope.includes(scope) {
        return Err(ApiError::forbidden(format!(
            "this needs a token of scope {scope}, and yours has scope {}",
            caller.scope
        )));
    }
    if !(caller.may_write || request.method().is_safe()) {
        return Err(ApiError::forbidden("this browser may only read; sign in again with `kcap local open`"));
    }
    Ok(next.run(request).await)
}
