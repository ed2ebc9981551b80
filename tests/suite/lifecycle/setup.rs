//! `kcap setup`.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Stdio};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::{event, events, server_pid, setup_events, signal};
use crate::support::{
    http,
    installation::{Installation, KCAP, QUIET, UNATTENDED},
    ollama,
    transcripts::Claude,
};

#[test]
fn setup_reports_its_steps_and_ends_with_a_sign_in_link() {
    let kcap = Installation::bare();
    let events = setup_events(&kcap, &QUIET);
    let steps: Vec<_> = events.iter().filter(|event| event["event"] == "step_completed").collect();
    assert_eq!(
        json!(steps),
        json!([
            { "v": 1, "event": "step_completed", "step": "server", "server_url": kcap.url() },
            { "v": 1, "event": "step_completed", "step": "harnesses", "harnesses": [] },
            { "v": 1, "event": "step_completed", "step": "intelligence", "outcome": "skipped" },
            { "v": 1, "event": "step_completed", "step": "import", "outcome": "skipped" },
        ])
    );
    assert_eq!(event(&events, "preflight_passed")["plan"], "install");
    assert_eq!(event(&events, "committed")["installation_id"], kcap.get("/healthz").1["installation_id"]);
    let link = events.last().unwrap()["sign_in_url"].as_str().unwrap();
    assert!(link.starts_with(&kcap.url()));
    assert!(http::send(http::request(Method::GET, link)).0 < 400);
    assert_eq!(fs::read_link(kcap.home().join(".local/bin/kcap")).unwrap(), kcap.binary());
    assert_eq!(kcap.status()["pending"], json!({ "keyword": 0, "vectors": 0 }));
}

#[test]
fn setup_that_cannot_ask_changes_nothing_without_consent() {
    let mut kcap = Installation::bare();
    kcap.set_env("KCAP_LOCAL_ROOT", kcap.home().join("root"));
    let output = kcap.output(&["setup", "--local", "--yes", "--no-prompt", "--json"]);
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(event(&events(&output), "failed")["code"], "answer_required");
    assert!(!kcap.root().exists() && !kcap.config_dir().exists());
    assert_eq!(kcap.status()["condition"], "not_installed");
}

#[test]
fn second_setup_needs_no_consent_and_leaves_the_server_running() {
    let kcap = Installation::new();
    let before = (server_pid(&kcap), kcap.url(), kcap.token("owner"));
    let output = kcap.output(&["setup", "--local", "--no-prompt", "--json"]);
    assert!(output.status.success());
    event(&events(&output), "reused");
    assert_eq!((server_pid(&kcap), kcap.url(), kcap.token("owner")), before);
}

#[test]
fn setup_from_another_build_replaces_the_binary_and_restarts() {
    let kcap = Installation::new();
    let (pid, other) = (server_pid(&kcap), kcap.home().join("other-build"));
    // By another process: a file that this one had open for writing could not be run while other tests fork.
    assert!(kcap.program("cp").arg(KCAP).arg(&other).status().unwrap().success());
    assert!(kcap.program(&other).args(UNATTENDED).output().unwrap().status.success());
    let modified = |file| fs::metadata(file).unwrap().modified().unwrap();
    assert_eq!(modified(kcap.binary()), modified(other));
    assert_ne!(server_pid(&kcap), pid);
}

#[test]
fn setup_leaves_another_program_named_kcap_alone() {
    let kcap = Installation::bare();
    let other = kcap.write(".local/bin/kcap", "#!/bin/sh\n");
    assert!(kcap.setup(&QUIET).contains("is another program"));
    assert_eq!(fs::read_to_string(other).unwrap(), "#!/bin/sh\n");
}

#[test]
fn declined_wiring_and_import_are_remembered() {
    let kcap = Installation::bare();
    let settings = kcap.write(".claude/settings.json", "{}");
    assert!(kcap.setup(&QUIET).contains("cleanupPeriodDays"));
    let again = setup_events(&kcap, &[]);
    assert!(again.iter().any(|event| event["step"] == "import" && event["outcome"] == "skipped"));
    assert_eq!(event(&again, "embeddings_skipped")["code"], "declined");
    assert_eq!(fs::read_to_string(settings).unwrap(), "{}");
}

#[test]
fn unattended_setup_wires_the_agents_it_finds_but_not_one_unwired_since() {
    let kcap = Installation::bare();
    kcap.write(".claude/settings.json", "{}");
    kcap.write(".codex/config.toml", "");
    let events = setup_events(&kcap, &["--no-embeddings", "--skip-codex-hooks"]);
    assert!(events.iter().any(|event| event["harnesses"] == json!(["claude"])));
    assert!(events.iter().any(|event| event["outcome"] == "ran"));
    let status = kcap.json(&["status", "--json"]);
    let wiring =
        |id: &str| &status["agents"].as_array().unwrap().iter().find(|agent| agent["id"] == id).unwrap()["wiring"];
    assert_eq!((wiring("claude"), wiring("codex")), (&json!("wired"), &json!("unwired")));

    kcap.run(&["plugin", "remove"]);
    Claude::new(1).prompt("Off the record").save(&kcap);
    assert!(setup_events(&kcap, &[]).iter().any(|event| event["harnesses"] == json!([])));
    assert_eq!(kcap.get("/api/sessions/listing?state=all&repo=all").1["total"], 0);
}

#[test]
fn data_and_tokens_are_private_to_their_user() {
    let kcap = Installation::new();
    let mode = |path: std::path::PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    for folder in ["data", "run", "logs"] {
        assert_eq!(mode(kcap.root().join(folder)), 0o700, "{folder}");
    }
    for scope in ["record", "agent", "owner"] {
        assert_eq!(mode(kcap.config_dir().join("tokens").join(scope)), 0o600, "{scope}");
    }
}

#[test]
fn root_too_long_for_a_socket_still_works() {
    let mut kcap = Installation::bare();
    kcap.set_env("KCAP_LOCAL_ROOT", kcap.home().join("a long, \"odd\" name ".repeat(7)));
    kcap.setup(&QUIET);
    assert_eq!(kcap.get("/api/status").0, 200);
}

#[test]
fn unreachable_database_is_named_without_its_password() {
    let kcap = Installation::bare();
    let url = format!("{}/kcap", ollama::absent().replace("http://", "postgres://me:swordfish@"));
    let output = kcap.output(&[&UNATTENDED[..], &["--json", "--database-url", &url]].concat());
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(event(&events(&output), "failed")["code"], "database_unusable");
    assert!(!String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("swordfish"));
}

#[test]
fn interrupted_setup_exits_130_and_the_next_carries_on() {
    let kcap = Installation::bare();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me@{}/kcap", silent.local_addr().unwrap());
    let mut command = kcap.command(&[&UNATTENDED[..], &["--json", "--database-url", &url]].concat());
    let setup = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _waiting = silent.accept().unwrap();
    signal(setup.id().into(), Signal::INT);
    let output = setup.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_eq!(events(&output).last().unwrap()["code"], "cancelled");
    kcap.setup(&QUIET);
    assert_eq!(kcap.status()["condition"], "ready");
}

#[test]
fn filled_runtime_folder_needs_no_network() {
    let mut kcap = Installation::bare();
    kcap.run(&["local", "fetch", "--no-embeddings"]);
    kcap.set_env("HTTPS_PROXY", ollama::absent());
    assert_eq!(kcap.json(&["local", "fetch", "--no-embeddings", "--json"])["event"], "nothing_to_do");
    kcap.setup(&QUIET);
}

#[test]
fn half_fetched_runtime_is_not_taken_for_whole() {
    let mut kcap = Installation::bare();
    let leftover = kcap.write("runtime/postgres-18/bin/postgres", "half");
    kcap.set_env("KCAP_RUNTIME_DIR", kcap.home().join("runtime"));
    kcap.set_env("HTTPS_PROXY", ollama::absent());
    assert!(kcap.fail(&["local", "fetch"]).contains("cannot fetch Postgres 18"));
    assert!(!leftover.exists());
}

#[test]
fn setup_counts_the_sessions_that_status_counts() {
    let kcap = Installation::bare();
    Claude::new(1).prompt("Prune the pears").save(&kcap);
    Claude::new(2).prompt("<command-name>/clear</command-name>").save(&kcap);
    let printed = kcap.setup(&["--no-embeddings"]);
    assert!(printed.contains("1 imported · 1 skipped · 0 failed\n  1 with no messages yet"), "{printed}");
    assert_eq!(kcap.json(&["status", "--json"])["server"]["sessions"], 1);

    kcap.run(&["local", "stop"]);
    assert!(!String::from_utf8_lossy(&kcap.output(&["status"]).stdout).contains("recording"));
    assert!(kcap.run(&["plugin", "remove", "Claude"]).contains("not wired"));
}

#[test]
fn before_setup_the_only_advice_is_setup() {
    let mut kcap = Installation::bare();
    kcap.set_env("KCAP_LOCAL_ROOT", kcap.home().join("root"));
    kcap.write(".claude/settings.json", "{}");
    for command in ["status", "doctor"] {
        let printed = String::from_utf8(kcap.output(&[command]).stdout).unwrap();
        assert!(printed.contains("kcap setup --local") && !printed.contains("plugin"), "{printed}");
    }
}
