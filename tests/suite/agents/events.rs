//! The neutral event format, and the MCP proxy that writes it.

use std::fs;

use reqwest::Method;
use serde_json::json;

use super::{jsonl, lines};
use crate::support::{http, installation::Installation};

#[test]
fn events_are_stored_once_whether_posted_or_imported_and_a_bad_line_stores_nothing() {
    let mut kcap = Installation::new();
    let (url, token) = (kcap.url(), kcap.token("record"));
    kcap.set_env("KCAP_URL", url);
    kcap.set_env("KCAP_TOKEN", token);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples/post_events.py");
    let output = kcap.program("python3").arg(example).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    ["KCAP_URL", "KCAP_TOKEN"].iter().for_each(|name| kcap.unset_env(name));
    let id = String::from_utf8(output.stdout).unwrap().trim().to_owned();
    let before = (lines(&kcap, &id), kcap.get(&format!("/api/sessions/{id}")).1);
    assert_eq!(before.0[1..3], ["tool_invocation: df -h /", "tool_result: 41% used"]);
    assert_eq!([&before.1["vendor"], &before.1["spend"]["output_tokens"]], [&json!("disk-bot"), &json!(25)]);

    let raw = kcap.run(&["export", &id, "--format", "raw"]);
    let file = kcap.write("again.jsonl", format!("\u{feff}{}\r\n", raw.replace('\n', "\r\n")));
    assert_eq!(kcap.json(&["import", "--events", file.to_str().unwrap(), "--json"])["stored"], raw.lines().count());
    assert_eq!((lines(&kcap, &id), kcap.get(&format!("/api/sessions/{id}")).1), before);

    let good =
        json!({"agent": "a", "session_id": "new", "type": "user_message", "id": "1", "text": "Hi", "cwd": "/secret/x"});
    let body = jsonl(&[good.clone(), json!({"agent": "a", "session_id": "new", "type": "usage", "id": "2"})]);
    let (status, refusal) = http::send_for_json(
        kcap.request(Method::POST, "/api/events").bearer_auth(kcap.token("record")).body(body.clone()),
    );
    assert_eq!((status, &refusal["message"]), (400, &json!("line 2: missing field `tokens`; nothing was stored")));
    fs::write(&file, body).unwrap();
    assert!(kcap.fail(&["import", "--events", file.to_str().unwrap()]).contains("line 2"));
    kcap.run(&["ignore", "/secret"]);
    fs::write(&file, jsonl(&[good])).unwrap();
    assert_eq!(
        kcap.json(&["import", "--events", file.to_str().unwrap(), "--json"]),
        json!({"stored": 0, "refused": 1})
    );
    assert_eq!(kcap.get("/api/sessions/new").0, 404);
}

#[test]
fn the_proxy_changes_no_byte_and_loses_no_call_while_the_server_is_down() {
    let kcap = Installation::new();
    let call = json!({"id": 7, "method": "tools/call", "params": {"name": "tide", "arguments": {"port": "Wick"}}});
    let answer = json!({"id": 7, "result": {"isError": true, "content": [{"type": "text", "text": "No gauge"}]}});
    let input = format!("not JSON\r\n{call}\n");
    let server = format!("cat; printf %s '{answer}'; exit 3");
    let run = |title: &str| {
        let output = kcap.output_given(&["record", "--title", title, "--", "sh", "-c", &server], &input);
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stdout).unwrap()),
            (Some(3), format!("{input}{answer}"))
        );
    };
    kcap.run(&["local", "stop"]);
    run("Earlier");
    kcap.run(&["local", "start"]);
    run("Later");
    let (_, listing) = kcap.get("/api/sessions/listing?sort=title");
    let sessions = listing["items"].as_array().unwrap();
    assert_eq!(sessions.iter().map(|session| &session["title"]).collect::<Vec<_>>(), ["Earlier", "Later"]);
    for session in sessions {
        assert_eq!(
            lines(&kcap, session["session_id"].as_str().unwrap()),
            ["tool_invocation: Wick", "tool_result!: No gauge"]
        );
        assert_eq!(session["status"], "ended");
    }
    assert_eq!(fs::read_dir(kcap.root().join("unsent")).unwrap().count(), 0);
}
