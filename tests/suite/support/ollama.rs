//! A stand-in for Ollama. Its vectors are bags of words, so texts that share words are close.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::{net::TcpSocket, task::JoinHandle};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::http::RUNTIME;

pub const WIDTH: usize = 256;
/// A model that no pull finds.
pub const UNKNOWN_MODEL: &str = "no-such-model";

#[derive(Clone, Copy, Default)]
pub enum Behaviour {
    #[default]
    Normal,
    /// Waits this long before each answer with vectors.
    Slow(Duration),
    /// Refuses to embed.
    Failing,
    /// Answers with vectors of half the width.
    WrongWidth,
}

#[derive(Default)]
struct Mock {
    behaviour: Behaviour,
    pulled: HashSet<String>,
    embedded: Vec<String>,
}

type Shared = Arc<Mutex<Mock>>;

pub struct Ollama {
    mock: Shared,
    address: SocketAddr,
    server: JoinHandle<()>,
}

fn bound_socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

/// An address that refuses connections: its port is ours, and nothing listens on it.
pub fn absent() -> String {
    static HELD: LazyLock<TcpSocket> = LazyLock::new(bound_socket);
    format!("http://{}", HELD.local_addr().unwrap())
}

impl Ollama {
    /// An Ollama that has no model until one is pulled.
    pub fn start() -> Self {
        let (mock, socket) = (Shared::default(), bound_socket());
        let routes = Router::new()
            .route("/api/version", get(async || Json(json!({ "version": "0.12.3" }))))
            .route("/api/show", post(show))
            .route("/api/pull", post(pull))
            .route("/api/embed", post(embed))
            .with_state(mock.clone());
        let _entered = RUNTIME.enter();
        let (address, listener) = (socket.local_addr().unwrap(), socket.listen(64).unwrap());
        Self { mock, address, server: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }) }
    }

    /// For `OLLAMA_HOST`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.mock.lock().unwrap().behaviour = behaviour;
    }

    /// Every text that it has embedded, in order. Setup's check is the text `kcap`.
    pub fn embedded(&self) -> Vec<String> {
        self.mock.lock().unwrap().embedded.clone()
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn model_of(request: &Value) -> &str {
    request["model"].as_str().unwrap()
}

fn not_found(model: &str) -> (StatusCode, Json<Value>) {
    (StatusCode::NOT_FOUND, Json(json!({ "error": format!("model '{model}' not found") })))
}

async fn show(State(mock): State<Shared>, Json(request): Json<Value>) -> (StatusCode, Json<Value>) {
    match mock.lock().unwrap().pulled.contains(model_of(&request)) {
        true => (StatusCode::OK, Json(json!({ "capabilities": ["embedding"] }))),
        false => not_found(model_of(&request)),
    }
}

async fn pull(State(mock): State<Shared>, Json(request): Json<Value>) -> String {
    let mut lines = vec![json!({ "status": "pulling manifest" })];
    if model_of(&request) == UNKNOWN_MODEL {
        lines.push(json!({ "error": "pull model manifest: file does not exist" }));
    } else {
        let layer =
            |completed| json!({ "status": "pulling 0a", "digest": "sha256:0a", "total": 1000, "completed": completed });
        lines.extend([layer(500), layer(1000), json!({ "status": "success" })]);
        mock.lock().unwrap().pulled.insert(model_of(&request).to_owned());
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

async fn embed(State(mock): State<Shared>, Json(request): Json<Value>) -> (StatusCode, Json<Value>) {
    let (model, input) = (model_of(&request), &request["input"]);
    if !mock.lock().unwrap().pulled.contains(model) {
        return not_found(model);
    }
    let behaviour = mock.lock().unwrap().behaviour;
    let width = match behaviour {
        Behaviour::Normal => WIDTH,
        Behaviour::Slow(delay) => {
            tokio::time::sleep(delay).await;
            WIDTH
        }
        Behaviour::Failing => {
            return (StatusCode::INTERNAL_SERVER_ERROR, Json(json!({ "error": "the runner stopped" })));
        }
        Behaviour::WrongWidth => WIDTH / 2,
    };
    let texts = input.as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
    let texts: Vec<_> = texts.iter().map(|text| text.as_str().unwrap().to_owned()).collect();
    let vectors: Vec<_> = texts.iter().map(|text| bag_of_words(model, text, width)).collect();
    mock.lock().unwrap().embedded.extend(texts);
    (StatusCode::OK, Json(json!({ "model": model, "embeddings": vectors })))
}

/// Each model hashes words differently, so that mixing two models' vectors finds nothing.
fn bag_of_words(model: &str, text: &str, width: usize) -> Vec<f32> {
    let (mut vector, seed) = (vec![0f32; width], xxh3_64_with_seed(model.as_bytes(), 0));
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        vector[xxh3_64_with_seed(word.as_bytes(), seed) as usize % width] += 1.0;
    }
    let length = vector.iter().map(|part| part * part).sum::<f32>().sqrt().max(1.0);
    vector.iter().map(|part| part / length).collect()
}
