//! Backups, upgrades, later redaction, other machines and uninstalling.

mod backup;
mod machines;
mod redaction;
mod removal;
mod scrub;
pub mod upgrade;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{http, installation::Installation};

/// A session's archived lines; none if it is not stored, or the server is away.
pub fn raw(kcap: &Installation, id: &str) -> Vec<String> {
    let output = kcap.output(&["export", id, "--format", "raw"]);
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}

/// The ids of the sessions in which a word is found, once everything is indexed.
pub fn found(kcap: &Installation, word: &str) -> Vec<String> {
    assert_eq!(kcap.post("/api/ingest/settle", &json!({})).0, 200);
    let hits = kcap.get(&format!("/api/sessions/search?q={word}&mode=keyword&limit=100")).1;
    hits["hits"].as_array().unwrap().iter().map(|hit| hit["session_id"].as_str().unwrap().into()).collect()
}

/// A second machine, with Claude Code wired, that records into `server`.
pub fn machine_of(server: &Installation, name: &str) -> Installation {
    let machine = Installation::bare();
    machine.write(".claude/settings.json", "{}");
    let token = server.run(&["machine", "create", name]);
    let setup = machine.output_given(&["setup", "--server-url", &server.url(), "--no-prompt", "--no-service"], &token);
    assert!(setup.status.success(), "{}", String::from_utf8_lossy(&setup.stderr));
    machine
}

fn annotate(kcap: &Installation, id: &str, annotation: &Value) {
    let request = kcap.request(Method::PATCH, &format!("/api/sessions/{id}")).bearer_auth(kcap.token("owner"));
    assert_eq!(http::send(request.json(annotation)).0, 200);
}

fn remember(kcap: &Installation, slug: &str, content: &str) {
    let memory = json!({ "slug": slug, "description": slug, "content": content, "kind": "project" });
    let (status, saved) = kcap.post("/api/memories", &memory);
    assert_eq!(status, 200, "{saved}");
}

#[track_caller]
fn redact(kcap: &Installation, secrets: &str) -> Value {
    let output = kcap.output_given(&["redact", "--json"], secrets);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
