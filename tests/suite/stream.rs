//! The live stream.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite::client::IntoClientRequest};

use crate::{
    ingest::ship,
    support::{http::RUNTIME, installation::Installation, transcripts::Claude},
};

pub struct Reader(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Reader {
    pub fn connect(kcap: &Installation, query: &str) -> Self {
        let mut request =
            format!("{}/api/stream?{query}", kcap.url().replace("http", "ws")).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", kcap.token("agent")).parse().unwrap());
        Self(RUNTIME.block_on(tokio_tungstenite::connect_async(request)).unwrap().0)
    }

    pub fn frame(&mut self) -> Value {
        loop {
            let message =
                RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(60), self.0.next()).await });
            let message = message.expect("a frame comes").expect("the stream stays open").unwrap();
            if message.is_text() {
                return serde_json::from_str(message.to_text().unwrap()).unwrap();
            }
        }
    }

    pub fn next(&mut self, kind: &str) -> Value {
        std::iter::repeat_with(|| self.frame()).find(|frame| frame["type"] == kind).unwrap()
    }
}

fn texts(frame: &Value) -> Vec<&str> {
    frame["events"].as_array().unwrap().iter().map(|event| event["text"].as_str().unwrap()).collect()
}

#[test]
fn a_cursor_resumes_without_gap_or_repeat_across_a_restart() {
    let kcap = Installation::new();
    let (followed, other) =
        (Claude::new(1).prompt("one").reply("two").prompt("three").reply("four"), Claude::new(2).prompt("noise"));
    let only = format!("session_id={}", followed.id);
    let mut reader = Reader::connect(&kcap, &only);
    assert_eq!(reader.frame()["type"], "ready");
    ship(&kcap, &other.id, 0, 0, &other.lines());
    ship(&kcap, &followed.id, 0, 0, &followed.lines()[..2]);
    let seen = reader.next("events");
    assert_eq!(texts(&seen), ["one", "two"]);

    ship(&kcap, &followed.id, 0, 2, &followed.lines()[2..3]);
    kcap.run(&["local", "restart"]);
    ship(&kcap, &followed.id, 0, 3, &followed.lines()[3..]);
    let mut reader = Reader::connect(&kcap, &format!("{only}&cursor={}", seen["cursor"].as_str().unwrap()));
    assert_eq!(reader.frame()["type"], "ready");
    assert_eq!(reader.frame()["session"]["turn_count"], 2);
    assert_eq!(texts(&reader.next("events")), ["three"]);
    assert_eq!(texts(&reader.next("events")), ["four"]);

    kcap.run(&["disable", &followed.id, "--yes"]);
    assert_eq!(reader.next("deleted")["session_id"], followed.id);
    assert_eq!(Reader::connect(&kcap, "cursor=elsewhere.1").frame()["type"], "reset");
}

#[test]
fn a_reader_that_has_stalled_holds_nothing_up_and_misses_nothing() {
    let kcap = Installation::new();
    let mut stalled = Reader::connect(&kcap, "");
    // Far more than the sockets between the two can hold.
    let filler = "=".repeat(1 << 20);
    let session = (0..24).fold(Claude::new(1), |session, number| session.prompt(&format!("{number} {filler}")));
    for (position, line) in session.lines().chunks(1).enumerate() {
        assert_eq!(ship(&kcap, &session.id, 0, position, line)["outcome"], "stored");
    }
    for number in 0..24 {
        assert_eq!(stalled.next("events")["events"][0]["index"], number);
    }
}
