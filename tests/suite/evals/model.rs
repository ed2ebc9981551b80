//! A stand-in for every HTTP provider. It refuses a request that the provider's documentation would, and answers in its form.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use crate::support::http::RUNTIME;

/// In a form that no redaction rule knows.
pub const KEY: &str = "walnut-quince-medlar-0417";

#[derive(Clone)]
pub struct Call {
    pub body: Value,
    pub headers: HeaderMap,
    /// The user's message.
    pub prompt: String,
    /// The id of the eval question, or `trial`, `description` or `retrospective`.
    pub topic: String,
}

/// An answer in place of the usual one: a status, headers and a body.
pub type Canned = (u16, Vec<(&'static str, &'static str)>, Value);
type Script = Box<dyn Fn(&Call) -> Option<String> + Send>;

#[derive(Default)]
struct Mock {
    calls: Mutex<Vec<Call>>,
    canned: Mutex<VecDeque<Canned>>,
    script: Mutex<Option<Script>>,
    /// Calls from this number on wait for their answer.
    held_from: watch::Sender<Option<usize>>,
}

pub struct Model {
    mock: Arc<Mock>,
    address: SocketAddr,
    server: JoinHandle<()>,
}

impl Model {
    pub fn start() -> Self {
        let (mock, listener) = (Arc::new(Mock::default()), RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
        let (address, routes) =
            (listener.local_addr().unwrap(), Router::new().fallback(answer).with_state(mock.clone()));
        Self { mock, address, server: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The text to answer with. Where it gives none, the answer is a sound one.
    pub fn script(&self, script: impl Fn(&Call) -> Option<String> + Send + 'static) {
        *self.mock.script.lock().unwrap() = Some(Box::new(script));
    }

    pub fn answer_next_with(&self, canned: impl IntoIterator<Item = Canned>) {
        self.mock.canned.lock().unwrap().extend(canned);
    }

    /// Answers so many more calls, and keeps later ones waiting.
    pub fn hold_after(&self, more: usize) {
        self.mock.held_from.send_replace(Some(self.mock.calls.lock().unwrap().len() + more));
    }

    pub fn release(&self) {
        self.mock.held_from.send_replace(None);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.mock.calls.lock().unwrap().clone()
    }

    pub fn calls_about(&self, topic: &str) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.topic == topic).collect()
    }

    /// The calls that asked an eval's question.
    pub fn questions(&self) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.prompt.contains("\nQuestion ")).collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// An assessed answer that quotes the start of the first event that it was shown.
pub fn verdict(call: &Call, score: i64) -> Value {
    let (label, rest) = call.prompt.split_once("\n[").unwrap().1.split_once(']').unwrap();
    let quote: String = rest.lines().nth(1).unwrap().trim().chars().take(15).collect();
    json!({
        "citations": [{ "event": label, "quote": quote }], "finding": format!("A finding about {}.", call.topic),
        "outcome": "assessed", "score": score, "recommendation": "", "lesson": "",
    })
}

/// `base`, with the fields of `change` in place of its own.
pub fn changed(mut base: Value, change: Value) -> Option<String> {
    base.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    Some(base.to_string())
}

fn sound_answer(call: &Call) -> Value {
    match call.topic.as_str() {
        "trial" => json!({ "status": "ready" }),
        "retrospective" => {
            json!({ "overall": "It went well.", "strengths": ["Tested"], "issues": [], "suggestions": [{ "text": "Keep on", "audience": "agent" }] })
        }
        "description" => {
            let turns = call.prompt.lines().filter_map(|line| line.strip_prefix("# Turn ")?.parse::<i32>().ok());
            let turns: Vec<_> =
                turns.map(|turn| json!({ "turn": turn, "summary": format!("Espalier step {turn}.") })).collect();
            json!({ "title": "Tend the espalier", "outcome": format!("The quinces thrive after {} turns.", turns.len()), "turns": turns })
        }
        _ => verdict(call, 4),
    }
}

/// The schema of a request that is in its provider's form.
fn schema<'a>(path: &str, headers: &HeaderMap, body: &'a Value) -> Option<&'a Value> {
    let format = &body["response_format"];
    let has_system = body["messages"][0]["role"] == "system";
    let (is_well_formed, schema) = match path {
        "/anthropic/v1/messages" => {
            let format = &body["output_config"]["format"];
            let is_versioned = headers.get("anthropic-version").is_some_and(|version| version == "2023-06-01");
            (
                is_versioned && body["max_tokens"].is_u64() && !has_system && format["type"] == "json_schema",
                &format["schema"],
            )
        }
        "/cohere/v2/chat" => (has_system && format["type"] == "json_object", &format["json_schema"]),
        "/ollama/api/chat" => {
            let is_whole_and_direct = ["stream", "truncate", "think"].iter().all(|switch| body[switch] == false);
            (has_system && is_whole_and_direct && body["options"]["num_ctx"].is_u64(), &body["format"])
        }
        "/openai/chat/completions" | "/openrouter/chat/completions" | "/v1/chat/completions" => {
            let limit_is_named_right = body.get("max_tokens").is_none() == path.starts_with("/openai");
            let is_strict = format["type"] == "json_schema"
                && format["json_schema"]["strict"] == true
                && format["json_schema"]["name"].is_string();
            let is_not_kept = (body["store"] == false) == path.starts_with("/openai");
            (has_system && limit_is_named_right && is_strict && is_not_kept, &format["json_schema"]["schema"])
        }
        _ => return None,
    };
    let is_closed = schema["additionalProperties"] == false
        && schema["required"].as_array()?.len() == schema["properties"].as_object()?.len();
    (is_well_formed && is_closed && body["model"].is_string() && body.get("tools").is_none()).then_some(schema)
}

/// A reply that used 1,000 tokens of input, 200 of them cached where the provider says so, and 100 of output.
fn reply(path: &str, model: &Value, text: &str) -> Value {
    let blocks = json!([{ "type": "text", "text": text }]);
    match path.split('/').nth(1).unwrap() {
        "anthropic" => json!({
            "type": "message", "role": "assistant", "model": model, "content": blocks, "stop_reason": "end_turn",
            "usage": { "input_tokens": 800, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 0, "output_tokens": 100 },
        }),
        "cohere" => json!({
            "id": "c1", "finish_reason": "COMPLETE", "message": { "role": "assistant", "content": blocks },
            "usage": { "billed_units": { "input_tokens": 1000.0, "output_tokens": 100.0 }, "tokens": { "input_tokens": 1500, "output_tokens": 100 } },
        }),
        "ollama" => json!({
            "model": model, "message": { "role": "assistant", "content": text }, "done": true, "done_reason": "stop",
            "prompt_eval_count": 1000, "prompt_eval_cached_count": 200, "eval_count": 100,
        }),
        provider => json!({
            "object": "chat.completion", "model": model,
            "choices": [{ "index": 0, "finish_reason": "stop", "message": { "role": "assistant", "content": text, "refusal": null } }],
            "usage": {
                "prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": { "cached_tokens": 200 },
                "cost": (provider == "openrouter").then_some(0.0125),
            },
        }),
    }
}

async fn answer(State(mock): State<Arc<Mock>>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let path = uri.path();
    let refusal = |status: StatusCode, message: String| {
        (status, Json(json!({ "error": { "message": message } }))).into_response()
    };
    let Some(schema) = schema(path, &headers, &body) else {
        return refusal(StatusCode::BAD_REQUEST, format!("not a request for {path}"));
    };
    let content = &body["messages"].as_array().unwrap().last().unwrap()["content"];
    let blocks = || {
        content.as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
    };
    let prompt = content.as_str().map_or_else(blocks, str::to_owned);
    let topic = match schema["required"][0].as_str().unwrap() {
        "status" => "trial",
        "title" => "description",
        "overall" => "retrospective",
        _ => prompt.split_once("\nQuestion ").unwrap().1.split_once(':').unwrap().0,
    };
    let call = Call { topic: topic.into(), prompt, body: body.clone(), headers: headers.clone() };
    let number = {
        let mut calls = mock.calls.lock().unwrap();
        calls.push(call.clone());
        calls.len() - 1
    };
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let key = if path.starts_with("/anthropic") {
        header("x-api-key")
    } else {
        header("authorization").trim_start_matches("Bearer ")
    };
    if key != KEY && !path.starts_with("/v1") && !path.starts_with("/ollama") {
        return refusal(StatusCode::UNAUTHORIZED, format!("Incorrect API key provided: {key}"));
    }
    mock.held_from.subscribe().wait_for(|from| from.is_none_or(|from| number < from)).await.unwrap();
    if call.topic != "description"
        && let Some((status, headers, body)) = mock.canned.lock().unwrap().pop_front()
    {
        return (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(headers), Json(body))
            .into_response();
    }
    let scripted = mock.script.lock().unwrap().as_ref().and_then(|script| script(&call));
    Json(reply(path, &body["model"], &scripted.unwrap_or_else(|| sound_answer(&call).to_string()))).into_response()
}
