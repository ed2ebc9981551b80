//! Other machines: their tokens, their recorder, profiles and the server that they reach.

use std::{fs, net::TcpListener, process::Stdio};

use reqwest::{Method, header};
use rustix::process::Signal;
use serde_json::json;

use super::{machine_of, raw};
use crate::{
    lifecycle::{signal, wait_until_ready},
    support::{
        http,
        installation::{Installation, UNATTENDED, eventually},
        transcripts::{Claude, import},
    },
};

#[test]
fn a_machine_records_under_its_name_catches_up_after_being_offline_and_can_be_revoked() {
    let server = Installation::new();
    let own = Claude::new(1).prompt("Sow the beans").save(&server);
    import(&server);
    let laptop = machine_of(&server, "laptop");
    assert!(server.fail(&["machine", "create", "Laptop"]).contains("has a token already"));
    let arrives =
        |session: &Claude| eventually("it arrives", || (raw(&server, &session.id) == session.lines()).then_some(()));
    let session = Claude::new(2).prompt("Hoe the leeks").save(&laptop);
    arrives(&session);
    assert!(laptop.run(&["status"]).contains("takes records from laptop"));
    assert!(laptop.fail(&["sessions"]).contains("scope"));

    server.run(&["local", "stop"]);
    let session = session.reply("Hoed.").save(&laptop);
    server.run(&["local", "start"]);
    arrives(&session);
    laptop.run(&["watch", "--stop"]);
    let later = Claude::new(3).prompt("Lift the onions").save(&laptop);
    laptop.run(&["watch", "--start"]);
    arrives(&later);

    server.run(&["local", "reindex"]);
    let machine = |id: &str| server.get(&format!("/api/sessions/{id}")).1["machine"].clone();
    assert_eq!((machine(&own.id), machine(&session.id)), (json!(null), json!("laptop")));
    assert_eq!(server.json(&["machine", "list", "--json"])["machines"][0]["sessions"], 2);
    server.run(&["machine", "revoke", "laptop"]);
    later.reply("Lifted.").save(&laptop);
    assert!(laptop.fail(&["import", "--all", "--yes"]).contains("valid token"));

    laptop.run(&["uninstall", "--yes"]);
    assert!(!laptop.root().exists() && !laptop.config_dir().exists());
    assert_eq!(fs::read_to_string(laptop.home().join(".claude/settings.json")).unwrap(), "{}");
}

#[test]
fn a_token_goes_only_to_its_own_server_and_never_unencrypted_unless_agreed() {
    let (home, mut desk) = (Installation::new(), Installation::new());
    Claude::new(1).prompt("Turn the compost").save(&home);
    import(&home);
    // Each is refused before any connection is made.
    let elsewhere = "http://kcap.invalid:9473";
    for command in [
        &["setup", "--no-prompt", "--server-url", elsewhere][..],
        &["profile", "add", "far", "--server-url", elsewhere],
    ] {
        let output = Installation::bare().output_given(command, "token");
        assert!(String::from_utf8_lossy(&output.stderr).contains("unencrypted"), "{command:?}");
    }
    assert!(
        desk.fail(&[&UNATTENDED[..], &["--listen", "0.0.0.0:9", "--public-url", elsewhere]].concat())
            .contains("unencrypted")
    );
    assert!(desk.fail(&["local", "serve", "--listen", "0.0.0.0:9"]).contains("--public-url"));
    desk.set_env("KCAP_URL", home.url());
    assert!(desk.fail(&["sessions"]).contains("set KCAP_TOKEN"));
    desk.set_env("KCAP_URL", elsewhere);
    desk.set_env("KCAP_TOKEN", "token");
    assert!(desk.fail(&["sessions"]).contains("unencrypted"));
    ["KCAP_URL", "KCAP_TOKEN"].into_iter().for_each(|name| desk.unset_env(name));

    let add = |token: &str| {
        desk.output_given(&["profile", "add", "home", "--server-url", &home.url()], token).status.success()
    };
    assert!(!add("wrong") && add(&home.run(&["machine", "create", "desk", "--scope", "agent"])));
    let total = || desk.json(&["sessions", "--repo", "all", "--all", "--json"])["total"].clone();
    assert_eq!(total(), 0);
    desk.run(&["use", "home"]);
    assert_eq!(total(), 1);
    assert_eq!(desk.json(&["profile", "show", "--json"])["server_url"], home.url());
    assert!(desk.fail(&["profile", "remove", "home"]).contains("in use"));
    desk.run(&["use", "default"]);
    desk.run(&["profile", "remove", "home"]);
    assert_eq!(total(), 0);
    assert!(!desk.config_dir().join("tokens/profiles/home").exists());
}

#[test]
fn serve_needs_no_setup_answers_to_its_public_name_and_reports_metrics() {
    let kcap = Installation::bare();
    fs::remove_dir_all(kcap.root()).unwrap();
    let listen = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut serve = kcap.command(&["local", "serve", "--listen", &listen, "--public-url", "https://kcap.example.com"]);
    let mut server = serve.stderr(Stdio::null()).spawn().unwrap();
    wait_until_ready(&kcap);
    let as_host = |host| http::send(kcap.request(Method::GET, "/healthz").header(header::HOST, host)).0;
    assert_eq!((as_host("kcap.example.com"), as_host("other.example.com")), (200, 403));
    assert!(kcap.run(&["local", "open", "--print", "--public"]).starts_with("https://kcap.example.com/sign-in?code="));

    Claude::new(1).prompt("Rake the leaves").reply("Raked.").save(&kcap);
    import(&kcap);
    let (status, _, metrics) = http::send(kcap.request(Method::GET, "/metrics").bearer_auth(kcap.token("agent")));
    assert_eq!(status, 200);
    for sample in ["kcap_sessions{agent=\"claude\"} 1", "kcap_events 2", "kcap_http_responses_total{status=\"4xx\"} 1"]
    {
        assert!(metrics.lines().any(|line| line == sample), "no {sample} in {metrics}");
    }
    assert!(metrics.contains("kcap_http_response_seconds_bucket{le=\"+Inf\"}"));
    signal(server.id().into(), Signal::TERM);
    assert!(server.wait().unwrap().success());
}
