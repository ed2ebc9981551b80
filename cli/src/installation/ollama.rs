//! The calls to Ollama that setup makes: find it, pull a model, and check that the model embeds.

use std::{collections::HashMap, env, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use kcap_runtime::Progress;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::json;
use url::Url;

pub const SUGGESTED_MODEL: &str = "mxbai-embed-large";
const DEFAULT_PORT: u16 = 11434;

pub struct Ollama {
    http: reqwest::Client,
    url: String,
    pub version: String,
}

/// A line of a pull's answer, or the body of a refusal.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    status: String,
    error: Option<String>,
    digest: Option<String>,
    total: u64,
    completed: u64,
}

impl Ollama {
    pub async fn at(url: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            version: String,
        }
        let http = reqwest::Client::builder().no_proxy().read_timeout(Duration::from_secs(300)).build()?;
        let ask = http.get(format!("{url}/api/version")).timeout(Duration::from_secs(2));
        let answer = async { ask.send().await?.error_for_status()?.json().await };
        let Version { version } = answer.await.ok().with_context(|| format!("Ollama is not answering at {url}"))?;
        Ok(Self { http, url: url.to_owned(), version })
    }

    pub async fn has(&self, model: &str) -> Result<bool> {
        let response = self.http.post(format!("{}/api/show", self.url)).json(&json!({ "model": model })).send().await?;
        Ok(response.status() != StatusCode::NOT_FOUND)
    }

    pub async fn pull(&self, model: &str, progress: Progress) -> Result<()> {
        let mut response = self.post("pull", json!({ "model": model })).await?;
        let (mut unread, mut layers) = (Vec::new(), HashMap::new());
        while let Some(chunk) = response.chunk().await? {
            unread.extend_from_slice(&chunk);
            while let Some(end) = memchr::memchr(b'\n', &unread) {
                let message: Message = serde_json::from_slice(unread.drain(..=end).as_slice())?;
                match message {
                    Message { error: Some(error), .. } => bail!(error),
                    Message { status, .. } if status == "success" => return Ok(()),
                    Message { digest: Some(digest), completed, total, .. } => {
                        layers.insert(digest, (completed, total));
                        progress(
                            layers.values().map(|layer| layer.0).sum(),
                            layers.values().map(|layer| layer.1).sum(),
                        );
                    }
                    _ => {}
                }
            }
        }
        bail!("Ollama stopped answering before the pull was complete")
    }

    /// The width of the model's vectors, found by embedding a text.
    pub async fn dimensions(&self, model: &str) -> Result<usize> {
        #[derive(Deserialize)]
        struct Embedded {
            embeddings: Vec<Vec<f32>>,
        }
        let answer: Embedded = self.post("embed", json!({ "model": model, "input": ["kcap"] })).await?.json().await?;
        let width = answer.embeddings.first().map_or(0, Vec::len);
        ensure!(width > 0, "it answered with no vector");
        Ok(width)
    }

    async fn post(&self, route: &str, body: serde_json::Value) -> Result<Response> {
        let response = self.http.post(format!("{}/api/{route}", self.url)).json(&body).send().await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = response.json::<Message>().await.unwrap_or_default();
        bail!(refusal.error.unwrap_or_else(|| format!("Ollama answered {status}")))
    }
}

/// Where `OLLAMA_HOST` says that Ollama is. A value that is no address is kept, for the error to show.
pub fn configured_url() -> String {
    let host = env::var("OLLAMA_HOST").unwrap_or_default();
    address(&host).unwrap_or(host)
}

/// Reads `OLLAMA_HOST` as Ollama does: the scheme, the host and the port are each optional.
fn address(host: &str) -> Option<String> {
    let host = host.trim().trim_matches(['"', '\'']);
    let mut url: Url = if host.contains("://") {
        host.parse().ok()?
    } else {
        let this_machine = if host.is_empty() || host.starts_with(':') { "127.0.0.1" } else { "" };
        // A scheme with no default port, so that a port of 80 is not taken for none.
        let given: Url = format!("ollama://{this_machine}{host}").parse().ok()?;
        format!("http://{}:{}{}", given.host_str()?, given.port().unwrap_or(DEFAULT_PORT), given.path()).parse().ok()?
    };
    // The same variable tells Ollama where to listen.
    if matches!(url.host_str()?, "0.0.0.0" | "[::]") {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    Some(url.as_str().trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("", "http://127.0.0.1:11434"),
            (":9000", "http://127.0.0.1:9000"),
            ("0.0.0.0", "http://127.0.0.1:11434"),
            ("box:80", "http://box"),
            (" \"box\" ", "http://box:11434"),
            ("[::1]:9000", "http://[::1]:9000"),
            ("https://box/ollama/", "https://box/ollama"),
        ] {
            assert_eq!(super::address(host).as_deref(), Some(url));
        }
    }
}
