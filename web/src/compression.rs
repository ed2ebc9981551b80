//! Compressing pages and assets, which matters when the dashboard is reached through a tunnel or a proxy.

use std::io::Write;

use axum::{
    body::{Body, HttpBody, to_bytes},
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, header},
    middleware::Next,
    response::Response,
};
use flate2::{Compression, write::GzEncoder};
use kcap_server::{ApiError, Result};

/// Less gains nothing, and more would hold a worker thread for too long.
const SIZES: std::ops::Range<u64> = 1 << 10..1 << 20;

fn mentions(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(word))
}

pub async fn gzip(request: Request, next: Next) -> Result<Response> {
    let is_accepted = mentions(request.headers(), header::ACCEPT_ENCODING, "gzip");
    let (mut parts, body) = next.run(request).await.into_parts();
    parts.headers.append(header::VARY, HeaderValue::from_static("accept-encoding"));
    let is_worth_it = body.size_hint().exact().is_some_and(|size| SIZES.contains(&size));
    if !(is_accepted && is_worth_it && mentions(&parts.headers, header::CONTENT_TYPE, "text/")) {
        return Ok(Response::from_parts(parts, body));
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&to_bytes(body, usize::MAX).await.map_err(ApiError::internal)?)?;
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(Response::from_parts(parts, Body::from(packed.finish()?)))
}
