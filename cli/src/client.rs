//! Calls to the server's REST API.

use std::{env, time::Duration};

use anyhow::{Context, Result, anyhow};
use kcap_api::{Refusal, status::Scope};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use crate::{config::Config, installation, paths::Paths};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

/// The server answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    pub status: StatusCode,
    pub message: String,
}

impl Client {
    /// A client of the configured server, with the least token that the caller needs. A local server that has died is
    /// started again, and the first request waits for it.
    pub fn new(paths: &Paths, scope: Scope) -> Result<Self> {
        let url = match env::var("KCAP_URL") {
            Ok(url) if !url.is_empty() => url,
            _ => {
                let url = Config::load(paths)?.server_url.context(installation::NOT_SET_UP)?;
                installation::require_running(paths, &url)?;
                url
            }
        };
        let token = match env::var("KCAP_TOKEN") {
            Ok(token) if !token.is_empty() => token,
            _ => paths.read_token(scope)?,
        };
        Self::at(&url, token.trim())
    }

    pub fn at(url: &str, token: &str) -> Result<Self> {
        let base: Url = url.parse().with_context(|| format!("{url} is not a server's address"))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(5));
        if base.scheme() == "http" {
            // Loading the system's certificates takes longer than most commands, and a proxy must not see the token.
            http = http.tls_certs_only([]).no_proxy();
        }
        Ok(Self { http: http.build()?, base, token: token.to_owned() })
    }

    /// The address of a path, given as its segments so that none can add another.
    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.http.request(method, self.url(path)).bearer_auth(&self.token)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> Result<T> {
        self.fetch(self.request(Method::GET, path).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.fetch(self.request(Method::POST, path).json(body)).await
    }

    pub async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.context("the server's answer was not understood")
    }

    /// Sends a request. Any answer but a success is a [`Refused`] error.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let cause = if error.is_timeout() { "did not answer in time" } else { "is not answering" };
            anyhow!("the server at {} {cause}; see `kcap local status`", self.base.origin().ascii_serialization())
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = match response.json::<Refusal>().await {
            Ok(refusal) => refusal.message,
            Err(_) => format!("the server answered {status}"),
        };
        Err(Refused { status, message }.into())
    }
}
