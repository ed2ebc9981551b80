//! Removing a secret that was found later.

use std::fs;

use serde_json::{Value, json};

use super::{annotate, found, raw, redact, remember};
use crate::{
    ingest::{files_holding, ship},
    support::{
        installation::Installation,
        transcripts::{Claude, import},
    },
};

const MARKER: &str = "[REDACTED:custom]";

#[test]
fn a_secret_leaves_every_table_index_log_and_snapshot_and_never_returns() {
    const SECRET: &str = "greengagesluice";
    let kcap = Installation::new();
    let leaky =
        Claude::new(1).prompt(&format!("log in with {SECRET}")).shell(&format!("login {SECRET}"), SECRET).save(&kcap);
    let innocent = Claude::new(2).prompt("Stake the damson").save(&kcap);
    import(&kcap);
    annotate(&kcap, &innocent.id, &json!({ "note": format!("try {SECRET}"), "tags": [SECRET, "plum"] }));
    remember(&kcap, "login", &format!("It is {SECRET}."));
    kcap.run(&["local", "backup", "all.kcap"]);
    kcap.run(&["local", "restore", "all.kcap", "--yes"]);
    fs::write(kcap.root().join("logs/server.log.1"), format!("before\nquoted {SECRET}\n")).unwrap();
    let usage = kcap.get("/api/usage?by=model").1;

    assert!(!kcap.fail(&["redact", SECRET]).contains(SECRET));
    let preview = kcap.output_given(&["redact", "--dry-run"], &format!("elsewhere\r{SECRET}\r"));
    assert!(String::from_utf8_lossy(&preview.stdout).contains("3 records of 1 session"));
    assert_eq!(found(&kcap, SECRET).len(), 2);
    assert!(!files_holding(&kcap.root(), SECRET).is_empty());

    let is_shown = || kcap.get(&format!("/api/sessions/{}/transcript", leaky.id)).1.to_string().contains(SECRET);
    assert!(is_shown());
    let removed = redact(&kcap, &format!("\u{feff}{SECRET}\r\n\r\n"));
    assert_eq!(
        (&removed["sessions"], &removed["records"], &removed["log_lines"]),
        (&json!([leaky.id]), &json!(3), &json!(1))
    );
    assert!(!is_shown());
    let clean = |session: &Claude| session.lines().iter().map(|line| line.replace(SECRET, MARKER)).collect::<Vec<_>>();
    assert_eq!(raw(&kcap, &leaky.id), clean(&leaky));
    assert_eq!(kcap.get(&format!("/api/sessions/{}", innocent.id)).1["tags"], json!([MARKER, "plum"]));
    assert_eq!(kcap.get("/api/memories/login").1["content"], format!("It is {MARKER}."));
    assert_eq!((found(&kcap, SECRET).len(), found(&kcap, "login").len()), (0, 1));
    assert_eq!(kcap.get("/api/usage?by=model").1, usage);
    assert_eq!(files_holding(&kcap.root(), SECRET), [] as [std::path::PathBuf; 0]);
    assert_eq!(fs::read_dir(kcap.root().join("data/snapshots")).unwrap().count(), 0);
    kcap.run(&["local", "verify"]);

    kcap.run(&["local", "restart"]);
    let leaky = leaky.reply(&format!("Used {SECRET}.")).save(&kcap);
    let fork = leaky.fork(3).save(&kcap);
    import(&kcap);
    assert_eq!((raw(&kcap, &leaky.id), raw(&kcap, &fork.id)), (clean(&leaky), clean(&fork)));
    assert_eq!(files_holding(&kcap.root(), SECRET), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_secret_is_found_however_json_spells_it_and_the_json_stays_valid() {
    const SECRET: &str = "né/\"q\\<7>😀x";
    let kcap = Installation::new();
    let cases = [
        (json!({ "text": format!("a {SECRET} b") }).to_string(), json!({ "text": format!("a {MARKER} b") })),
        (json!({ SECRET: 1 }).to_string(), json!({ MARKER: 1 })),
        (json!([json!([SECRET]).to_string()]).to_string(), json!([json!([MARKER]).to_string()])),
        (r#"["n\u00e9/\"q\\<7>\ud83d\ude00x"]"#.to_owned(), json!([MARKER])),
        (r#"["né/\"q\\\u003c7\u003e😀x"]"#.to_owned(), json!([MARKER])),
        // The secret's first letter is the end of an escape, or its digits are a number.
        (r#"["a\né/\"q\\<7>😀x"]"#.to_owned(), json!([format!("a{MARKER}")])),
        (r#"[481516,"481516"]"#.to_owned(), json!([481516, MARKER])),
    ];
    let (lines, expected): (Vec<String>, Vec<Value>) = cases.into_iter().unzip();
    let stored = |id| raw(&kcap, id).iter().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    ship(&kcap, "before", 0, 0, &lines);
    redact(&kcap, &format!("{SECRET}\n481516\n"));
    ship(&kcap, "after", 0, 0, &lines);
    assert_eq!((stored("before"), stored("after")), (expected.clone(), expected));
    assert!(!kcap.output_given(&["redact"], "short").status.success());
}

#[test]
fn a_pattern_needs_consent_and_holds_for_past_and_future_until_it_is_forgotten() {
    let kcap = Installation::new();
    let ask = |number| {
        let id = Claude::new(number).prompt("see badge ORCH-4412, please").save(&kcap).id;
        import(&kcap);
        id
    };
    let is_clean = |id: &str| raw(&kcap, id)[0].contains(&format!("see badge ORCH-{MARKER}, please"));
    let (past, pattern) = (ask(1), r"ORCH-(?<secret>\d{4})");
    assert!(kcap.fail(&["redact", "--pattern", "(", "--yes"]).contains("not a regular expression"));
    assert!(kcap.fail(&["redact", "--pattern", pattern]).contains("1 record of 1 session"));
    assert!(!is_clean(&past));
    kcap.run(&["redact", "--pattern", pattern, "--yes"]);
    assert!(is_clean(&past) && is_clean(&ask(2)));

    let rules = kcap.json(&["redact", "--list", "--json"]);
    assert_eq!(rules["rules"][0]["pattern"], pattern);
    kcap.run(&["redact", "--forget", rules["rules"][0]["id"].as_str().unwrap()]);
    assert!(is_clean(&past) && !is_clean(&ask(3)));
}
