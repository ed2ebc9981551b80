//! Turning text into vectors, with a built-in model or through Ollama.

mod builtin;
mod ollama;

use kcap_api::embedding::Provider;

use crate::{Result, Vector};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Somebody is waiting.
    Query,
    /// Background work, which gives way to everything else.
    Passage,
}

pub struct Embedder {
    /// Vectors are comparable only under one name.
    pub name: String,
    engine: Engine,
}

enum Engine {
    /// One model for each purpose, so that a query never waits behind a thread of low priority.
    Builtin {
        queries: builtin::Worker,
        passages: builtin::Worker,
    },
    Ollama(ollama::Client),
}

impl Embedder {
    /// Loads nothing until it is used.
    pub fn new(provider: &Provider) -> Self {
        let engine = match provider.clone() {
            Provider::Builtin { model, folder, runtime } => {
                let worker = |purpose| {
                    builtin::Worker::new(
                        builtin::Files { model, folder: folder.clone(), runtime: runtime.clone() },
                        purpose,
                    )
                };
                Engine::Builtin { queries: worker(Purpose::Query), passages: worker(Purpose::Passage) }
            }
            Provider::Ollama { url, model } => Engine::Ollama(ollama::Client::new(url, model)),
        };
        Self { name: provider.name(), engine }
    }

    /// How many texts to give [`Embedder::embed`] at a time in the background.
    pub fn batch_size(&self) -> usize {
        if matches!(self.engine, Engine::Ollama(_)) { 16 } else { 1 }
    }

    /// One vector for each text.
    pub async fn embed(&self, texts: Vec<String>, purpose: Purpose) -> Result<Vec<Vector>> {
        let vectors = match (&self.engine, purpose) {
            (Engine::Builtin { queries, .. }, Purpose::Query) => queries.embed(texts).await?,
            (Engine::Builtin { passages, .. }, Purpose::Passage) => passages.embed(texts).await?,
            (Engine::Ollama(client), _) => client.embed(texts, purpose).await?,
        };
        Ok(vectors.iter().map(|vector| Vector::quantize(vector)).collect())
    }
}
