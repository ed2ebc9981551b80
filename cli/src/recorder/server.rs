//! The server's recording routes, for callers on threads that may block.

use std::time::Duration;

use anyhow::{Context, Result};
use kcap_api::{
    ingest::{Receipt, SourceCursor, Stamps},
    limits::Limit,
};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use super::stored::Stored;
use crate::{client::Client, config::Config, paths::Paths};

/// Long enough for the largest request over a slow link, and still an end to waiting on a server that hangs.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Server {
    client: Client,
    runtime: Handle,
    stop: CancellationToken,
}

impl Server {
    /// Must be called on a runtime, which then carries the requests.
    pub fn new(client: Client, stop: CancellationToken) -> Self {
        Self { client, runtime: Handle::current(), stop }
    }

    /// Whether it is this machine's own installation. Any other must never see a secret.
    pub fn is_own(&self, paths: &Paths, config: &Config) -> bool {
        let url = self.client.url(&[]);
        let configured = config.server_url.as_deref().and_then(|own| Url::parse(own).ok());
        matches!(url.host(), Some(Host::Ipv4(address)) if address.is_loopback())
            && configured.is_some_and(|own| own.origin() == url.origin())
            && paths.data().is_dir()
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn stored(&self) -> Result<Stored> {
        self.ask_stored()()
    }

    /// Asks at once, and returns the way to wait for the answer.
    pub fn ask_stored(&self) -> impl FnOnce() -> Result<Stored> + use<> {
        let server = self.clone();
        let client = self.client.clone();
        let answer = self.runtime.spawn(async move {
            let request = client.request(Method::GET, &["api", "ingest", "stamps"]).timeout(PATIENCE);
            let body = client.send(request).await?.bytes().await?;
            Ok(serde_json::from_slice::<Stamps>(&body).context("the server's answer was not understood")?.into())
        });
        move || server.wait(async { answer.await? })
    }

    pub fn cursors(&self, keys: &[&str]) -> Result<Vec<SourceCursor>> {
        self.call(self.client.request(Method::POST, &["api", "ingest", "cursors"]).json(keys))
    }

    pub fn ingest(&self, body: Vec<u8>) -> Result<Vec<Receipt>> {
        let request = self.client.request(Method::POST, &["api", "ingest"]);
        self.call(request.header("content-type", "application/x-ndjson").body(body))
    }

    /// How many of these sessions hold no message.
    pub fn count_empty(&self, keys: &[String]) -> Result<usize> {
        self.call(self.client.request(Method::POST, &["api", "ingest", "empty"]).json(keys))
    }

    pub fn note_limits(&self, limits: &[Limit]) -> Result<()> {
        let request = self.client.request(Method::POST, &["api", "limits"]).json(limits);
        self.wait(self.client.send(request.timeout(PATIENCE))).map(drop)
    }

    /// Waits until everything stored is found by keyword.
    pub fn settle(&self) -> Result<()> {
        self.wait(self.client.send(self.client.request(Method::POST, &["api", "ingest", "settle"]))).map(drop)
    }

    fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.wait(self.client.fetch(request.timeout(PATIENCE)))
    }

    fn wait<T>(&self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.stop.run_until_cancelled(answer)).context("the recorder is stopping")?
    }
}
