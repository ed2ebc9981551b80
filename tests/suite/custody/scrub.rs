//! Erasing deleted text from the server's files.

use std::thread;

use serde_json::json;

use super::found;
use crate::{
    ingest::files_holding,
    support::{
        installation::{Installation, eventually},
        transcripts::{Claude, import, session_id},
    },
};

const WORD: &str = "zwetschgenmus";

fn with_a_session() -> (Installation, String) {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt(&format!("{WORD} recipe")).reply("Done.").save(&kcap);
    import(&kcap);
    (kcap, session.id)
}

fn await_erasure(kcap: &Installation, word: &str) {
    eventually("the files are rewritten", || files_holding(&kcap.root(), word).is_empty().then_some(()));
}

#[test]
fn a_large_archive_is_rewritten_once_it_is_at_rest() {
    let (kcap, session) = with_a_session();
    kcap.sql("create table ballast as select repeat('x', 1000) from generate_series(1, 30000)");
    assert_eq!(found(&kcap, WORD), [session.as_str()]);

    assert_eq!(kcap.json(&["disable", &session, "--yes", "--json"])["erased"], false);
    assert_eq!(kcap.get(&format!("/api/sessions/search?q={WORD}")).1["total"], 0);
    assert_eq!(kcap.json(&["disable", &session, "--yes", "--json"])["erased"], false);
    assert_eq!(kcap.json(&["disable", &session_id(2), "--yes", "--json"])["erased"], true);
    await_erasure(&kcap, WORD);
}

#[test]
fn an_older_transaction_does_not_keep_deleted_text_on_disk() {
    let (kcap, session) = with_a_session();
    thread::scope(|scope| {
        scope.spawn(|| kcap.sql("select pg_sleep(6)"));
        kcap.await_statement("select pg_sleep%");
        kcap.run(&["disable", &session, "--yes"]);
    });
    await_erasure(&kcap, WORD);
}

#[test]
fn what_is_deleted_during_a_rewrite_gets_one_of_its_own() {
    let (kcap, session) = with_a_session();
    let note = json!({"slug": "jam", "description": "Jam", "content": "quittengelee", "kind": "project"});
    let (_, memory) = kcap.post("/api/memories", &note);
    // The last table to be rewritten, and a slow one.
    kcap.sql(
        "create function slowly(integer) returns integer immutable return (select $1 from pg_sleep(2));
         create table zz as select 1 as number;
         create index on zz (slowly(number))",
    );
    thread::scope(|scope| {
        scope.spawn(|| kcap.run(&["disable", &session, "--yes"]));
        kcap.await_statement("vacuum % zz");
        let erase = format!("/api/memories/{}/erase", memory["memory_id"].as_str().unwrap());
        assert_eq!(kcap.post(&erase, &json!({})).0, 204);
    });
    await_erasure(&kcap, "quittengelee");
}
