//! The stock client's hub and profile. The client itself is run in tests/agents.

use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};

use crate::support::{http, installation::Installation, transcripts::Claude};

#[test]
fn the_hub_stores_each_line_once_however_its_frames_are_cut() {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt("Water the saplings.").reply("Watered.");
    let (id, lines) = (session.id.replace('-', ""), session.lines());
    let batch = json!({ "session_id": id, "lines": [lines[0], lines[1], lines[0]], "line_numbers": [0, 1, 0] });
    let calls = [
        ("WatcherConnect", json!([id, null])),
        ("SendTranscriptBatchAcked", json!([batch])),
        ("SendTranscriptBatch2", json!([{ "lines": 3 }])),
        ("UpdateTitle", json!([id, "Watering", "a-model", 1, 2, 3, 4])),
        ("SendTitle", json!([id, "Water the saplings.", null, 0, 0, 0, 0])),
        ("WatcherConnect", json!([id, null])),
    ];
    let messages = calls.iter().map(
        |(target, arguments)| json!({ "type": 1, "invocationId": target, "target": target, "arguments": arguments }),
    );
    let sent: String = [json!({ "protocol": "json", "version": 1 })]
        .into_iter()
        .chain(messages)
        .map(|message| format!("{message}\u{1e}"))
        .collect();

    let answers: Vec<Value> = http::RUNTIME.block_on(async {
        let mut request =
            format!("{}/hubs/sessions?id=t", kcap.url().replace("http", "ws")).into_client_request().unwrap();
        assert!(tokio_tungstenite::connect_async(request.clone()).await.is_err(), "the hub needs a token");
        request.headers_mut().insert("authorization", format!("Bearer {}", kcap.token("record")).parse().unwrap());
        let (mut socket, _) = tokio_tungstenite::connect_async(request).await.unwrap();
        for piece in sent.as_bytes().chunks(97) {
            socket.send(Message::text(std::str::from_utf8(piece).unwrap())).await.unwrap();
        }
        let read = |frame: Result<Message, _>| {
            serde_json::from_str::<Value>(frame.unwrap().to_text().unwrap().trim_end_matches('\u{1e}')).unwrap()
        };
        socket.map(read).filter(|answer| std::future::ready(answer["type"] != 6)).take(calls.len() + 1).collect().await
    });
    assert_eq!((&answers[0], &answers[1]["result"]), (&json!({}), &json!(0)));
    assert_eq!((&answers[2]["result"], &answers[6]["result"]), (&json!({ "next_line_number": 2 }), &json!(2)));
    assert!(answers[3]["error"].as_str().unwrap().contains("not valid"));
    let stored = kcap.get(&format!("/api/sessions/{id}")).1;
    assert_eq!((&stored["event_count"], &stored["title"]), (&json!(2), &json!("Watering")));
}

#[test]
fn connecting_the_stock_client_keeps_its_profiles_and_what_it_excludes() {
    let kcap = Installation::new();
    let work = json!({ "server_url": "https://kcap.example.com", "excluded_repos": ["farm/secret"] });
    let before = json!({ "version": 2, "active_profile": "work", "machine_id": "m1", "profiles": { "work": work } });
    let file = kcap.write(".config/kcap/config.json", format!("\u{feff}{before:#}").replace('\n', "\r\n"));
    let token_file = file.with_file_name("tokens/kcap-local.json");
    let read = |file| serde_json::from_str::<Value>(&fs::read_to_string(file).unwrap()).unwrap();
    let status = |token: &Value, path| {
        http::send(kcap.request(Method::GET, path).bearer_auth(token["access_token"].as_str().unwrap())).0
    };

    assert_eq!(kcap.json(&["local", "connect-stock-client", "--json"])["previous_profile"], "work");
    let first = read(&token_file);
    kcap.run(&["local", "connect-stock-client"]);
    let (config, second) = (read(&file), read(&token_file));
    assert_eq!(
        (&config["active_profile"], &config["machine_id"], &config["profiles"]["work"]),
        (&json!("kcap-local"), &json!("m1"), &work)
    );
    assert_eq!(
        config["profiles"]["kcap-local"],
        json!({ "excluded_repos": ["farm/secret"], "update_check": false, "server_url": kcap.url() })
    );
    assert_eq!(
        [
            status(&first, "/api/sessions/listing"),
            status(&second, "/api/sessions/listing"),
            status(&second, "/api/tokens")
        ],
        [401, 200, 403]
    );
    assert_eq!(fs::metadata(&token_file).unwrap().permissions().mode() & 0o777, 0o600);

    for broken in ["{\"version\": 2,", "[]", "{\"server_url\": \"https://kcap.example.com\"}"] {
        fs::write(&file, broken).unwrap();
        assert!(kcap.fail(&["local", "connect-stock-client"]).contains("left as it"));
        assert_eq!(fs::read_to_string(&file).unwrap(), broken);
    }
}
