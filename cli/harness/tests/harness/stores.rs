//! Sessions that are not one file of lines: Vibe's snapshots and Antigravity's databases.

use serde_json::{Value, json};

use crate::Folder;

fn values(records: Vec<String>) -> Vec<Value> {
    records.iter().map(|record| serde_json::from_str(record).unwrap()).collect()
}

#[test]
fn vibe_sends_an_entry_once_whether_it_is_in_the_journal_or_in_a_later_snapshot() {
    let folder = Folder::of("vibe");
    let write = |name: &str, content: String| folder.write(&format!("logs/session/unified/s/{name}"), content);
    let state = json!({"session": {"id": "s"}, "latestTurn": {"status": "in_progress"}});
    let snapshot = |name: &str, entries: Value| {
        let manifest = json!({"projection_state": {"chunks": [name]}, "recovery_journal_segment": {"path": format!("journal/{name}.jsonl")}});
        write(&format!("chunks/{name}.json"), entries.to_string());
        write(&format!("generations/{name}/manifest.json"), manifest.to_string());
        write(&format!("generations/{name}/projection-state.json"), json!({"snapshot": state}).to_string());
        write("CURRENT", json!({"generation": name}).to_string());
    };
    let entry = |id: &str, status: &str| json!({"type": "message", "id": id, "generationStatus": status});
    let mut cursor = String::new();
    let mut read = || values(folder.read("vibe/s", &mut cursor));
    snapshot("1", json!([entry("a", "completed")]));
    assert_eq!(read()[1], entry("a", "completed"));

    let stamp = folder.catalog().get("vibe/s").unwrap().stamp;
    let changes = [entry("b", "in_progress"), entry("b", "completed"), entry("c", "in_progress")];
    let delta = changes.map(|entry| json!({"op": "replace_entry", "entry": entry}));
    write("journal/1.jsonl", format!("{}\n", json!({"type": "projection_delta", "payload": {"delta": delta}})));
    assert_ne!(folder.catalog().get("vibe/s").unwrap().stamp, stamp);
    assert_eq!(read(), [entry("b", "completed")]);

    snapshot("2", ["a", "b", "c"].map(|id| entry(id, "completed")).into());
    assert_eq!(read(), [entry("c", "completed")]);
}

#[test]
fn antigravity_gives_only_the_figures_of_a_call_and_none_for_a_damaged_one() {
    let folder = Folder::of("antigravity");
    let file = folder.write("antigravity-cli/conversations/c.db", "");
    let field = |tag: &[u8], body: &[u8]| [tag, &[body.len() as u8], body].concat();
    let usage = field(&[0x22], &[0x10, 0xac, 0x02, 0x18, 7, 0x28, 9]);
    let call = field(&[0x0a], &[field(&[0x0a], b"a private prompt"), usage, field(&[0x9a, 0x01], b"m")].concat());
    let database = rusqlite::Connection::open(&file).unwrap();
    database.execute_batch("CREATE TABLE gen_metadata (idx, data)").unwrap();
    database.execute("INSERT INTO gen_metadata VALUES (0, ?), (1, ?)", [&call[..], &call[..call.len() - 9]]).unwrap();
    drop(database);

    let rows = values(folder.read("antigravity/usage/c", &mut String::new()));
    assert_eq!(rows[0], json!({"id": "c/0", "at": null, "model": "m", "input": 300, "output": 7, "cache_read": 9}));
    assert_eq!(rows[1]["input"], Value::Null);
    assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_transcript_with_bare_carriage_returns_is_refused_by_that_name() {
    let folder = Folder::of("pi");
    folder.write("sessions/x/1_s.jsonl", "{\"type\":\"session\"}\r{\"type\":\"label\"}\r");
    let mut catalog = folder.catalog();
    let source = catalog.get("pi/1_s.jsonl").unwrap().clone();
    assert!(catalog.identify(&source).unwrap_err().to_string().contains("carriage return"));
}
