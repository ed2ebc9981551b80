//! Ollama's `POST /api/embed`.

use std::{sync::OnceLock, time::Duration};

use kcap_api::text::one_line;
use serde::Deserialize;
use serde_json::json;

use super::Purpose;
use crate::{Error, Result};

pub struct Client {
    url: String,
    model: String,
    http: OnceLock<reqwest::Result<reqwest::Client>>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    embeddings: Vec<Vec<f32>>,
    error: Option<String>,
}

/// What a model's makers say to put before a query and before a document, by the start of its name.
const INSTRUCTIONS: [(&str, &str, &str); 3] = [
    ("mxbai-embed-large", "Represent this sentence for searching relevant passages: ", ""),
    ("nomic-embed-text", "search_query: ", "search_document: "),
    ("embeddinggemma", "task: search result | query: ", "title: none | text: "),
];

impl Client {
    pub fn new(url: String, model: String) -> Self {
        Self { url, model, http: OnceLock::new() }
    }

    pub async fn embed(&self, texts: Vec<String>, purpose: Purpose) -> Result<Vec<Vec<f32>>> {
        let failed = |why: &str| Error::Embedding(format!("Ollama at {} {why}", self.url));
        let http = self
            .http
            .get_or_init(|| reqwest::Client::builder().no_proxy().connect_timeout(Duration::from_secs(2)).build());
        let http = http.as_ref().map_err(|cause| failed(&format!("cannot be called: {cause}")))?;
        let known = INSTRUCTIONS.into_iter().find(|(name, ..)| self.model.starts_with(name));
        let instruction =
            known.map_or("", |(_, query, document)| if purpose == Purpose::Query { query } else { document });
        let input: Vec<String> = texts.iter().map(|text| format!("{instruction}{text}")).collect();

        let request =
            http.post(format!("{}/api/embed", self.url.trim_end_matches('/'))).timeout(Duration::from_secs(120));
        let response = request.json(&json!({ "model": self.model, "input": input, "truncate": true })).send().await;
        let response = response
            .map_err(|cause| failed(if cause.is_timeout() { "did not answer in time" } else { "is not answering" }))?;
        let status = response.status();
        match response.json::<Answer>().await {
            Ok(Answer { error: Some(error), .. }) => Err(failed(&format!("refused: {}", one_line(&error, 200)))),
            Ok(Answer { embeddings, .. })
                if embeddings.len() == texts.len() && embeddings.iter().all(|vector| !vector.is_empty()) =>
            {
                Ok(embeddings)
            }
            _ => Err(failed(&format!("answered {status} without a vector for each text"))),
        }
    }
}
