//! Sessions that are not one file of lines: snapshots, databases and plain text.

use kcap_harness::{HashKey, Reader};
use serde_json::{Value, json};

use crate::{Folder, records};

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

#[test]
fn cursors_plain_text_is_sent_by_the_message_however_it_was_saved_unless_there_are_lines_too() {
    let folder = Folder::of("cursor");
    let write = |text: &str| folder.write("projects/p/agent-transcripts/c.txt", text);
    let mut cursor = String::new();
    write("user:\nLight it\n\nassistant:\nLit");
    let prompt = json!({"role": "user", "place": 1, "plain": "Light it"});
    assert_eq!(values(folder.read("cursor/c", &mut cursor))[0], prompt);

    write("\u{feff}user:\r\nLight it\r\n\r\nassistant:\r\nLit\r\n  user:\r\n");
    let reply = json!({"role": "assistant", "place": 2, "plain": "Lit\n  user:"});
    assert_eq!(values(folder.read("cursor/c", &mut cursor)), [reply]);

    let lines = folder.write("projects/p/agent-transcripts/c/c.jsonl", "{}\n");
    assert_eq!(folder.catalog().get("cursor/c").unwrap().path, lines);
}

#[test]
fn kiros_database_gives_each_exchange_once_across_folders_and_compactions() {
    let home = Folder::of("kiro");
    let kiro = kcap_harness::by_id("kiro").unwrap();
    let file = home.write("store/data.sqlite3", "");
    let database = rusqlite::Connection::open(&file).unwrap();
    let sources = || kiro.sources(&file, &["data.sqlite3"], &file.metadata().unwrap()).unwrap();
    database.execute_batch("CREATE TABLE auth_kv (key, value)").unwrap();
    assert!(sources().is_empty());

    database
        .execute_batch("CREATE TABLE conversations_v2 (key, conversation_id, value, created_at, updated_at)")
        .unwrap();
    let mut cursor = String::new();
    let mut save = |folder: &str, at: i64, value: Value| {
        let row = (folder, value.to_string(), at, at);
        database.execute("INSERT INTO conversations_v2 VALUES (?, 'c', ?, ?, ?)", row).unwrap();
        let source = sources().pop().unwrap();
        assert_eq!(kiro.describe(&source).unwrap().unwrap().cwd.as_deref(), Some("/tower"));
        let mut reader = Reader::open(kiro, &source, HashKey(7), &cursor, None).unwrap().unwrap();
        let read = values(records(&mut reader));
        cursor = reader.cursor();
        read
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| json!({"user": name}));
    assert_eq!(save("/tower", 1, json!({"history": [a, b], "latest_summary": null})), [a, b.clone()]);
    let compacted = json!({"history": [b, c], "latest_summary": ["So far"]});
    assert_eq!(save("/cellar", 2, compacted), [json!({"latest_summary": ["So far"]}), c]);

    home.write("sessions/cli/c.jsonl", "{}\n");
    let moved = home.catalog().get(&sources()[0].key).unwrap().extent;
    assert!(moved > sources()[1].extent, "the session's file does not take the database's place");
}

#[test]
fn codexs_limits_are_the_last_that_it_noted_for_the_plan() {
    let folder = Folder::of("codex");
    let noted = |id: &str, primary: Value, secondary: Value| {
        let limits = json!({"limit_id": id, "primary": primary, "secondary": secondary});
        json!({"type": "event_msg", "payload": {"type": "token_count", "rate_limits": limits}}).to_string() + "\n"
    };
    let window =
        |used: f64, minutes: i64| json!({"used_percent": used, "window_minutes": minutes, "resets_at": 1_800_000_001});
    let rollout = [
        "x".repeat(100_000) + "\n",
        noted("codex", window(1.0, 300), Value::Null),
        noted("codex", window(40.5, 10_080), window(7.0, 299)),
        noted("codex_small", window(2.0, 300), Value::Null),
        noted("codex", Value::Null, Value::Null),
    ];
    folder.write("sessions/rollout-c.jsonl", rollout.concat());
    let catalog = folder.catalog();
    let read = catalog.harness.allowances(catalog.sources().next().unwrap()).unwrap();
    let read: Vec<_> =
        read.iter().map(|limit| (&*limit.period, limit.used_percent, limit.resets_at.millis())).collect();
    assert_eq!(read, [("7d", 40.5, 1_800_000_000_000), ("5h", 7.0, 1_800_000_000_000)]);
}

#[test]
fn opencode_built_for_another_channel_has_a_database_of_its_own() {
    let folder = Folder::of("opencode");
    for (file, id) in [("opencode.db", "a"), ("opencode-stable.db", "b"), ("log/opencode.db", "c")] {
        let tables = format!(
            "CREATE TABLE session AS SELECT '{id}' AS id, 1 AS time_updated, '' AS title;
             CREATE TABLE message (session_id, time_updated, data); CREATE TABLE part (session_id, time_updated, data)"
        );
        rusqlite::Connection::open(folder.write(file, "")).unwrap().execute_batch(&tables).unwrap();
    }
    let catalog = folder.catalog();
    assert_eq!(["a", "b", "c"].map(|id| catalog.get(&format!("opencode/{id}")).is_some()), [true, true, false]);
}
