//! Backing up, restoring, verifying and expiring.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use reqwest::Method;
use serde_json::json;

use super::{annotate, found, raw, redact, remember};
use crate::{
    ingest::{files_holding, ship},
    stream::Reader,
    support::{
        http,
        installation::{Installation, eventually},
        transcripts::{Claude, Codex, import},
    },
};

#[test]
fn a_backup_taken_while_recording_restores_into_another_installation() {
    let (old, new) = (Installation::new(), Installation::new());
    let kept = Claude::new(1).prompt("Graft the medlar").shell("make graft", "done").reply("Grafted.").save(&old);
    Codex::new(2, "/work/orchard", "git@example.com:me/orchard.git").turn("Water it", "Watered.").save(&old);
    import(&old);
    annotate(&old, &kept.id, &json!({ "note": "went well", "tags": ["spring"], "starred": true }));
    remember(&old, "grafting", "Cut at an angle.");
    let views = ["/api/usage?by=model".to_owned(), format!("/api/sessions/{}/export?format=json", kept.id)];
    let before = views.each_ref().map(|view| old.get(view).1);

    let growing = (0..2000).fold(Claude::new(3), |session, n| session.prompt(&format!("prompt {n}")));
    let (file, lines, done) = (old.home().join("all.kcap"), growing.lines(), AtomicBool::new(false));
    let file = file.to_str().unwrap();
    ship(&old, &growing.id, 0, 0, &lines[..1]);
    thread::scope(|scope| {
        scope.spawn(|| {
            for position in (1..lines.len()).take_while(|_| !done.load(Ordering::Relaxed)) {
                ship(&old, &growing.id, 0, position, &lines[position..=position]);
            }
        });
        let written = old.output(&["local", "backup", file]);
        done.store(true, Ordering::Relaxed);
        assert!(written.status.success(), "{}", String::from_utf8_lossy(&written.stderr));
    });
    assert_eq!(new.json(&["local", "verify", file, "--json"])["sessions"], 3);

    let replaced = Claude::new(4).prompt("Mulch the fig").save(&new);
    import(&new);
    let cursor = Reader::connect(&new, "").frame()["cursor"].as_str().unwrap().to_owned();
    assert!(new.fail(&["local", "restore", file]).contains("--yes"));
    new.run(&["local", "restore", file, "--yes"]);
    assert_eq!(new.get("/api/sessions/search?q=medlar&mode=keyword").1["total"], 1);

    assert_eq!(views.each_ref().map(|view| new.get(view).1), before);
    assert_eq!(new.get("/api/memories/grafting").1["content"], "Cut at an angle.");
    assert_eq!((found(&new, "medlar"), found(&new, "fig")), (vec![kept.id.clone()], vec![]));
    assert_eq!(Reader::connect(&new, &format!("cursor={cursor}")).frame()["type"], "reset");
    assert_eq!(http::send(new.request(Method::GET, "/api/status").bearer_auth(old.token("owner"))).0, 401);
    // The archive, what is derived from it and the cursor are all from one moment, and everything takes new rows.
    let held = raw(&new, &growing.id);
    assert_eq!(held, lines[..held.len()]);
    assert_eq!(new.get(&format!("/api/sessions/{}", growing.id)).1["event_count"], held.len());
    assert_eq!(ship(&new, &growing.id, 0, held.len(), &lines[held.len()..][..1])["outcome"], "stored");
    remember(&new, "watering", "At dusk.");
    new.run(&["local", "verify"]);

    new.run(&["local", "restore", new.root().join("data/snapshots/before-restore.kcap").to_str().unwrap(), "--yes"]);
    assert_eq!(found(&new, "fig"), [replaced.id]);
}

#[test]
fn a_restore_brings_back_neither_a_deleted_session_nor_a_redacted_secret() {
    let kcap = Installation::new();
    let leaky = Claude::new(1).prompt("the gate code is plumcotgate").save(&kcap);
    let private = Claude::new(2).prompt("my diary says loganberry").save(&kcap);
    import(&kcap);
    kcap.run(&["local", "backup", "all.kcap"]);
    kcap.run(&["disable", &private.id, "--yes"]);
    redact(&kcap, "plumcotgate");

    kcap.run(&["local", "stop"]);
    kcap.run(&["local", "restore", "all.kcap", "--yes"]);
    assert_eq!(kcap.status()["condition"], "stopped");
    kcap.run(&["local", "start"]);
    assert_eq!(kcap.get(&format!("/api/sessions/{}", private.id)).0, 404);
    assert!(raw(&kcap, &leaky.id)[0].contains("the gate code is [REDACTED:custom]"));
    for word in ["plumcotgate", "loganberry"] {
        eventually("the files are rewritten", || files_holding(&kcap.root(), word).is_empty().then_some(()));
    }
}

#[test]
fn damage_to_a_backup_or_to_the_archive_is_found_and_loses_nothing() {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt("Net the cherries").save(&kcap);
    import(&kcap);
    kcap.run(&["local", "backup", "good.kcap"]);
    let good = fs::read(kcap.home().join("good.kcap")).unwrap();
    let flipped = |at: usize| [&good[..at], &[!good[at]], &good[at + 1..]].concat();
    for bad in [
        flipped(15),
        flipped(good.len() / 2),
        flipped(good.len() - 1),
        good[..good.len() / 2].into(),
        [&good[..], b"\n"].concat(),
    ] {
        kcap.write("bad.kcap", bad);
        assert!(kcap.fail(&["local", "restore", "bad.kcap", "--yes"]).contains("damaged"));
    }
    kcap.write("notes.txt", "mine");
    assert!(kcap.fail(&["local", "verify", "notes.txt"]).contains("not a file that `kcap local backup` wrote"));
    assert!(kcap.fail(&["local", "backup", "notes.txt"]).contains("not a backup"));
    assert!(kcap.fail(&["local", "backup", "unmounted/backups/all.kcap"]).contains("no folder"));
    let dated = kcap.json(&["local", "backup", "backups/", "--json"]);
    assert!(dated["file"].as_str().unwrap().starts_with("backups/kcap-20"));
    kcap.run(&["local", "verify", dated["file"].as_str().unwrap()]);

    kcap.sql("create table recipes as select 'jam' as name");
    assert!(kcap.fail(&["local", "restore", "good.kcap", "--yes"]).contains("move recipes"));
    kcap.sql("drop table recipes");
    assert_eq!(raw(&kcap, &session.id), session.lines());

    let damage = || {
        let output = kcap.output(&["local", "verify", "--json"]);
        assert!(!output.status.success());
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["damage"][0].clone()
    };
    kcap.sql("update blocks set data = set_byte(data, 30, get_byte(data, 30) # 1)");
    assert_eq!(damage()["problem"], "a block does not match its checksum");
    kcap.sql("delete from blocks");
    assert_eq!((&damage()["problem"], &damage()["session_id"]), (&json!("records are missing"), &json!(session.id)));
    kcap.run(&["local", "restore", "good.kcap", "--yes"]);
    assert_eq!(raw(&kcap, &session.id), session.lines());
    kcap.run(&["local", "verify"]);
}

#[test]
fn retention_is_off_until_set_spares_starred_sessions_and_outlasts_an_import() {
    let kcap = Installation::new();
    let days_ago = |days: i64| (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days)).to_string();
    let [old, starred, recent] = [(1, 40), (2, 40), (3, 29)]
        .map(|(n, age)| Claude::new(n).at(&days_ago(age)).prompt("Thin the pears").save(&kcap).id);
    import(&kcap);
    annotate(&kcap, &starred, &json!({ "starred": true }));
    let stored = || [&old, &starred, &recent].map(|id| kcap.get(&format!("/api/sessions/{id}")).0 == 200);
    kcap.run(&["local", "restart"]);
    assert_eq!((found(&kcap, "pears").len(), stored()), (3, [true; 3]));

    kcap.run(&["config", "set", "retention_days", "30"]);
    kcap.run(&["local", "restart"]);
    eventually("the old session expires", || (stored() == [false, true, true]).then_some(()));
    kcap.run(&["config", "unset", "retention_days"]);
    import(&kcap);
    assert_eq!(stored(), [false, true, true]);
}
