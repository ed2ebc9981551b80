//! Starting an agent, and talking to it.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::{Agent, agent_command, assert_has, hosting, install_agent, prompts, requests};
use crate::support::{
    http::{self, RUNTIME},
    installation::{Installation, QUIET},
};

/// The frames of a new connection to the live feed, up to the first that is `last`.
fn frames(agent: &Agent, from: &Value, last: impl Fn(&Value) -> bool) -> Vec<Value> {
    let url = format!("{}/api/hosted/{}/live?from={from}", agent.kcap.url().replace("http", "ws"), agent.id);
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {}", agent.kcap.token("owner")).parse().unwrap());
    let read = async {
        let (mut socket, mut frames) = (tokio_tungstenite::connect_async(request).await.unwrap().0, Vec::new());
        while !frames.last().is_some_and(&last) {
            frames.extend(serde_json::from_slice(&socket.next().await.unwrap().unwrap().into_data()));
        }
        frames
    };
    RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(60), read).await }).expect("the frame comes")
}

#[test]
fn messages_queue_arrive_once_and_a_reader_that_reconnects_misses_nothing() {
    let kcap = hosting();
    let agent = Agent::start(&kcap, &[]);
    let slow = "@think Hmm\n@say Half \n@wait go\n@say done";
    agent.send("a", slow);
    let before = frames(&agent, &json!(0), |frame| frame["draft"]["text"] == "Half ");
    assert_eq!(agent.send("b", "second")["duplicate"], false);
    assert_eq!(agent.send("b", "second")["duplicate"], true);
    agent.send("c", "withdrawn");
    assert_eq!(agent.get("")["queue"], json!([{ "id": "b", "text": "second" }, { "id": "c", "text": "withdrawn" }]));
    let withdraw = |message| {
        let path = format!("/api/hosted/{}/messages/{message}", agent.id);
        http::send(kcap.request(Method::DELETE, &path).bearer_auth(kcap.token("owner"))).0
    };
    assert_eq!((withdraw("c"), withdraw("a")), (200, 409));

    kcap.write("go", "");
    agent.becomes("idle");
    assert_eq!(agent.send("a", slow)["duplicate"], true);
    let after = frames(&agent, &before.last().unwrap()["next"], |frame| frame["more"] == false);
    let items: Vec<_> = before.iter().chain(&after).flat_map(|frame| frame["items"].as_array().unwrap()).collect();
    assert_eq!(json!(items), agent.get("/feed")["items"]);
    assert!(items.iter().enumerate().all(|(place, item)| item["seq"] == place));
    assert_eq!(agent.told("reply", "text"), ["Half done", "You said: second"]);
    assert_eq!(prompts(&kcap), [slow, "second"]);

    agent.send("d", "@wait never");
    agent.becomes("working");
    agent.run("cancel", &[]);
    agent.becomes("idle");
    assert_eq!(agent.told("turn_ended", "end"), ["completed", "completed", "cancelled"]);
    assert_has(&agent.turn("@say \u{1b}[2Jcleared"), "\\u{1b}[2Jcleared");
    for text in [" ".into(), "\0".into(), "x".repeat((1 << 20) + 1)] {
        assert_eq!(agent.post("messages", json!({ "id": "e", "text": text })).0, 400);
    }
}

#[test]
fn an_agent_gets_its_users_environment_and_a_failed_start_says_what_to_do() {
    let mut kcap = hosting();
    kcap.write(".profile", "echo Welcome\nexport FLAVOUR=login PATH=$HOME/.local/bin:$PATH\n");
    let start = json!({ "id": "mine", "agent": "Gemini", "cwd": "~/", "prompt": "@env FLAVOUR" });
    let from_dashboard = Agent::of(&kcap, &kcap.post("/api/hosted", &start).1);
    assert_has(&from_dashboard.run("attach", &[]), "FLAVOUR=login");
    assert_eq!(kcap.post("/api/hosted", &start).1["session_id"], from_dashboard.session);
    assert_eq!(
        requests(&kcap, "initialize").iter().map(|hello| &hello["args"]).collect::<Vec<_>>(),
        [&json!(["--acp"])]
    );

    kcap.set_env("FLAVOUR", "terminal");
    let other = install_agent(&kcap, "other");
    let prompt = "@env FLAVOUR\n@say ,\n@mode";
    let command = ["start", "acp", "--mode", "Plan", "-p", prompt, "--command", other.to_str().unwrap(), "--", "-x"];
    assert_has(&agent_command(&kcap, &command, true), "FLAVOUR=terminal,plan");
    assert_eq!(requests(&kcap, "initialize")[1]["args"], json!(["-x"]));

    let refusal = |kcap: &Installation, args: &[&str]| kcap.fail(&[&["agent", "start"], args].concat());
    assert_has(&refusal(&kcap, &["vibe"]), "vibe-acp is not on your PATH; install it with");
    assert_has(&refusal(&kcap, &["emacs"]), "choose claude, codex");
    assert_has(&refusal(&kcap, &["acp"]), "--command");
    assert_has(&refusal(&kcap, &["acp", "--command", "false"]), "exit code 1");
    assert_has(&refusal(&kcap, &["gemini", "--mode", "wild"]), "it has default, plan, bold");
    assert_has(&refusal(&kcap, &["gemini", "--cwd", "nowhere"]), "folder");
    assert_has(&refusal(&kcap, &["gemini", "--worktree"]), "not in a git repository");
    kcap.set_env("AGENT_SIGNED_OUT", "1");
    assert_has(&refusal(&kcap, &["gemini"]), "not signed in (Authentication required); run `gemini`");
    assert_eq!(kcap.json(&["agent", "ls", "--all", "--json"]).as_array().unwrap().len(), 2);

    let offered = kcap.get("/api/hosting").1;
    let installed = offered["agents"].as_array().unwrap().iter().filter(|agent| agent["installed"] == true);
    assert!(installed.map(|agent| &agent["agent"]).any(|agent| agent == "gemini"), "{offered}");
}

#[test]
fn only_the_owner_hosts_and_not_by_default_on_a_server_that_others_reach() {
    let kcap = Installation::with_flags(&[&QUIET[..], &["--public-url", "https://kcap.example.com"]].concat());
    install_agent(&kcap, "gemini");
    assert_has(&kcap.fail(&["agent", "start", "gemini"]), "other machines can reach this server");
    kcap.run(&["config", "set", "hosting", "true"]);
    let agent = Agent::start(&kcap, &[]);

    for (path, operations) in kcap.get("/api/openapi.json").1["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values().filter(|_| path.starts_with("/api/host")) {
            assert_eq!(operation["security"][0]["token"][0], "owner", "{path}");
        }
    }
    let message = || {
        let request = kcap.request(Method::POST, &format!("/api/hosted/{}/messages", agent.id));
        request.json(&json!({ "id": "a", "text": "hello" }))
    };
    assert_eq!(http::send(message().bearer_auth(kcap.token("agent"))).0, 403);
    assert_eq!(http::send(message().bearer_auth(kcap.token("owner")).header("origin", "http://127.0.0.1:1")).0, 403);

    kcap.run(&["config", "set", "hosting", "false"]);
    assert_has(&agent.fail("send", &["hello"]), "switched off");
    agent.run("stop", &[]);
    assert_has(&agent.fail("resume", &[]), "switched off");
    assert!(prompts(&kcap).is_empty());
}

#[test]
fn a_late_result_finds_its_call_and_a_failed_turn_shows_in_the_list() {
    let kcap = hosting();
    let agent = Agent::start(&kcap, &[]);
    let update = |kind: &str, id: &str, rest: &str| {
        format!(r#"@update {{"sessionUpdate":"{kind}","toolCallId":"{id}",{rest}}}"#)
    };
    agent.turn(&update("tool_call", "1", r#""title":"make all","kind":"execute""#));
    let done = r#""status":"completed","rawOutput":"built""#;
    agent.turn(&[update("tool_call_update", "1", done), update("tool_call_update", "2", done)].join("\n"));
    agent.turn(&update("tool_call", "1", r#""title":"make test","kind":"execute","status":"failed""#));
    let calls = agent.told("tool", "call");
    let shown: Vec<_> = calls.iter().map(|call| json!([call["target"], call["status"], call["output"]])).collect();
    assert_eq!(
        json!(shown),
        json!([["make all", "running", ""], ["make all", "done", "built"], ["make test", "failed", ""]])
    );
    assert_eq!(agent.recorded("").1["tool_count"], 2);

    agent.fail("send", &["--wait", "@fail"]);
    let listed = kcap.run(&["agent", "ls"]);
    [&agent.session[..8], "is not signed in"].into_iter().for_each(|part| assert_has(&listed, part));
    agent.turn("better");
    assert_eq!(agent.get("")["reason"], Value::Null);
    assert_has(&agent_command(&kcap, &["attach"], true), "You said: better");
}
