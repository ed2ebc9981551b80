//! Which session each of an agent's files belongs to, and the records that come out of documents and databases.

use std::fs;

use serde_json::{Value, json};

use crate::Folder;

/// Each source as `key session/subagent folder`.
fn identities(folder: &Folder) -> Vec<String> {
    let mut catalog = folder.catalog();
    let mut sources: Vec<_> = catalog.sources().cloned().collect();
    sources.sort_by_key(|source| source.key.clone());
    let line = |source: kcap_harness::Source| match catalog.identify(&source).unwrap() {
        Some(found) => {
            let agent = found.agent_id.map_or(String::new(), |agent| format!("/{agent}"));
            format!("{} {}{agent} {}", source.key, found.session_id, found.cwd.unwrap_or_default())
        }
        None => format!("{} unknown", source.key),
    };
    sources.into_iter().map(line).collect()
}

fn parsed(records: Vec<String>) -> Vec<Value> {
    records.iter().map(|record| serde_json::from_str(record).unwrap()).collect()
}

#[test]
fn claude_side_files_take_the_session_and_folder_of_their_transcript() {
    let folder = Folder::of("claude");
    folder.write("projects/p/s1.jsonl", "{\"type\":\"mode\"}\n{\"type\":\"user\",\"cwd\":\"/app\"}\n");
    folder.write("projects/p/s1/subagents/deep/agent-a1.jsonl", "{\"type\":\"user\",\"cwd\":\"/tmp\"}\n");
    folder.write("projects/p/s1/subagents/deep/agent-a1.meta.json", "\u{feff}{\r\n  \"agentType\": \"a b\"\r\n}");
    folder.write("projects/p/s1/subagents/model-calls/calls.jsonl.record", "{}\n");
    folder.write("projects/p/s1/tool-results/t.txt", "long");
    folder.write("projects/p/agent-old.jsonl", "{\"type\":\"user\",\"sessionId\":\"s1\",\"cwd\":\"/app\"}\n");
    folder.write("projects/p/s2.jsonl", "{\"type\":\"queue-operation\",\"content\":\"a prompt\"}\n");
    folder.write("projects/q/s1.jsonl", "{\"type\":\"user\",\"cwd\":\"/other\"}\n");
    assert_eq!(
        identities(&folder),
        [
            "claude/p/agent-old.jsonl s1/old /app",
            "claude/p/s1.jsonl s1 /app",
            "claude/p/s1/subagents/deep/agent-a1.jsonl s1/a1 /app",
            "claude/p/s1/subagents/deep/agent-a1.meta.json s1/a1 /app",
            "claude/p/s1/tool-results/t.txt s1 /app",
            "claude/p/s2.jsonl unknown",
            "claude/q/s1.jsonl s1 /other",
        ]
    );
    let meta = folder.read("claude/p/s1/subagents/deep/agent-a1.meta.json", &mut String::new());
    assert_eq!(meta, ["{\"agentType\": \"a b\"}"]);
}

#[test]
fn codex_subagents_belong_to_the_root_session_and_forks_to_themselves() {
    let folder = Folder::of("codex");
    let spawned_by = |parent: &str| json!({"subagent": {"thread_spawn": {"parent_thread_id": parent}}});
    for (place, header) in [
        ("archived_sessions", json!({"id": "a", "cwd": "/app"})),
        ("sessions/1", json!({"id": "b", "cwd": "/b", "source": spawned_by("a")})),
        ("sessions/2", json!({"id": "c", "cwd": "/c", "source": spawned_by("b")})),
        ("sessions/2", json!({"id": "d", "cwd": "/d", "session_id": "a", "parent_thread_id": "lost"})),
        ("sessions/2", json!({"id": "e", "cwd": "/e", "session_id": "e", "forked_from_id": "a"})),
    ] {
        let name = format!("{place}/rollout-2026-03-01T10-00-00-{}.jsonl", header["id"].as_str().unwrap());
        folder.write(&name, format!("{}\n", json!({"type": "session_meta", "payload": header})));
    }
    folder.write(
        "session_index.jsonl",
        "{\"id\":\"a\",\"thread_name\":\"old\"}\n{\"id\":\"a\",\"thread_name\":\"new\"}\n",
    );
    let found: Vec<_> =
        identities(&folder).iter().map(|line| line.replace("rollout-2026-03-01T10-00-00-", "")).collect();
    assert_eq!(
        found,
        [
            "codex/a.jsonl a /app",
            "codex/b.jsonl a/b /app",
            "codex/c.jsonl a/c /app",
            "codex/d.jsonl a/d /app",
            "codex/e.jsonl e /e",
            "codex/title/a a /app",
        ]
    );
    assert_eq!(parsed(folder.read("codex/title/a", &mut String::new())), [json!({"id": "a", "thread_name": "new"})]);
}

#[test]
fn history_that_was_forgotten_is_listed_again_when_a_new_thread_descends_from_it() {
    let folder = Folder::of("codex");
    let start = |id: &str, parent: Option<&str>| {
        let header = json!({"type": "session_meta", "payload": {"id": id, "cwd": "/app", "parent_thread_id": parent}});
        folder.write(&format!("sessions/rollout-2026-03-01T10-00-00-{id}.jsonl"), format!("{header}\n"))
    };
    start("root", None);
    start("child", Some("root"));
    start("unrelated", None);
    let mut catalog = folder.catalog();
    catalog.forget_history();
    assert_eq!(catalog.sources().count(), 0);

    let keys = catalog.update(&start("grandchild", Some("child")), &mut |_| ());
    let source = catalog.get(&keys[0]).unwrap().clone();
    assert_eq!(catalog.identify(&source).unwrap().unwrap().session_id.as_str(), "root");
    catalog.forget_history();
    assert!(catalog.get(&source.key).is_some());
    assert_eq!(catalog.of_thread("unrelated").count(), 0);
    catalog.keep("unrelated");
    assert_eq!(catalog.of_thread("unrelated").count(), 1);
}

#[test]
fn a_gemini_document_sends_only_the_messages_that_changed() {
    let (folder, cursor) = (Folder::of("gemini"), &mut String::new());
    let save = |messages: Value| {
        folder.write("tmp/app/chats/x.json", format!("{:#}", json!({"sessionId": "s", "messages": messages})))
    };
    folder.write("tmp/app/.project_root", "/app\n");
    folder.write("tmp/app/chats/s/kid.jsonl", "{\"sessionId\":\"kid\"}\n");
    save(json!([{"id": "1"}, {"id": "2"}]));
    assert_eq!(identities(&folder), ["gemini/s/kid.jsonl s/kid /app", "gemini/x.json s /app"]);
    assert_eq!(
        parsed(folder.read("gemini/x.json", cursor)),
        [json!({"sessionId": "s"}), json!({"id": "1"}), json!({"id": "2"})]
    );
    save(json!([{"id": "1"}, {"id": "2", "content": "more"}]));
    assert_eq!(parsed(folder.read("gemini/x.json", cursor)), [json!({"id": "2", "content": "more"})]);
}

#[test]
fn opencode_sends_revised_rows_and_leaves_nothing_beside_its_database() {
    let (folder, cursor) = (Folder::of("opencode"), &mut String::new());
    let run =
        |sql: &str| rusqlite::Connection::open(folder.path().join("opencode.db")).unwrap().execute_batch(sql).unwrap();
    run(r#"PRAGMA journal_mode = wal;
        CREATE TABLE session (id, parent_id, directory, title, share_url, time_created, time_updated);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, session_id, time_updated, data);
        INSERT INTO session VALUES ('s', NULL, '/app', 'T', 'secret', 1, 2), ('kid', 's', '/x', 'K', NULL, 1, 2);
        INSERT INTO message VALUES ('m', 's', 1, 1, '{"role":"assistant","summary":true,"time":{"created":5}}');
        INSERT INTO part VALUES ('p', 'm', 's', 1, '{"text":"a"}');"#);
    assert_eq!(identities(&folder), ["opencode/kid s/kid /app", "opencode/s s /app"]);
    let part = |text: &str| json!({"table": "part", "id": "p", "message_id": "m", "role": "assistant", "summary": true, "created": 5, "data": {"text": text}});
    let rows = parsed(folder.read("opencode/s", cursor));
    assert_eq!(
        rows[0]["data"],
        json!({"title": "T", "directory": "/app", "parent_id": null, "time_created": 1, "time_updated": 2})
    );
    assert_eq!((&rows[1]["table"], &rows[2..]), (&json!("message"), &[part("a")][..]));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    folder.write("storage/session/p/s.json", r#"{"id":"s","title":"from before the database"}"#);
    let stamps = || ["opencode/s", "opencode/kid"].map(|key| folder.catalog().get(key).unwrap().stamp);
    let before = stamps();
    run(r#"UPDATE part SET data = '{"text":"b"}', time_updated = 9"#);
    assert!(stamps()[0] != before[0] && stamps()[1] == before[1]);
    assert_eq!(parsed(folder.read("opencode/s", cursor)), [part("b")]);
}

#[test]
fn opencode_files_give_the_rows_that_its_database_would() {
    let folder = Folder::of("opencode");
    folder.write("storage/session/p/s.json", r#"{"id":"s","directory":"/app","title":"T","time":{"created":1}}"#);
    folder.write("storage/message/s/m.json", "{\n \"id\": \"m\", \"role\": \"user\", \"summary\": {}\n}");
    folder.write("storage/part/m/p.json", r#"{"id":"p"}"#);
    assert_eq!(identities(&folder), ["opencode/s s /app"]);
    let part = json!({"table": "part", "id": "p", "message_id": "m", "role": "user", "summary": false, "created": null, "data": {"id": "p"}});
    assert_eq!(parsed(folder.read("opencode/s", &mut String::new()))[2], part);
}

#[test]
fn a_path_that_leads_out_of_the_root_is_not_listed() {
    let folder = Folder::of("codex");
    folder.write("sessions/keep", "");
    folder.write("private/rollout-x.jsonl", "{}\n");
    let outside = folder.path().join("sessions/../private/rollout-x.jsonl");
    assert!(folder.catalog().update(&outside, &mut |_| ()).is_empty());
}

#[test]
fn a_scan_of_many_folders_finds_each_file_once_and_always_the_same_of_equal_copies() {
    let folder = Folder::of("codex");
    let rollout = |place: &str, id: &str| {
        folder.write(&format!("sessions/{place}/rollout-2026-03-01T10-00-00-{id}.jsonl"), "{}\n")
    };
    for day in 10..74 {
        rollout(&format!("{day}"), &format!("a{day}"));
        rollout(&format!("{day}/deeper"), &format!("b{day}"));
        rollout(&format!("{day}"), "copied");
    }
    let first = rollout("10", "copied");
    for _ in 0..5 {
        let mut catalog = folder.catalog();
        assert_eq!(catalog.scan().len(), 1 + 64 * 2);
        assert_eq!(catalog.sources().count(), 64 * 2 + 1);
        assert_eq!(catalog.of_thread("copied").map(|source| &source.path).collect::<Vec<_>>(), [&first]);
    }
}
