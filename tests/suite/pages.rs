//! Publishing, reading and answering pages. The sandbox is tested in a browser.

use std::os::unix::fs::symlink;

use reqwest::Method;
use serde_json::json;

use crate::{
    mcp::client::{Mcp, checkout, each},
    support::{
        http,
        installation::Installation,
        transcripts::{Claude, import},
    },
};

const REPORT: &str = "<!doctype html><title>Frost &amp; buds</title><style>p { color: red }</style><h1>Late\nfrost</h1>\
                      <p>It took the <b>apri</b>cots.</p><script>let hidden = '<p>walnut</p>'</script>";

#[test]
fn a_page_keeps_its_versions_at_one_url_and_goes_with_its_session() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let session = Claude::new(1).in_folder(&here).prompt("Report").reply("Yes.").save(&kcap);
    import(&kcap);
    let file = kcap.write("orchard/report.html", format!("\u{feff}{REPORT}"));
    let url = kcap.run(&["page", "publish", file.to_str().unwrap()]).trim().to_owned();
    assert!(url.starts_with(&format!("{}/pages/", kcap.url())), "{url}");
    assert_eq!(kcap.run(&["page", "get", &url, "--html"]), REPORT);
    assert_eq!(kcap.run(&["page", "get", &url]), "Late frost\nIt took the apricots.\n");

    let mut mcp = Mcp::in_session(&kcap, &["pages"], &here, &session.id);
    assert_eq!(each(&mcp.call("search_pages", json!({"query": "apricot"}))["pages"], "title"), ["Frost & buds"]);
    assert_eq!(mcp.call("search_pages", json!({"query": "walnut"}))["pages"], json!([]));
    let secret = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let revised = mcp.call("publish_page", json!({"update_id": url, "html": format!("<img src=buds.png> {secret}")}));
    assert_eq!((&revised["artefact"]["url"], &revised["artefact"]["version"]), (&json!(url), &json!(2)));
    assert!(["redacted", "buds.png will not load"].iter().all(|part| revised["warnings"].to_string().contains(part)));
    assert!(!mcp.call("get_page", json!({"page_id": url, "format": "html"})).to_string().contains(&secret));
    assert_eq!(mcp.call("get_page", json!({"page_id": url, "version": 1, "format": "html"}))["content"], REPORT);

    symlink(kcap.write("notes.txt", "Private"), here.join("notes.html")).unwrap();
    assert!(mcp.refusal("publish_page", json!({"title": "x", "path": "notes.html"})).contains("not an .html file"));
    assert!(mcp.refusal("publish_page", json!({"html": "<p>x"})).contains("needs a title"));
    assert!(mcp.refusal("publish_page", json!({"path": "report.html", "visibility": "org"})).contains("one user"));
    assert_eq!(kcap.post("/api/artefacts", &json!({"title": "x", "html": "x".repeat((4 << 20) + 1)})).0, 413);

    http::send(kcap.request(Method::DELETE, &format!("/api/sessions/{}", session.id)).bearer_auth(kcap.token("owner")));
    assert_eq!(mcp.call("list_my_pages", json!({}))["pages"][0]["latest_version"], 1);
    kcap.run(&["page", "delete", &url]);
    assert!(kcap.fail(&["page", "get", &url]).contains("there is no page"));
    kcap.run(&["config", "set", "excluded_repos", "acme/orchard"]);
    assert!(mcp.refusal("publish_page", json!({"html": REPORT})).contains("keep nothing"));
}

#[test]
fn only_the_owner_answers_a_page_within_its_schema_and_that_ends_the_wait() {
    let kcap = Installation::new();
    let mut mcp = Mcp::start(&kcap, &["pages"]);
    let guide = mcp.call("get_page_guide", json!({}));
    let example = &guide.as_str().unwrap()[guide.as_str().unwrap().find('{').unwrap()..];
    let mut schema: serde_json::Value =
        serde_json::Deserializer::from_str(example).into_iter().next().unwrap().unwrap();
    schema["closes_at"].take();
    let page = mcp.call("publish_page", json!({"html": REPORT, "response_schema": schema}));
    let id = page["artefact"]["page_id"].as_str().unwrap();
    let no_options = json!({"fields": [{"id": "pick", "type": "choice"}]});
    assert!(mcp.refusal("publish_page", json!({"html": REPORT, "response_schema": no_options})).contains("`options`"));
    assert_eq!(mcp.call("await_page_responses", json!({"page_id": id, "timeout_s": 0}))["outcome"], "timed_out");
    assert_eq!(kcap.output(&["page", "wait", id, "--timeout", "0"]).status.code(), Some(3));

    let route = format!("/api/artefacts/{id}/responses");
    let good = json!({"verdict": "revise", "steps": ["backfill"], "confidence": 4, "comment": "Later"});
    let as_agent = http::request(Method::POST, &format!("{}{route}", kcap.url())).bearer_auth(kcap.token("agent"));
    assert_eq!(http::send(as_agent.json(&json!({"version": 1, "answers": good}))).0, 403);
    let answer = |answers| kcap.post(&route, &json!({"version": 1, "answers": answers})).0;
    for (field, bad) in [
        ("verdict", json!("maybe")),
        ("verdict", json!("")),
        ("steps", json!(["schema", "schema"])),
        ("confidence", json!(6)),
        ("other", json!(1)),
    ] {
        let mut answers = good.clone();
        answers[field] = bad;
        assert_eq!(answer(answers), 400, "{field}");
    }
    let waited = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| mcp.call("await_page_responses", json!({"page_id": id})));
        assert_eq!(kcap.run(&["page", "results", id]), "Version 1 has no answer, and is open.\n");
        assert_eq!(answer(good.clone()), 200);
        waiting.join().unwrap()
    });
    assert_eq!((&waited["outcome"], &waited["answers"]), (&json!("answered"), &good));

    mcp.call("close_page_responses", json!({"page_id": id}));
    assert_eq!(answer(json!({"verdict": "approve"})), 409);
    kcap.run(&["page", "close", id, "--reopen"]);
    assert_eq!(answer(json!({"verdict": "approve"})), 200);
    assert_eq!(
        mcp.call("publish_page", json!({"update_id": id, "html": "<p>Again"}))["artefact"]["question"],
        "waiting"
    );
    schema["closes_at"] = (jiff::Timestamp::now() + jiff::SignedDuration::from_millis(300)).to_string().into();
    mcp.call("publish_page", json!({"update_id": id, "html": "<p>Last", "response_schema": schema}));
    assert_eq!(mcp.call("await_page_responses", json!({"page_id": id}))["outcome"], "closed");
    assert_eq!(
        mcp.call("get_page_results", json!({"page_id": id, "version": 1}))["answers"],
        json!({"verdict": "approve"})
    );
}
