//! What surrounds every page: the check of who is asking, the layout, error pages and the security headers.

use askama::Template;
use axum::{
    Extension,
    body::to_bytes,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use kcap_api::{Refusal, status::Scope};
use kcap_server::{ApiError, Result, access::Caller};

use crate::{
    Markup, assets,
    navigation::{self, Group},
    render::icon,
    visit::cookie,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
                      frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A page's title, and what goes in its `<main>`.
#[derive(Clone)]
pub struct Page {
    title: String,
    body: Markup,
}

impl Page {
    pub fn new(title: impl Into<String>, body: &impl Template) -> Result<Self> {
        Ok(Self { title: title.into(), body: Markup::of(body)? })
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    page: Page,
    path: &'a str,
    theme: &'a str,
    is_signed_in: bool,
}

#[derive(Template)]
#[template(path = "signed_out.html")]
struct SignedOut {
    link_expired: bool,
}

#[derive(Template)]
#[template(path = "error.html")]
struct Failure<'a> {
    status: u16,
    heading: &'a str,
    message: &'a str,
}

pub(crate) async fn surround(request: Request, next: Next) -> Result<Response> {
    let is_signed_in = request.extensions().get::<Caller>().is_some_and(|caller| caller.scope >= Scope::Agent);
    let (uri, theme) = (request.uri().clone(), cookie(request.headers(), "kcap_theme").unwrap_or_default().to_owned());
    let mut response = if is_signed_in {
        next.run(request).await
    } else {
        let page = Page::new("Sign in", &SignedOut { link_expired: uri.query() == Some("link=expired") })?;
        (StatusCode::UNAUTHORIZED, page).into_response()
    };
    let status = response.status();
    match response.extensions_mut().remove::<Page>() {
        None if status.as_u16() < 400 => {}
        page => {
            let page = match page {
                Some(page) => page,
                None => failure(response).await?,
            };
            response =
                (status, Markup::of(&Layout { page, path: uri.path(), theme: &theme, is_signed_in })?).into_response();
        }
    }
    let headers = response.headers_mut();
    headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(POLICY));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    Ok(response)
}

/// Guards the pages whose API is the owner's alone.
pub(crate) async fn for_owner(Extension(caller): Extension<Caller>, request: Request, next: Next) -> Result<Response> {
    if caller.scope != Scope::Owner {
        return Err(ApiError::forbidden("only the owner may see this page; sign in with `kcap local open`"));
    }
    Ok(next.run(request).await)
}

async fn failure(response: Response) -> Result<Page> {
    let status = response.status();
    let body = to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
    let message = serde_json::from_slice::<Refusal>(&body)
        .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |refusal| refusal.message);
    let heading = match status {
        StatusCode::NOT_FOUND => "Not found",
        _ if status.is_server_error() => "Something went wrong",
        _ => "That cannot be shown",
    };
    Page::new(heading, &Failure { status: status.as_u16(), heading, message: &message })
}
