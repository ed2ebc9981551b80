//! Calls to the server's REST API.

mod destination;
mod enrolment;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kcap_api::{Refusal, status::Scope};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

pub use self::{
    destination::{DEFAULT_PROFILE, Destination, parse_address},
    enrolment::Enrolment,
};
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
        let server = Destination::of_commands(&Config::load(paths)?)?;
        installation::require_running(paths, &server.url)?;
        Self::to(paths, &server, scope)
    }

    /// Unlike [`Self::new`], this neither starts a server nor waits for one.
    pub fn to(paths: &Paths, server: &Destination, scope: Scope) -> Result<Self> {
        Self::allowing_http(&server.url, &server.token(paths, scope)?, server.allow_http)
    }

    /// A client of a server on loopback or behind TLS.
    pub fn at(url: &str, token: &str) -> Result<Self> {
        Self::allowing_http(url, token, false)
    }

    fn allowing_http(url: &str, token: &str, allow_http: bool) -> Result<Self> {
        let base = parse_address(url, allow_http)?;
        // A redirect could lead sessions to an address that nobody agreed to.
        let mut http =
            reqwest::Client::builder().connect_timeout(Duration::from_secs(5)).redirect(redirect::Policy::none());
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
            let server = self.base.origin().ascii_serialization();
            match destination::is_loopback(&self.base) && self.base.scheme() == "http" {
                true => anyhow!("the server at {server} {cause}; see `kcap local status`"),
                false => anyhow!("the server at {server} {cause}: {}", anyhow::Error::from(error).root_cause()),
            }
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
