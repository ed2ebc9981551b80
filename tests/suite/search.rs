//! Search by keyword, and steering it.

mod meaning;
mod quality;

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    installation::Installation,
    transcripts::{Claude, Codex, import, session_id},
};

fn search(kcap: &Installation, parameters: &[(&str, &str)]) -> Value {
    let (status, answer) =
        kcap.get(&format!("/api/sessions/search?{}", serde_urlencoded::to_string(parameters).unwrap()));
    assert_eq!(status, 200, "{parameters:?}: {answer}");
    answer
}

/// The numbers of the sessions found, best first.
fn numbers(answer: &Value) -> Vec<u32> {
    let number = |hit: &Value| (0..200).find(|number| hit["session_id"] == session_id(*number)).unwrap();
    answer["hits"].as_array().unwrap().iter().map(number).collect()
}

fn orchard() -> Installation {
    let kcap = Installation::new();
    let main = Claude::new(1)
        .prompt("Why does the irrigation pump stall? 丸め誤差かも")
        .thinking("Perhaps the valve sticks.")
        .failing_shell(
            "cargo test pump",
            &format!("{}thread 'pump' panicked: connection pool exhausted\n", "ok\n".repeat(20_000)),
        )
        .edit("/work/orchard/src/auth/login.rs", "old", "fn recalculateDripSchedule() {}")
        .reply("The café's pumps were starving.")
        .save(&kcap);
    main.subagent("a1").prompt("Inspect the sluice").reply("Silted.").save(&kcap);
    let other = Claude { branch: "swim".into(), ..Claude::new(2) };
    other
        .prompt("The pool connection is exhausted; login to the pump")
        .shell("rm -rf build", "src/login/auth.rs")
        .reply("Pump drained.")
        .save(&kcap);
    Codex::new(3, "/work/press", "git@example.com:cider/press.git")
        .turn("Rebuild the pump", "Error E4711 again.")
        .save(&kcap);
    import(&kcap);
    kcap
}

#[test]
fn words_identifiers_paths_phrases_and_filters_find_what_they_name() {
    let kcap = orchard();
    let found = |q: &str| numbers(&search(&kcap, &[("q", q)]));
    for (query, expected) in [
        ("valve", &[1][..]),
        ("starved", &[1]),
        ("CAFE", &[1]),
        ("誤差", &[1]),
        ("丸", &[1]),
        ("drip", &[1]),
        ("recalculatedripschedule", &[1]),
        ("src/auth/login.rs", &[1, 2]),
        ("src/login/auth.rs", &[2, 1]),
        ("auth_pump_valve", &[]),
        ("connection pool exhausted", &[1, 2]),
        ("\"connection pool\"", &[1]),
        ("\"connection pool\" \"valve sticks\"", &[1]),
        ("pump -valve -rebuild", &[2]),
        ("exhausted -\"connection pool\"", &[2]),
        ("rm -rf build", &[2]),
        ("irrig*", &[1]),
        ("what was it that made the sluice silted?", &[1]),
        ("zqxjvwk", &[]),
    ] {
        assert_eq!(found(query), expected, "{query}");
    }
    for (name, value, expected) in [
        ("repo", "cider/press", &[3][..]),
        ("repo", "/work/orchard", &[1, 2]),
        ("vendor", "codex", &[3]),
        ("model", "gpt-5.4", &[3]),
        ("branch", "swim", &[2]),
        ("since", "2026-06-02T00:00:00Z", &[3]),
        ("until", "2026-06-01T10:02:00Z", &[1]),
        ("kind", "assistant_message", &[1, 2]),
        ("tool", "bash", &[1]),
        ("file", "auth/login.rs", &[1]),
        ("failed", "true", &[1]),
    ] {
        let mut found = numbers(&search(&kcap, &[("q", "pump"), (name, value)]));
        found.sort();
        assert_eq!(found, expected, "{name}={value}");
    }
    assert_eq!(numbers(&search(&kcap, &[("failed", "true")])), [1]);
    assert_eq!(numbers(&search(&kcap, &[("similar_to", &session_id(3))])).len(), 2);
}

#[test]
fn a_hit_leads_to_its_event_and_answers_can_be_paged_counted_and_packed() {
    let kcap = orchard();
    let hit = &search(&kcap, &[("q", "\"pool exhausted\"")])["hits"][0];
    let (start, end) =
        (hit["highlights"][0][0].as_u64().unwrap() as usize, hit["highlights"][0][1].as_u64().unwrap() as usize);
    assert_eq!(&hit["snippet"].as_str().unwrap()[start..end], "pool exhausted");
    assert_eq!((&hit["hit_event_index"], &hit["tool"], &hit["is_error"]), (&json!(3), &json!("Bash"), &json!(true)));
    assert_eq!(search(&kcap, &[("q", "silted")])["hits"][0]["agent_id"], "a1");

    let first = search(&kcap, &[("q", "pump"), ("limit", "2"), ("facets", "true")]);
    let second = search(&kcap, &[("q", "pump"), ("offset", "2")]);
    assert_eq!((&first["total"], &first["next_offset"], &second["next_offset"]), (&json!(3), &json!(2), &Value::Null));
    assert_eq!([numbers(&first), numbers(&second)].concat(), numbers(&search(&kcap, &[("q", "pump")])));
    assert_eq!(first["facets"]["vendor"], json!([{ "value": "claude", "count": 2 }, { "value": "codex", "count": 1 }]));
    assert_eq!(first["facets"]["tool"], json!([{ "value": "Bash", "count": 1 }]));
    let within = search(&kcap, &[("q", "pump"), ("session_id", &session_id(1))]);
    assert_eq!(
        within["hits"].as_array().unwrap().iter().map(|hit| hit["hit_event_index"].clone()).collect::<Value>(),
        json!([0, 2, 3, 6])
    );

    for budget in [100, 2000] {
        let packed = kcap.get(&format!("/api/context?q=pump+error+E4711&tokens={budget}")).1;
        let text = packed["text"].as_str().unwrap();
        assert!(
            text.len() <= budget * 3
                && text.contains(&format!("Session {}, turn 0", session_id(3)))
                && text.contains("E4711"),
            "{text}"
        );
        assert_eq!(packed["sources"].as_array().unwrap().len(), text.matches("\n## Session").count());
    }
}

#[test]
fn a_regex_matches_within_and_across_words_and_no_query_is_an_error() {
    let kcap = orchard();
    for (pattern, expected) in [
        (r"E\d{4}", &[3][..]),
        (r"ool exh\w+ed$", &[1]),
        ("(?i)RIPSCHED|drained", &[2, 1]),
        ("ripsched", &[]),
        ("誤.か", &[1]),
    ] {
        assert_eq!(numbers(&search(&kcap, &[("q", pattern), ("regex", "true")])), expected, "{pattern}");
    }
    let (status, refusal) = kcap.get("/api/sessions/search?regex=true&q=pump(");
    assert!(status == 400 && refusal["message"].as_str().unwrap().contains("unclosed group"), "{refusal}");
    for query in [
        "",
        " ",
        "\"",
        "\"\"",
        "-",
        "--",
        "*",
        "-*",
        "a:b:c",
        "((",
        "%_\\",
        "\0",
        "NOT OR",
        "-pump",
        &"x ".repeat(9000),
        &"é".repeat(5000),
    ] {
        assert!(search(&kcap, &[("q", query), ("facets", "true")])["hits"].is_array());
    }
}

#[test]
fn a_lost_or_damaged_index_is_built_again() {
    let kcap = orchard();
    let folder = kcap.root().join("data/index");
    let damage = || {
        let postings = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|kind| kind == "idx"));
        postings.for_each(|path| fs::write(&path, vec![7; fs::read(&path).unwrap().len()]).unwrap());
    };
    for harm in [&damage as &dyn Fn(), &|| fs::remove_dir_all(&folder).unwrap()] {
        kcap.run(&["local", "stop"]);
        harm();
        kcap.run(&["local", "start"]);
        kcap.post("/api/ingest/settle", &json!({}));
        assert_eq!(search(&kcap, &[("q", "pump"), ("session_id", &session_id(1))])["total"], 4);
    }
}
