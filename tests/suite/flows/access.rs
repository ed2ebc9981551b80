//! The switch, the wiring, and what each of flows' tokens may do.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Desk, assert_has, id_in, review, said, with};
use crate::{
    mcp::client::Mcp,
    support::{
        http,
        installation::{Installation, eventually},
    },
};

/// Every documented route that does not refuse this token.
fn open_to(kcap: &Installation, token: &str) -> Vec<String> {
    let (document, mut open) = (kcap.get("/api/openapi.json").1, Vec::new());
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path: Vec<_> = template.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
        for (method, _) in operations.as_object().unwrap().iter().filter(|(_, route)| route["security"].is_array()) {
            let request = kcap.request(method.to_uppercase().parse().unwrap(), &path.join("/")).bearer_auth(token);
            open.extend((!matches!(http::send(request).0, 401 | 403)).then(|| template.clone()));
        }
    }
    open
}

#[test]
fn flows_are_a_server_of_their_own_that_is_wired_unapproved_and_only_while_they_are_on() {
    let kcap = Installation::new();
    let settings = [".claude.json", ".codex/config.toml", ".config/opencode/opencode.json", ".vibe/config.toml"];
    let read = || settings.map(|file| fs::read_to_string(kcap.home().join(file)).unwrap_or_default());
    kcap.run(&["plugin", "install", "--claude", "--codex", "--opencode", "--vibe"]);
    let before = read();
    let mut flows = Mcp::start(&kcap, &["flows"]);
    assert_has(&flows.refusal("list_flow_definitions", json!({})), &["flows are off"]);
    let (own, usual) = (flows.tools(), Mcp::start(&kcap, &[]).tools());
    assert!(own.iter().all(|tool| usual.iter().all(|other| other["name"] != tool["name"])));
    let start = own.iter().find(|tool| tool["name"] == "start_agent").unwrap();
    assert!(start["annotations"]["destructiveHint"] == true && start["annotations"]["openWorldHint"] == true);
    assert_has(&kcap.fail(&["mcp", "sessions", "flows"]), &["a server of its own"]);

    assert_eq!(kcap.json(&["flows", "on", "--json"])["agents"], json!(["claude", "codex", "opencode", "vibe"]));
    kcap.run(&["plugin", "install", "--claude"]);
    let [claude, codex, opencode, vibe] = read();
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let toml = |text: &str| json!(text.parse::<toml::Table>().unwrap());
    let (binary, args) = (kcap.binary(), |agent| json!(["mcp", "flows", "--driver", agent]));
    assert_eq!(
        json(&claude)["mcpServers"]["kcap-flows"],
        json!({"type": "stdio", "command": binary, "args": args("claude")})
    );
    let entry =
        json!({"command": binary, "args": args("codex"), "tool_timeout_sec": 600, "env_vars": ["KCAP_HOSTED_AGENT"]});
    assert_eq!(toml(&codex)["mcp_servers"]["kcap-flows"], entry);
    assert_eq!(
        json(&opencode)["mcp"]["kcap-flows"]["command"],
        json!([binary, "mcp", "flows", "--driver", "opencode"])
    );
    assert_eq!(json(&opencode)["permission"], json!({"kcap-flows_*": "ask"}));
    assert_eq!(toml(&vibe)["mcp_servers"][1]["args"], args("vibe"));
    flows.call("list_flow_definitions", json!({}));

    kcap.write(
        ".config/kcap-local/approvals.yaml",
        "version: 1\nrules:\n  - {match: {kind: mcp_tool}, outcome: allow}\n",
    );
    let hook = |tool: &str| {
        let event = json!({"hook_event_name": "PreToolUse", "session_id": "s1", "cwd": kcap.home(), "tool_name": tool});
        String::from_utf8(kcap.output_given(&["hook", "--claude"], &event.to_string()).stdout).unwrap()
    };
    assert_has(&hook("mcp__kcap__save_memory"), &["\"allow\""]);
    assert_eq!(hook("mcp__kcap-flows__start_agent"), "");

    // A copy of the token is no use afterwards.
    let token = kcap.token("flows");
    kcap.run(&["flows", "off"]);
    assert_eq!(read(), before);
    kcap.write(".config/kcap-local/tokens/flows", token);
    assert_has(&flows.refusal("list_flow_definitions", json!({})), &["flows are off"]);

    kcap.run(&["flows", "on"]);
    kcap.run(&["local", "uninstall", "--yes"]);
    assert!(!read().concat().contains("kcap"));
}

#[test]
fn the_flows_token_can_only_use_flows_and_a_reviewers_can_only_report_once() {
    let desk = Desk::new();
    let kcap = &desk.kcap;
    let flows = open_to(kcap, &kcap.token("flows"));
    assert!(flows.len() > 10 && flows.iter().all(|route| route.starts_with("/api/flow")), "{flows:?}");
    assert!(!flows.iter().any(|route| route.ends_with("-switch") || route.ends_with("-result")));
    assert_eq!(kcap.post("/api/tokens", &json!({"name": "mine", "scope": "flows"})).0, 400);

    desk.write("prune.txt", "Prune in March.\n");
    desk.script(&["@hang"]);
    let mut driver = desk.driver();
    let mut start = || {
        let id = id_in(&said(&mut driver, "start_flow", with(review(), json!({"wait": false}))));
        let agent = desk.reviewer(&id);
        let session = desk.requests("session/new").pop().unwrap();
        let variables = session["params"]["mcpServers"][0]["env"].as_array().unwrap();
        let pass = variables.iter().find(|variable| variable["name"] == "KCAP_REVIEW_PASS").unwrap();
        (id, agent, pass["value"].as_str().unwrap().to_owned())
    };
    let ((first, reviewer, token), (second, _, other_token)) = (start(), start());
    assert_eq!(open_to(kcap, &token), ["/api/flow-result"]);
    assert_has(&driver.refusal("get_flow_status", json!({})), &["several flows", &first, &second]);

    let mut as_reviewer = Mcp::spawn(kcap.command(&["mcp", "flows"]).env("KCAP_HOSTED_AGENT", &reviewer));
    assert_has(&as_reviewer.refusal("start_flow", review()), &["a reviewer cannot use flows"]);
    assert_has(&as_reviewer.refusal("start_agent", json!({"prompt": "Help."})), &["a reviewer cannot use flows"]);
    for server in [&["mcp"][..], &["mcp", "flows"]] {
        assert!(Mcp::spawn(kcap.command(server).current_dir(desk.view(&first))).tools().is_empty());
    }

    let report = |token: &str, kind: &str| {
        let request = kcap.request(Method::POST, "/api/flow-result").bearer_auth(token);
        http::send(request.json(&json!({"kind": kind, "findings": "Too early."}))).0
    };
    assert_eq!((report(&token, "findings"), report(&token, "clean")), (204, 409));
    assert_eq!(
        (desk.flow(&first)["status"].take(), desk.flow(&second)["status"].take()),
        (json!("waiting"), json!("running"))
    );
    kcap.run(&["flows", "off"]);
    eventually("a token's end", || (report(&other_token, "clean") == 401).then_some(()));
    assert_eq!(desk.flow(&second)["rounds"][0]["outcome"], "cancelled");
    assert!(!desk.view(&first).exists());
}
