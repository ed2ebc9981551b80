//! Blocking HTTP calls, for tests that are not async.

use std::sync::LazyLock;

use reqwest::{Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Shared by every test. Use `RUNTIME.block_on` for anything else that is async.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// A request with no token, which follows no redirect.
pub fn request(method: Method, url: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().tls_certs_only([]).no_proxy().redirect(Policy::none());
    client.build().unwrap().request(method, url)
}

pub fn send(request: RequestBuilder) -> (u16, HeaderMap, String) {
    RUNTIME.block_on(async {
        let response = request.send().await.expect("the server answers");
        (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap())
    })
}

/// The status and the body. A body that is not JSON comes as a string.
pub fn send_for_json(request: RequestBuilder) -> (u16, Value) {
    let (status, _, body) = send(request);
    (status, serde_json::from_str(&body).unwrap_or(Value::String(body)))
}
