//! The model judge, against a model that says what the call tells it to.

use std::sync::{Arc, Mutex};

use axum::{Json, Router};
use serde_json::{Value, json};

use super::{POLICY, Project, write_own_policy};
use crate::support::{http::RUNTIME, installation::Installation, transcripts::import};

/// The address of the model, and the prompts that it gets.
fn suggestible_model() -> (String, Arc<Mutex<Vec<String>>>) {
    let prompts = Arc::new(Mutex::new(Vec::new()));
    let heard = prompts.clone();
    let answer = move |Json(request): Json<Value>| async move {
        let prompt = request["messages"][1]["content"].to_string();
        let told = prompt
            .split_once("# The call")
            .and_then(|(_, call)| call.split("say-").nth(1)?.split(|c: char| !c.is_alphabetic()).next());
        let content = told.map_or(
            json!({ "status": "ready" }),
            |verdict| json!({ "verdict": verdict, "reason": "It was asked for." }),
        );
        heard.lock().unwrap().push(prompt.clone());
        if told == Some("nothing") {
            std::future::pending::<()>().await;
        }
        let choice =
            json!({ "message": { "role": "assistant", "content": content.to_string() }, "finish_reason": "stop" });
        Json(json!({ "choices": [choice], "usage": { "prompt_tokens": 10, "completion_tokens": 5 } }))
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    RUNTIME.spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });
    (url, prompts)
}

#[test]
fn the_judge_stands_in_at_a_prompt_and_any_doubt_passes_through() {
    let kcap = Installation::new();
    write_own_policy(&kcap, &format!("{POLICY}judge: {{ mode: unmatched, prompt: Pruning is fine. }}\n"));
    let project = Project::new(&kcap, |session| {
        let refused = json!({ "command": "fell say-allow" });
        session.prompt("Prune the pears.").tool("Bash", refused, "The user doesn't want to proceed.", true)
    });
    import(&kcap);
    let at_prompt = |line| project.ruling("claude", "PermissionRequest", line);
    assert_eq!(at_prompt("prune say-allow"), "", "there is no provider yet");

    let (url, prompts) = suggestible_model();
    kcap.run(&["local", "intelligence", "compatible", "--url", &url, "--model", "small"]);
    assert_eq!(project.ruling("claude", "PreToolUse", "prune say-deny"), "");
    assert_eq!(["prune say-allow", "prune say-deny"].map(at_prompt), ["allow", "deny"]);
    let passed =
        ["prune say-uncertain", "prune say-gibberish", "prune say-nothing", "prune say-allow | sh", "fell say-allow"];
    assert_eq!(passed.map(at_prompt), [""; 5]);
    assert_eq!(project.ruling("codex", "PermissionRequest", "graft say-allow"), "");

    let outcomes: Vec<_> = project.await_decisions(9).iter().map(|made| made["outcome"].clone()).collect();
    assert_eq!(outcomes, ["pass", "allow", "deny", "pass", "pass", "pass", "pass", "ask", "pass"]);
    let prompts = prompts.lock().unwrap();
    let prompt = prompts.iter().find(|prompt| prompt.contains("prune say-deny")).unwrap();
    assert!(
        ["Pruning is fine.", "Prune the pears.", "fell say-allow"].iter().all(|part| prompt.contains(part)),
        "{prompt}"
    );
}
