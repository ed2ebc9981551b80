//! Files that vanish, tear or change under kcap.

use std::{fs, process::Stdio};

use serde_json::json;

use super::{assert_arrives, recording, with_turn};
use crate::{
    custody::{found, raw},
    lifecycle::kill_server,
    support::{
        installation::{Installation, eventually},
        transcripts::{Claude, import},
    },
};

#[test]
fn a_deleted_or_corrupt_index_is_built_again() {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt("Espalier the apricot").save(&kcap);
    import(&kcap);
    let index = kcap.root().join("data/index");
    let spoil = |which: fn(&str) -> bool, how: fn(Vec<u8>) -> Vec<u8>| {
        let files = fs::read_dir(&index).unwrap().map(|file| file.unwrap().path());
        let files: Vec<_> = files.filter(|file| which(file.file_name().unwrap().to_str().unwrap())).collect();
        assert!(!files.is_empty());
        files.iter().for_each(|file| fs::write(file, how(fs::read(file).unwrap())).unwrap());
    };
    let faults: [&dyn Fn(); 4] = [
        &|| fs::remove_dir_all(&index).unwrap(),
        &|| spoil(|name| name == "meta.json", |_| b"{\"segm".into()),
        &|| spoil(|name| name.ends_with(".idx"), |bytes| bytes[..bytes.len() / 2].into()),
        &|| {
            spoil(
                |name| name.ends_with(".term"),
                |bytes| (0..).zip(bytes).map(|(at, byte)| if at < 40 { !byte } else { byte }).collect(),
            )
        },
    ];
    for (number, fault) in faults.iter().enumerate() {
        kill_server(&kcap);
        fault();
        kcap.run(&["local", "start"]);
        assert_eq!(found(&kcap, "apricot"), [session.id.as_str()], "fault {number}");
    }
    assert_eq!(raw(&kcap, &session.id), session.lines());
}

#[test]
fn a_torn_spool_and_a_truncated_or_rewritten_transcript_lose_nothing() {
    let kcap = recording();
    let session = with_turn(with_turn(Claude::new(1))).save(&kcap);
    assert_arrives(&kcap, &session);

    kcap.run(&["local", "stop"]);
    let spool = kcap.root().join("spool");
    let end =
        json!({ "hook_event_name": "SessionEnd", "session_id": session.id, "transcript_path": session.path(&kcap) });
    assert!(kcap.output_given(&["hook", "--claude"], &end.to_string()).status.success());
    let entries = || fs::read_dir(&spool).unwrap().map(|entry| entry.unwrap().path()).filter(|entry| entry.is_file());
    let whole = fs::read(entries().next().unwrap()).unwrap();
    for (name, torn) in [("1-cut", &whole[..whole.len() / 2]), ("2-empty", &[]), ("taken/3-zeros", &[0; 512])] {
        fs::write(spool.join(name), torn).unwrap();
    }
    let session = with_turn(session).save(&kcap);
    kcap.run(&["local", "start"]);
    assert_arrives(&kcap, &session);
    eventually("the spool is empty", || entries().next().is_none().then_some(()));
    assert!(kcap.get(&format!("/api/sessions/{}", session.id)).1["ended_at"].is_string());

    // Cut in the middle of a line, and then written anew with the same beginning and another end.
    let (file, before) = (session.path(&kcap), session.lines());
    fs::write(&file, format!("{}\n{}", before[0], &before[1][..20])).unwrap();
    import(&kcap);
    let after = with_turn(session).lines();
    fs::write(&file, [&after[..2], &after[6..]].concat().join("\n") + "\n").unwrap();
    import(&kcap);
    let session = Claude::new(1);
    let archived = raw(&kcap, &session.id);
    assert!(archived.starts_with(&before) && archived.ends_with(&after[6..]));
    let counted = kcap.get(&format!("/api/sessions/{}", session.id)).1;
    assert_eq!(
        (&counted["event_count"], &counted["spend"]["output_tokens"]),
        (&json!(8), &json!(4 * session.usage[3]))
    );
}

#[test]
fn imports_at_once_store_each_line_once() {
    let kcap = Installation::new();
    let sessions: Vec<_> =
        (0..12).map(|number| (0..30).fold(Claude::new(number), |session, _| with_turn(session)).save(&kcap)).collect();
    let imports = [(); 3].map(|()| {
        kcap.command(&["import", "--all", "--yes"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    });
    for import in imports {
        let output = import.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    sessions.iter().for_each(|session| assert_arrives(&kcap, session));
}

#[test]
fn pruning_the_change_log_leaves_the_index_its_place() {
    let kcap = recording();
    let session = Claude::new(1).prompt("Espalier the apricot").save(&kcap);
    assert_arrives(&kcap, &session);
    assert_eq!(found(&kcap, "apricot"), [session.id.as_str()]);
    // These changes mean nothing to the index, so it does not store that it has read them.
    for (event, status) in [("SessionEnd", "ended"), ("SessionStart", "active"), ("SessionEnd", "ended")] {
        let hook =
            json!({ "hook_event_name": event, "session_id": session.id, "transcript_path": session.path(&kcap) });
        assert!(kcap.output_given(&["hook", "--claude"], &hook.to_string()).status.success());
        eventually(status, || (kcap.get(&format!("/api/sessions/{}", session.id)).1["status"] == status).then_some(()));
    }
    kcap.sql("update changes set at = now() - interval '8 days'");
    kcap.sql(
        "set statement_timeout = '90s';
         do $$ begin while (select pruned_through = 0 from archive) loop perform pg_sleep(0.2); end loop; end $$",
    );
    kcap.run(&["local", "restart"]);
    assert_eq!(found(&kcap, "apricot"), [session.id.as_str()]);
    kcap.sql("do $$ begin assert not exists (select from changes where kind = 'reindex'), 'it started over'; end $$");
}
