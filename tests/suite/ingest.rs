//! Nothing acknowledged is lost, nothing is counted twice, and the archive alone is enough.

use std::{fs, path::Path};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    http,
    installation::{Installation, eventually},
    transcripts::{Claude, Codex, import, session_id},
};

/// Sends records as one shipment, and returns its receipt.
pub fn ship(kcap: &Installation, id: &str, generation: usize, position: usize, lines: &[String]) -> Value {
    let shipment = json!({
        "key": format!("test/{id}"), "kind": "transcript", "vendor": "claude", "session_id": id, "records": lines.len(),
        "at": { "generation": generation, "position": position }, "modified_at": "2026-06-01T00:00:00Z",
    });
    let (status, receipts) = post_records(kcap, format!("{shipment}\n{}", lines.join("\n")));
    assert_eq!(status, 200, "{receipts}");
    receipts[0].clone()
}

fn post_records(kcap: &Installation, body: impl Into<reqwest::Body>) -> (u16, Value) {
    http::send_for_json(kcap.request(Method::POST, "/api/ingest").bearer_auth(kcap.token("record")).body(body))
}

fn export(kcap: &Installation, id: &str) -> Value {
    kcap.get(&format!("/api/sessions/{id}/export?format=json")).1
}

fn raw(kcap: &Installation, id: &str) -> Vec<String> {
    kcap.run(&["export", id, "--format", "raw"]).lines().map(Into::into).collect()
}

fn texts(kcap: &Installation, id: &str) -> Vec<String> {
    export(kcap, id)["events"].as_array().unwrap().iter().map(|event| event["text"].as_str().unwrap().into()).collect()
}

fn session(kcap: &Installation, id: &str) -> Value {
    kcap.get(&format!("/api/sessions/{id}/summary")).1
}

fn busy(number: u32) -> Claude {
    Claude::new(number)
        .prompt("Prune the quince")
        .thinking("Which branches?")
        .failing_shell("make prune", "no rule")
        .edit("/work/orchard/Makefile", "all:", "prune:\nall:")
        .reply("Pruned.")
        .prompt("continue")
        .prompt("continue")
        .shell("make prune", "done")
        .reply("Finished.")
}

#[test]
fn any_split_with_any_repeats_stores_what_one_batch_does() {
    let kcap = Installation::new();
    let number = std::cell::Cell::new(0);
    let mut runner = TestRunner::new(Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    });
    let whole = busy(1000);
    ship(&kcap, &whole.id, 0, 0, &whole.lines());
    let shape = |id: &str| {
        let (export, session) = (export(&kcap, id), session(&kcap, id));
        let fields = ["index", "turn_index", "kind", "text", "tool", "is_error", "outcome", "invocation_index"];
        let events: Vec<_> =
            export["events"].as_array().unwrap().iter().map(|event| fields.map(|field| event[field].clone())).collect();
        (events, ["spend", "turn_count", "tool_count", "error_count", "files"].map(|field| session[field].clone()))
    };
    let expected = shape(&whole.id);
    assert_eq!(expected.1[1..4], [json!(3), json!(3), json!(1)]);

    let sizes_and_repeats = prop::collection::vec((1..5usize, any::<bool>()), 12);
    let outcome = runner.run(&sizes_and_repeats, |plan| {
        number.set(number.get() + 1);
        let session = busy(number.get());
        let (lines, mut sent) = (session.lines(), 0);
        for (size, repeats) in plan {
            let batch = &lines[sent..(sent + size).min(lines.len())];
            if batch.is_empty() {
                break;
            }
            prop_assert_eq!(&ship(&kcap, &session.id, 0, sent, batch)["outcome"], "stored");
            if repeats {
                prop_assert_eq!(&ship(&kcap, &session.id, 0, sent, batch)["outcome"], "duplicate");
            }
            sent += batch.len();
        }
        prop_assert_eq!(shape(&session.id), expected.clone());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_gap_is_refused_and_a_rewrite_deletes_nothing() {
    let kcap = Installation::new();
    let first = Claude::new(1).prompt("one").reply("two");
    ship(&kcap, &first.id, 0, 0, &first.lines());

    let later = first.clone().prompt("three").reply("four");
    let refused = ship(&kcap, &first.id, 0, 3, &later.lines()[3..]);
    assert_eq!((&refused["outcome"], &refused["stored"]["at"]["position"]), (&json!("conflict"), &json!(2)));

    // The file now lacks its first record, and repeats its second.
    ship(&kcap, &first.id, 1, 0, &later.lines()[1..]);
    assert_eq!(texts(&kcap, &first.id), ["one", "two", "three", "four"]);
    assert_eq!(session(&kcap, &first.id)["spend"]["calls"], 2);
    assert_eq!(raw(&kcap, &first.id).len(), 5);
}

#[test]
fn bad_records_are_kept_and_counted_and_bad_requests_store_nothing() {
    let kcap = Installation::new();
    let good = Claude::new(1).prompt("before\0it").reply("after");
    let mut lines = good.lines();
    let odd =
        ["not json", r#"{"type":"from-the-future"}"#, &"[".repeat(100_000), r#"{"kcap_oversize_bytes":70000000}"#];
    lines.splice(1..1, odd.map(String::from));
    assert_eq!(ship(&kcap, &good.id, 0, 0, &lines)["unread"], 3);
    assert_eq!(raw(&kcap, &good.id), lines);
    let shown = texts(&kcap, &good.id);
    assert_eq!((&shown[0][..], &shown[2][..]), ("before\u{fffd}it", "after"));
    assert!(shown[1].contains("70000000 bytes was left out"), "{shown:?}");
    assert!(kcap.get("/api/unread").1.to_string().contains("from-the-future"));

    let header = |id: &str, records: usize| json!({ "key": id, "kind": "transcript", "vendor": "claude", "session_id": id, "records": records, "modified_at": "2026-06-01T00:00:00Z" });
    let whole = format!("{}\n{}\n", header("whole", 1), Claude::new(2).prompt("hello").lines()[0]);
    for (rest, cause) in [
        (format!("{}\n{{}}\n", header("short", 2)), "fewer than its 2"),
        (format!("{}\n", header("../x", 0)), "is not an id"),
    ] {
        let (status, refusal) = post_records(&kcap, format!("{whole}{rest}"));
        assert!(status == 400 && refusal["message"].as_str().unwrap().contains(cause), "{refusal}");
    }
    assert_eq!(kcap.get("/api/sessions/whole").0, 404);
}

/// An origin, and a fork of it that went on later.
fn family(first: u32) -> (Claude, Claude) {
    let shared = Claude::new(first).prompt("Find the cap").reply("It is nine.");
    let fork = shared.fork(first + 1).at("2026-06-03T08:00:00Z").prompt("Raise it").reply("Raised.");
    (shared.prompt("Leave it").reply("Left."), fork)
}

#[test]
fn a_fork_is_billed_for_copied_calls_only_once_its_origin_is_deleted() {
    let kcap = Installation::new();
    for (number, origin_first) in [(10, true), (20, false)] {
        let (origin, fork) = family(number);
        for session in if origin_first { [&origin, &fork] } else { [&fork, &origin] } {
            ship(&kcap, &session.id, 0, 0, &session.lines());
        }
        let (of_origin, of_fork) = (session(&kcap, &origin.id), session(&kcap, &fork.id));
        assert_eq!((&of_origin["spend"]["calls"], &of_fork["spend"]["calls"]), (&json!(2), &json!(1)));
        assert_eq!((&of_fork["forked_from"], &of_fork["inherited_events"]), (&json!(origin.id), &json!(2)));
        assert_eq!((&of_origin["forked_from"], &of_origin["forks"]), (&Value::Null, &json!([fork.id])));
    }
    assert_eq!(kcap.get("/api/usage").1["total"]["output_tokens"], 6 * 50);

    assert_eq!(kcap.json(&["disable", &session_id(10), "--yes", "--json"])["copies"], json!([session_id(11)]));
    let orphan = session(&kcap, &session_id(11));
    assert_eq!((&orphan["spend"]["calls"], &orphan["forked_from"]), (&json!(2), &Value::Null));
    assert_eq!(texts(&kcap, &session_id(11)), ["Find the cap", "It is nine.", "Raise it", "Raised."]);
    assert_eq!(kcap.get("/api/usage").1["total"]["output_tokens"], 5 * 50);
}

pub fn files_holding(folder: &Path, text: &str) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let holders = |path: std::path::PathBuf| match fs::read(&path) {
        Ok(bytes) => Vec::from_iter(memchr::memmem::find(&bytes, text.as_bytes()).map(|_| path)),
        Err(_) => files_holding(&path, text),
    };
    entries.filter(|path| !path.ends_with("bin")).flat_map(holders).collect()
}

#[test]
fn a_deleted_session_leaves_no_trace_on_disk_and_never_returns() {
    let kcap = Installation::new();
    let doomed =
        Claude::new(1).prompt("zwetschgenmus recipe").shell("cat zwetschgenmus", "plums").reply("Done.").save(&kcap);
    doomed.subagent("a1").prompt("Find zwetschgenmus").reply("Found.").save(&kcap);
    let kept = Claude::new(2).prompt("plums again").reply("Fine.").save(&kcap);
    import(&kcap);
    kcap.post("/hooks/set-title", &json!({ "session_id": doomed.id, "title": "All about zwetschgenmus" }));
    if std::env::var_os("KCAP_TEST_DATABASE_URL").is_none() {
        assert_ne!(files_holding(&kcap.root(), "zwetschgenmus"), Vec::<std::path::PathBuf>::new());
    }

    assert!(kcap.fail(&["disable", "a1", "--yes"]).contains(&doomed.id));
    kcap.run(&["disable", &doomed.id, "--yes"]);
    assert_eq!(files_holding(&kcap.root(), "zwetschgenmus"), Vec::<std::path::PathBuf>::new());

    let doomed = doomed.prompt("more zwetschgenmus").save(&kcap);
    import(&kcap);
    assert_eq!(ship(&kcap, &doomed.id, 0, 0, &doomed.lines())["outcome"], "deleted");
    assert_eq!(kcap.get(&format!("/api/sessions/{}", doomed.id)).0, 404);
    assert_eq!(kcap.get("/api/sessions/search?q=zwetschgenmus").1["total"], 0);
    assert_eq!(kcap.get("/api/sessions/search?q=plums").1["hits"][0]["session_id"], kept.id);

    // This one empties its tables.
    kcap.run(&["disable", &kept.id, "--yes"]);
    assert_eq!(files_holding(&kcap.root(), "plums again"), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_rebuild_without_the_agents_files_gives_the_same_exports_and_keeps_what_was_authored() {
    let kcap = Installation::new();
    let main =
        busy(1).tool("Agent", json!({ "description": "Look", "prompt": "Look around" }), "Looked.", false).save(&kcap);
    main.subagent("a1").prompt("Look around").shell("ls", "quince.txt").reply("Looked.").save(&kcap);
    let (origin, fork) = family(10);
    let codex =
        Codex::new(3, "/work/press", "git@example.com:cider/press.git").turn("Oil the press", "Oiled.").save(&kcap);
    let ids = [main.id, fork.save(&kcap).id, origin.save(&kcap).id, codex.id];
    import(&kcap);
    kcap.post("/hooks/set-title", &json!({ "session_id": ids[0], "title": "Winter pruning" }));
    let everything =
        || (ids.each_ref().map(|id| (export(&kcap, id), session(&kcap, id))), kcap.get("/api/usage?by=session").1);
    let before = everything();

    fs::remove_dir_all(kcap.home().join(".claude")).unwrap();
    fs::remove_dir_all(kcap.home().join(".codex")).unwrap();
    kcap.run(&["local", "reindex"]);
    assert_eq!(everything(), before);
    assert_eq!(before.0[0].0["title"], "Winter pruning");
    assert_eq!(kcap.get("/api/sessions/search?q=winter").1["hits"][0]["hit_kind"], "title");
    assert_eq!(kcap.get(&format!("/api/sessions/search?q=quince&session_id={}", ids[0])).1["total"], 2);
}

#[test]
fn numbered_lines_are_stored_once_in_any_order_and_give_way_to_our_own_recorder() {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt("one").reply("two").prompt("three").reply("four");
    let (lines, plain) = (session.lines(), session.id.replace('-', ""));
    let send = |numbers: &[usize], lines: Vec<&str>| {
        assert_eq!(
            kcap.post("/hooks/transcript", &json!({ "session_id": plain, "lines": lines, "line_numbers": numbers })).0,
            200
        );
    };
    let last_line = || kcap.get(&format!("/api/sessions/{plain}/last-line"));
    assert_eq!(last_line().0, 404);
    kcap.post(
        "/hooks/session-start",
        &json!({ "session_id": plain, "repository": { "owner": "Acme", "repo_name": "Widgets" } }),
    );
    assert_eq!(last_line().1["last_line_number"], -1);

    send(&[2, 3, 2, 3], vec![&lines[2], &lines[3], &lines[2], &lines[3]]);
    send(&[0, 1], vec![&lines[0], r#"{"type":"redacted_oversize_line"}"#]);
    send(&[1], vec![&lines[1]]);
    assert_eq!(last_line().1["last_line_number"], 3);
    assert_eq!(texts(&kcap, &plain), ["one", "two", "three", "four"]);
    assert_eq!(kcap.get("/api/repositories/d782c874402305a0/sessions").1["total"], 1);

    let session = session.prompt("five").save(&kcap);
    import(&kcap);
    let both = export(&kcap, &plain);
    assert_eq!((&both["session_id"], &both["spend"]["calls"]), (&json!(session.id), &json!(2)));
    assert_eq!(raw(&kcap, &plain), session.lines());
}

#[test]
fn a_session_works_waits_idles_and_ends() {
    let kcap = Installation::new();
    let started = Claude::new(1).prompt("Ship it");
    let activity = || session(&kcap, &started.id)["activity"].as_str().unwrap().to_owned();
    ship(&kcap, &started.id, 0, 0, &started.lines());
    assert_eq!(activity(), "ended");
    for (hook, expected) in [
        ("user-prompt-submit", "working"),
        ("permission-record", "waiting"),
        ("stop", "idle"),
        ("session-end", "ended"),
        ("session-start", "idle"),
        ("session-end", "ended"),
    ] {
        kcap.post(&format!("/hooks/{hook}"), &json!({ "session_id": started.id }));
        assert_eq!(activity(), expected, "after {hook}");
    }
    // The last reply can reach the disk after the hooks have fired.
    ship(&kcap, &started.id, 0, 1, &started.clone().reply("Shipped.").lines()[1..]);
    assert_eq!(activity(), "ended");
}

#[test]
fn the_small_blocks_of_live_recording_are_repacked_without_changing_a_record() {
    let kcap = Installation::new();
    let session = (0..20).fold(Claude::new(1), |session, turn| session.prompt(&format!("turn {turn}")).reply("ok"));
    for (position, line) in session.lines().chunks(1).enumerate() {
        ship(&kcap, &session.id, 0, position, line);
    }
    let (before, size) = (export(&kcap, &session.id), || kcap.get("/api/status").1["archive_bytes"].as_i64().unwrap());
    let scattered = size();
    eventually("the blocks are repacked", || (size() < scattered / 4).then_some(()));
    assert_eq!((export(&kcap, &session.id), raw(&kcap, &session.id)), (before, session.lines()));
}
