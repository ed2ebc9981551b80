//! JSON-RPC over an agent's standard streams, with a bound on everything that the agent controls.
//!
//! The SDK's own connection queues without limit in both directions, so only its messages are used.

use std::time::Duration;

use agent_client_protocol::{Error, RawJsonRpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcResponse};
use kcap_api::text::one_line;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
    time::Instant,
};

use crate::app::crunch;

const LONGEST_LINE: u64 = 16 << 20;
/// Reading is slowed to 8 MB or 5,000 lines a second, after a burst of a second's worth.
const BYTE_COST: Duration = Duration::from_nanos(125);
const LINE_COST: Duration = Duration::from_micros(200);
const BURST: Duration = Duration::from_secs(1);
const MOST_UNREAD: usize = 1024;

pub(super) enum Incoming {
    /// `bytes` is the length of its line.
    Notification {
        method: String,
        params: Value,
        bytes: usize,
    },
    Request {
        id: RawJsonRpcId,
        method: String,
        params: Value,
    },
    Response {
        id: i64,
        outcome: Result<Value, Refusal>,
    },
}

/// An agent's error.
pub(super) struct Refusal {
    pub needs_sign_in: bool,
    pub message: String,
}

/// Why the agent can no longer be talked to.
pub(super) enum Broken {
    Closed,
    /// What it did, as in "sent a line of over 16 MiB".
    Flooded(String),
}

pub(super) struct Link {
    outgoing: mpsc::Sender<String>,
    incoming: mpsc::Receiver<Result<Incoming, Broken>>,
    last_id: i64,
}

impl Link {
    pub fn new(mut input: ChildStdin, output: ChildStdout) -> Self {
        let (outgoing, mut lines) = mpsc::channel::<String>(MOST_UNREAD);
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let (messages, incoming) = mpsc::channel(4);
        tokio::spawn(read(output, messages));
        Self { outgoing, incoming, last_id: 0 }
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Incoming, Broken> {
        if self.outgoing.capacity() == 0 {
            return Err(Broken::Flooded("asked without reading the answers".into()));
        }
        self.incoming.recv().await.unwrap_or(Err(Broken::Closed))
    }

    /// Returns the id that the response will have.
    pub fn request(&mut self, method: &str, params: impl Serialize) -> i64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn respond(&self, id: RawJsonRpcId, result: Result<Value, Error>) {
        self.write(json!(RawJsonRpcMessage::response(id, result)));
    }

    /// A failure shows in [`Self::next`].
    fn write(&self, message: Value) {
        let _ = self.outgoing.try_send(format!("{message}\n"));
    }
}

async fn read(output: ChildStdout, messages: mpsc::Sender<Result<Incoming, Broken>>) {
    let (mut output, mut paid_until) = (BufReader::new(output), Instant::now());
    while !messages.is_closed() {
        let mut line = Vec::new();
        let Ok(bytes @ 1..) = (&mut output).take(LONGEST_LINE + 1).read_until(b'\n', &mut line).await else { return };
        if bytes as u64 > LONGEST_LINE {
            let _ =
                messages.send(Err(Broken::Flooded(format!("sent a line of over {} MiB", LONGEST_LINE >> 20)))).await;
            return;
        }
        // Some agents print a banner, or a log line, between their messages.
        if let Some(message) = crunch(bytes, || parse(&line)) {
            let _ = messages.send(Ok(message)).await;
        }
        paid_until = paid_until.max(Instant::now()) + LINE_COST + BYTE_COST * bytes as u32;
        if paid_until > Instant::now() + BURST {
            tokio::time::sleep_until(paid_until - BURST / 2).await;
        }
    }
}

fn parse(line: &[u8]) -> Option<Incoming> {
    let value = |params: Option<agent_client_protocol::RawJsonRpcParams>| params.map(|params| params.into_value());
    // Text that was cut in the middle of a character must not cost the whole message.
    Some(match serde_json::from_str(&kcap_transcript::tidy(&String::from_utf8_lossy(line))).ok()? {
        RawJsonRpcMessage::Notification(note) => {
            Incoming::Notification { method: note.method.to_string(), params: value(note.params)?, bytes: line.len() }
        }
        RawJsonRpcMessage::Request(asked) => Incoming::Request {
            id: asked.id,
            method: asked.method.to_string(),
            params: value(asked.params).unwrap_or_default(),
        },
        RawJsonRpcMessage::Response(RawJsonRpcResponse::Result { id: RawJsonRpcId::Number(id), result }) => {
            Incoming::Response { id, outcome: Ok(result) }
        }
        RawJsonRpcMessage::Response(RawJsonRpcResponse::Error { id: RawJsonRpcId::Number(id), error }) => {
            Incoming::Response { id, outcome: Err(Refusal::of(&error)) }
        }
        _ => return None,
    })
}

impl Refusal {
    fn of(error: &RawJsonRpcError) -> Self {
        let data = json!(error.data);
        let detail = [&data["details"], &data["message"], &data].into_iter().find_map(Value::as_str);
        let detail = detail.filter(|detail| !error.message.contains(detail));
        let message = detail.map_or_else(|| error.message.clone(), |detail| format!("{}: {detail}", error.message));
        Self {
            needs_sign_in: error.code == i32::from(Error::auth_required().code),
            message: one_line(&message, 20_000),
        }
    }
}
