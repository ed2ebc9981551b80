//! Memories: saving, finding, moving and importing them, and logs.

use serde_json::{Value, json};

use crate::{
    mcp::client::{Mcp, checkout, each},
    support::{installation::Installation, ollama::Ollama, transcripts::session_id},
};

fn note(slug: &str, description: &str, content: &str) -> Value {
    json!({"audience": "user", "slug": slug, "description": description, "content": content, "kind": "project"})
}

fn with(mut note: Value, field: &str, value: impl Into<Value>) -> Value {
    note[field] = value.into();
    note
}

fn slugs(mcp: &mut Mcp, query: &str) -> Vec<String> {
    each(&mcp.call("search_memories", json!({"query": query}))["hits"], "slug").into_iter().map(Into::into).collect()
}

#[test]
fn memories_stay_in_their_repository_until_moved_and_are_found_by_their_words() {
    let kcap = Installation::new();
    let [mut orchard, mut mill] =
        ["orchard", "mill"].map(|name| Mcp::in_session(&kcap, &["memory"], &checkout(&kcap, name), &session_id(1)));
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let content = format!("Run src/press/cider.rs before bottling, with {token}. 果樹園の剪定");
    orchard.call("save_memory", note("Pressing", "How apples are pressed", &content));
    orchard.call("save_memory", note("ladders", "Where ladders live", "Beside the press."));
    orchard.call("save_memory", with(note("ladders", "Ladders anywhere", "Hold them."), "global", true));
    orchard.call("save_memory", with(note("shed", "This machine's shed", "Unlocked."), "machine_specific", true));
    assert!(orchard.refusal("save_memory", note("pressing", "Again", "x")).contains("update it"));
    assert!(orchard.refusal("save_memory", note("a/b", "Bad", "x")).contains("`slug` must be"));
    assert!(orchard.refusal("save_memory", note("big", "Big", &"x".repeat(65 << 10))).contains("64 KiB"));
    assert!(Mcp::start(&kcap, &["memory"]).refusal("save_memory", note("a", "b", "c")).contains("`global: true`"));

    let read = |mcp: &mut Mcp, slug| mcp.call("get_memory", json!({"id_or_slug": slug}))["content"].take();
    assert!(!read(&mut orchard, "pressing").to_string().contains(&token));
    assert_eq!(
        (read(&mut orchard, "ladders"), read(&mut mill, "ladders")),
        (json!("Beside the press."), json!("Hold them."))
    );
    assert_eq!(read(&mut orchard, "shed"), "Unlocked.");
    assert_eq!(slugs(&mut orchard, "how do we press the fruit?"), ["pressing", "ladders"]);
    for query in ["cider.rs", "bottled", "剪定"] {
        assert_eq!((slugs(&mut orchard, query), slugs(&mut mill, query)), (vec!["pressing".into()], vec![]));
    }
    let index = kcap
        .get(&format!(
            "/api/memories/index?repo={}&machine=other&include=projects",
            kcap_api::Repo::new("acme", "orchard").hash
        ))
        .1;
    assert_eq!((each(&index, "slug"), &index[0]["audience"]), (vec!["ladders", "ladders", "pressing"], &json!("user")));

    let twin = orchard.call("save_memory", note("ladder-place", "Where the ladders live", "Beside the press"));
    assert_eq!(each(&twin["near_duplicates"], "slug"), ["ladders"]);
    orchard.call("update_memory", json!({"id": "pressing", "content": "Use the oak screw."}));
    orchard.call("rescope_memory", json!({"id": "pressing", "global": true}));
    assert_eq!((slugs(&mut mill, "oak"), slugs(&mut mill, "cider")), (vec!["pressing".into()], vec![]));
    mill.call("rescope_memory", json!({"id": "pressing", "repo_hash": "."}));
    assert!(slugs(&mut orchard, "oak").is_empty());
    assert!(orchard.refusal("rescope_memory", json!({"id": "ladders", "global": true})).contains("there already"));
    let id = mill.call("archive_memory", json!({"id": "pressing"}))["memory_id"].take();
    assert!(slugs(&mut mill, "oak").is_empty());
    assert!(mill.refusal("update_memory", json!({"id": id, "kind": "feedback"})).contains("archived"));
    assert_eq!(kcap.post(&format!("/api/memories/{}/restore", id.as_str().unwrap()), &json!({})).0, 200);
    assert_eq!(slugs(&mut mill, "oak"), ["pressing"]);

    orchard.call("save_memory", with(note("inbox", "Things to do", "Newest first."), "form", "log"));
    let log = |fields: Value| with(fields, "id_or_slug", "inbox");
    for number in (1..=22).chain([22]) {
        let entry = log(json!({"title": format!("Wasp nest {number}"), "idempotency_key": format!("key-{number}")}));
        assert_eq!(orchard.call("append_memory_entry", entry)["title"], format!("Wasp nest {number}"));
    }
    orchard.call("settle_memory_entry", log(json!({"entry_id": 1, "resolution": "Smoked"})));
    let inbox = orchard.call("get_memory", log(json!({})));
    assert_eq!((&inbox["open_entries"], &inbox["entries"][20]["resolution"]), (&json!(21), &json!("Smoked")));
    orchard.call("reopen_memory_entry", log(json!({"entry_id": 1})));
    let rest = orchard.call("list_memory_entries", log(json!({"before": inbox["open_next"]})));
    assert_eq!(
        (each(&rest["entries"], "title"), &rest["next_before"]),
        (vec!["Wasp nest 2", "Wasp nest 1"], &Value::Null)
    );
    assert_eq!(slugs(&mut orchard, "wasps"), ["inbox"]);
    assert!(orchard.refusal("update_memory", json!({"id": "inbox", "content": "x"})).contains("append_memory_entry"));
    assert!(orchard.refusal("append_memory_entry", json!({"id_or_slug": "shed", "title": "x"})).contains("not a log"));

    kcap.run(&["config", "set", "excluded_repos", "acme/mill"]);
    assert!(mill.refusal("save_memory", note("flour", "The recipe", "Private.")).contains("keep nothing"));
    assert_eq!(read(&mut mill, "ladders"), "Hold them.");
}

#[test]
fn meaning_finds_a_memory_that_the_words_do_not() {
    let (ollama, mut kcap) = (Ollama::start(), Installation::bare());
    kcap.set_env("OLLAMA_HOST", ollama.url());
    kcap.setup(&["--skip-import", "--skip-harnesses"]);
    let mut mcp = Mcp::start(&kcap, &["memory"]);
    // The stand-in's vectors count the small words that keyword search leaves out.
    mcp.call("save_memory", with(note("hamlet", "Between whom", "Between those, between themselves"), "global", true));
    mcp.call("save_memory", with(note("pears", "Pears ripen late", "Pick in October."), "global", true));
    assert_eq!(mcp.call("search_memories", json!({"query": "pears"}))["mode"], "hybrid");
    assert_eq!(slugs(&mut mcp, "between themselves"), ["hamlet"]);
    mcp.call("update_memory", json!({"id": "hamlet", "description": "Plums", "content": "Purple."}));
    assert!(slugs(&mut mcp, "between themselves").is_empty());
}

#[test]
fn claude_notes_are_imported_as_they_are_really_written_and_only_once() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let folder = format!(
        ".claude/projects/{}/memory",
        here.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    );
    let write = |name: &str, text: &str| kcap.write(format!("{folder}/{name}"), text);
    write("MEMORY.md", "- an index");
    write(
        "a.md",
        "\u{feff}---\r\nname: Terse Replies\r\ndescription: Style: short # always\r\ntype: user\r\n---\r\n\r\nNo preamble.\r\nEver.\r\n",
    );
    write(
        "b.MD",
        "---\nname: \"frost\"\ndescription: >\n  Cover the\n  saplings\nmetadata:\n  type: feedback\n---\nBelow zero.\n",
    );
    write("plain_note.md", "# Just a heading\r\rAnd text.\r");
    let run = |args: &[&str]| kcap.command(&[&["memories"], args].concat()).current_dir(&here).output().unwrap();
    let json = |args: &[&str]| serde_json::from_slice::<Value>(&run(&[args, &["--json"]].concat()).stdout).unwrap();

    let unasked = run(&["import"]);
    assert!(!unasked.status.success() && String::from_utf8_lossy(&unasked.stderr).contains("--yes"));
    assert_eq!(each(&json(&["import", "--dry-run"])["notes"], "slug"), ["terse-replies", "frost", "plain_note"]);
    assert_eq!(json(&["list"]), json!([]));
    assert!(run(&["import", "--yes"]).status.success());
    let listed = json(&["list"]);
    assert_eq!(each(&listed, "description"), ["Just a heading", "Cover the saplings", "Style: short # always"]);
    assert_eq!(each(&listed, "kind"), ["reference", "feedback", "preference"]);
    assert_eq!(json(&["show", "terse-replies"])["content"], "No preamble.\nEver.");
    assert_eq!(kcap.json(&["memories", "--json"]), json!([]));

    write("plain_note.md", "Changed");
    write("y.md", "---\nname\u{a0}only\n---\nText.\n");
    write("z.md", "");
    assert_eq!(
        each(&json(&["import", "--yes"])["notes"], "action"),
        ["exists", "exists", "exists", "failed", "failed"]
    );
    assert!(!run(&["import", "--yes", "--update"]).status.success());
    assert!(String::from_utf8_lossy(&run(&["show", "plain_note"]).stdout).ends_with("\nChanged\n"));
}
