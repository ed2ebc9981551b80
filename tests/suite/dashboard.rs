//! The dashboard's figures, and what its pages promise before any browser runs them.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    http,
    installation::Installation,
    transcripts::{Claude, import},
};

fn page(kcap: &Installation, path: &str, scope: &str) -> (u16, reqwest::header::HeaderMap, String) {
    http::RUNTIME.block_on(async {
        let response = kcap.request(Method::GET, path).bearer_auth(kcap.token(scope)).send().await.unwrap();
        (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap())
    })
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn files_tools_and_hours_are_counted_across_sessions_without_failed_edits() {
    let kcap = Installation::new();
    let failed = json!({ "file_path": "/work/orchard/src/a.rs", "old_string": "x", "new_string": "y" });
    let first = Claude::new(1).prompt("Prune").edit("/work/orchard/src/a.rs", "a\n", "b\nc\n");
    let first = first.tool("Edit", failed, "not found", true).shell("ls", "a").reply("Done").save(&kcap);
    let second = Claude::new(2).prompt("Graft").edit("/work/orchard/src/a.rs", "b\n", "d\n");
    let second = second.edit("/work/orchard/old/src/a.rs", "", "e\n").reply("Done").save(&kcap);
    Claude::new(3).in_folder("/work/pond").prompt("Dig").edit("/work/pond/src/a.rs", "", "f\n").save(&kcap);
    import(&kcap);
    let get = |path: &str| kcap.get(path).1;

    let repositories = get("/api/overview/repositories");
    assert_eq!(column(&repositories, "name"), json!(["/work/pond", "/work/orchard"]));
    assert_eq!(column(&repositories, "sessions"), json!([1, 2]));
    let files = get("/api/overview/files?repo=/work/orchard");
    assert_eq!(column(&files, "path"), json!(["src/a.rs", "old/src/a.rs"]));
    assert_eq!(["edits", "sessions", "lines_added", "lines_removed"].map(|name| &files[0][name]), [2, 2, 3, 2]);
    let history = get("/api/overview/file-history?repo=/work/orchard&path=src/a.rs");
    assert_eq!(column(&history, "session_id"), json!([second.id, first.id]));
    assert_eq!(column(&history, "prompt"), json!(["Graft", "Prune"]));
    assert_eq!(
        get("/api/overview/tools?repo=/work/orchard"),
        json!([{ "tool": "Edit", "calls": 4, "failures": 1, "total_ms": 4000 }, { "tool": "Bash", "calls": 1, "failures": 0, "total_ms": 1000 }])
    );
    // Ten o'clock on a Monday in UTC is midnight on Tuesday fourteen hours east.
    assert_eq!(get("/api/overview/heatmap?tz=UTC")["calls"][0][10], 8);
    assert_eq!(get("/api/overview/heatmap?tz=Pacific/Kiritimati")["calls"][1][0], 8);
    assert_eq!(get(&format!("/api/sessions/{}/outline", first.id))["failures"], json!([3]));
    assert!(get("/api/overview/disk")["recorded"].as_i64().unwrap() > 1000);
}

#[test]
fn the_overview_says_what_waits_what_failed_and_what_is_usual() {
    let kcap = Installation::new();
    let ago = |minutes: i64| (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string();
    // Just after midnight is "so far" at any hour. One, two and six calls: the median is two.
    for (back, calls) in [(2, 1), (3, 2), (4, 6)] {
        let session = Claude::new(back).at(&format!("{}T00:01:00Z", &ago(i64::from(back) * 1440)[..10])).prompt("Old");
        (0..calls).fold(session, |session, _| session.reply("Done")).save(&kcap);
    }
    let asking = Claude::new(9).at(&ago(2)).prompt("Ship").failing_shell("make", "no rule");
    let mut asking =
        asking.tool("AskUserQuestion", json!({ "questions": [{ "question": "Which branch?" }] }), "", false);
    asking.records.pop();
    asking.save(&kcap);
    import(&kcap);

    let overview = kcap.get("/api/overview?tz=UTC").1;
    assert_eq!(column(&column(&overview["open"], "session"), "activity"), json!(["waiting"]));
    assert_eq!(overview["open"][0]["latest"]["label"], "Which branch?");
    assert_eq!(column(&overview["failures"], "target"), json!(["make"]));
    let two_calls = kcap.get(&format!("/api/sessions/{}", Claude::new(3).id)).1["spend"]["cost_usd"].clone();
    assert!(two_calls.is_number());
    assert_eq!(overview["usual_so_far"], two_calls);
}

#[test]
fn pages_need_a_reader_and_refuse_bad_addresses_in_words() {
    let kcap = Installation::new();
    let mut session = Claude::new(1);
    session.branch = "=1+1".into();
    let id = session.prompt("Classified").reply("Done").save(&kcap).id;
    import(&kcap);

    let in_session =
        ["", "/blocks/0", "/events/0", "/export.html", "/find?q=Done"].map(|rest| format!("/sessions/{id}{rest}"));
    let others = ["/", "/sessions", "/search?q=Done", "/usage.csv", "/repositories", "/settings"];
    for path in in_session.iter().map(String::as_str).chain(others) {
        let (status, _, text) = page(&kcap, path, "record");
        assert!(status == 401 && text.contains("kcap local open") && !text.contains("Classified"), "{path}");
        let (status, headers, _) = page(&kcap, path, "agent");
        assert_eq!(status, 200, "{path}");
        let policy = headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{path}");
    }
    assert!(page(&kcap, "/settings", "owner").2.contains("/api/tokens/"));
    assert!(!page(&kcap, "/settings", "agent").2.contains("/api/tokens/"));

    for (path, expected, words) in [
        ("/sessions/nope", 404, "there is no session nope"),
        ("/sessions?sort=luck", 400, "luck"),
        ("/usage?from=2026-06-02&to=2026-06-01", 400, "ends before it begins"),
        ("/usage?from=9999-12-31", 400, "choose days"),
        ("/search?q=(&regex=true", 200, "not valid"),
        (&format!("/sessions/{id}?event=2147483647"), 200, "Done"),
        (&format!("/sessions/{id}/blocks/2147483647"), 200, "data-total=\"2\""),
    ] {
        let (status, _, text) = page(&kcap, path, "owner");
        assert!(status == expected && text.contains(words), "{path}: {status} {text}");
    }

    let sheet = page(&kcap, "/usage.csv?range=all&split=branch", "owner").2;
    assert_eq!(sheet.lines().nth(1), Some("2026-06-01,'=1+1,10,1000,100,50,1,0,0.001455"));

    let home = page(&kcap, "/", "owner").2;
    let script = home.split('"').find(|value| value.ends_with("/main.js")).unwrap();
    assert!(page(&kcap, script, "record").1["cache-control"].to_str().unwrap().contains("immutable"));
    assert_eq!(page(&kcap, "/assets/older/main.js", "record").1["cache-control"], "no-store");
}

#[test]
fn the_demo_shows_three_agents_at_work_and_leaves_nothing_behind() {
    let mut kcap = Installation::bare();
    let scratch = tempfile::tempdir().unwrap();
    kcap.set_env("TMPDIR", scratch.path());
    let own = Claude::new(1).prompt("Mine").reply("Done").save(&kcap);
    kcap.set_env("CLAUDE_CONFIG_DIR", kcap.home().join(".claude"));
    let mut demo = kcap.command(&["demo", "--print"]).stdout(Stdio::piped()).spawn().unwrap();
    let link = BufReader::new(demo.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = link.split_once("/sign-in").unwrap().0;
    let home = fs::read_dir(scratch.path()).unwrap().next().unwrap().unwrap().path();
    let token = fs::read_to_string(home.join("config/tokens/owner")).unwrap();
    let get = |path: &str| http::send_for_json(http::request(Method::GET, &format!("{url}{path}")).bearer_auth(&token));
    let (status, overview, mine) =
        (get("/api/status").1, get("/api/overview").1, get(&format!("/api/sessions/{}", own.id)).0);
    rustix::process::kill_process(rustix::process::Pid::from_child(&demo), rustix::process::Signal::INT).unwrap();
    assert!(demo.wait().unwrap().success());

    assert_eq!(column(&status["agents"], "vendor"), json!(["claude", "codex", "gemini"]));
    assert_eq!(status["unread_records"], 0);
    let activities = column(&column(&overview["open"], "session"), "activity").to_string();
    assert!(activities.contains("working") && activities.contains("waiting"), "{activities}");
    assert_eq!(mine, 404);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    assert!(!kcap.config_dir().exists() && !kcap.root().join("data").exists());
}
