//! `kcap import`, and the rules that it obeys.

use std::{
    fs::{self, File},
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{Chat, git, repository, sessions};
use crate::support::{http::RUNTIME, installation::Installation};

fn import(kcap: &Installation, flags: &[&str]) -> Value {
    kcap.json(&[&["import", "--yes", "--json"], flags].concat())
}

#[test]
fn import_sends_only_what_is_new_and_sees_a_rewrite_that_keeps_size_and_time() {
    let kcap = Installation::new();
    let chat = Chat::start(&kcap, "s1", "app", "apples");
    assert_eq!(import(&kcap, &["--all", "--dry-run"])["imported"], 1);
    assert!(sessions(&kcap, "all").is_empty());
    assert_eq!(import(&kcap, &["--all"])["imported"], 1);
    assert_eq!(import(&kcap, &["--all"])["skip_reasons"], json!({"already stored": 1}));

    let line = chat.line("pears");
    chat.append(&line[..40]);
    assert_eq!(import(&kcap, &["--all"])["records"], 0);
    chat.append(&format!("{}not json\n", &line[40..]));
    let summary = import(&kcap, &["--all"]);
    assert_eq!((&summary["records"], &summary["unread"][chat.file.to_str().unwrap()]), (&json!(2), &json!(1)));
    assert_eq!(chat.prompts(&kcap), ["apples", "pears"]);

    let modified = chat.file.metadata().unwrap().modified().unwrap();
    fs::write(&chat.file, fs::read_to_string(&chat.file).unwrap().replace("apples", "grapes")).unwrap();
    File::open(&chat.file).unwrap().set_modified(modified).unwrap();
    import(&kcap, &["--all"]);
    assert_eq!(chat.prompts(&kcap), ["grapes", "pears"]);
}

#[test]
fn two_imports_at_once_store_a_file_of_several_requests_once() {
    let kcap = Installation::new();
    let chat = Chat::start(&kcap, "s1", "app", "first");
    let filler = format!("{}\n", json!({"type": "mode", "mode": " ".repeat(200_000)}));
    (0..40).for_each(|n| chat.append(&(chat.line(&format!("prompt {n}")) + &filler)));
    let imports = [(); 2]
        .map(|()| kcap.command(&["import", "--all", "--yes"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn());
    for import in imports {
        let output = import.unwrap().wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(kcap.get("/api/sessions/s1/export?format=raw").1 == fs::read_to_string(&chat.file).unwrap());
}

#[test]
fn scopes_select_and_exclusions_outrank_them() {
    let kcap = Installation::new();
    for (id, name) in [("api", "acme/api"), ("web", "acme/web"), ("diary", "me/diary")] {
        repository(&kcap, id, name);
        Chat::start(&kcap, id, id, "hello");
    }
    fs::create_dir(kcap.home().join("private")).unwrap();
    std::os::unix::fs::symlink("private", kcap.home().join("link")).unwrap();
    Chat::start(&kcap, "linked", "link/deep", "hello");
    Chat::start(&kcap, "neighbour", "private-not", "hello");
    Chat::start(&kcap, "gone", "diary/deleted", "hello");
    Chat::start(&kcap, "own", ".local/share/kcap-local/runs/1", "hello");
    kcap.run(&["ignore", "private"]);
    kcap.run(&["config", "set", "excluded_repos", "Me/Diary"]);

    assert!(kcap.fail(&["import", "--yes"]).contains("--all"));
    assert!(kcap.fail(&["import", "--all"]).contains("--yes"));
    assert!(kcap.fail(&["import", "--yes", "--repo", "acme/typo"]).contains("--discover"));
    assert_eq!(import(&kcap, &["--all", "--since", "2026-03-02"])["imported"], 0);
    import(&kcap, &["--org", "ACME", "--skip-repo", "acme/web"]);
    assert_eq!(sessions(&kcap, "all"), ["api"]);
    kcap.run(&["allow", "~/web"]);
    import(&kcap, &["--all"]);
    assert_eq!(sessions(&kcap, "all"), ["api", "web"]);
    kcap.run(&["allow", "--remove", "web"]);
    assert_eq!(import(&kcap, &["--all"])["skip_reasons"]["in the excluded repository Me/Diary"], 2);
    assert_eq!(sessions(&kcap, "all"), ["api", "neighbour", "web"]);
}

#[test]
fn a_remap_moves_stored_sessions_into_their_repository() {
    let kcap = Installation::new();
    repository(&kcap, "new", "acme/app");
    let chat = Chat::start(&kcap, "s1", "old", "hello");
    assert_eq!(import(&kcap, &["--all"])["missing_folders"][chat.cwd.to_str().unwrap()], 1);
    assert!(kcap.fail(&["remap", "ol*", "new"]).contains("whole part"));
    kcap.run(&["remap", "old", "new"]);
    import(&kcap, &["--all"]);
    assert_eq!(sessions(&kcap, "acme/app"), ["s1"]);
    assert_eq!(kcap.json(&["remap", "--remove", "old", "--json"]), json!({"cwd_remap": []}));
}

#[test]
fn discovery_needs_no_server_and_counts_worktrees_with_their_repository() {
    let kcap = Installation::bare();
    git(&kcap, "notes", &["init"]);
    git(&kcap, "notes", &["commit", "--allow-empty", "--message", "start"]);
    git(&kcap, "notes", &["worktree", "add", "../tree"]);
    for (id, folder) in [("a", "notes"), ("b", "tree"), ("c", "notes/.claude/worktrees/deleted"), ("d", "scratch")] {
        Chat::start(&kcap, id, folder, "hello");
    }
    let found = kcap.json(&["import", "--discover", "--json"]);
    assert_eq!(found["repositories"][0]["repo"], "local~/notes");
    assert_eq!(found["repositories"][0]["vendors"]["claude"]["sessions"], 3);
    assert_eq!(found["unmatched_folders"][0]["folder"], json!(kcap.home().join("scratch")));
    assert_eq!(found["windows"][3], json!({"since": null, "sessions": 4}));
}

#[test]
fn a_worktree_of_an_ignored_folder_is_kept_out() {
    let kcap = Installation::bare();
    git(&kcap, "private/notes", &["init"]);
    git(&kcap, "private/notes", &["commit", "--allow-empty", "--message", "start"]);
    git(&kcap, "private/notes", &["worktree", "add", "../../tree"]);
    Chat::start(&kcap, "s1", "tree", "hello");
    kcap.run(&["ignore", "private"]);
    assert_eq!(kcap.json(&["import", "--discover", "--json"])["excluded_sessions"], 1);
}

#[test]
fn another_server_sees_no_secret_and_one_refused_file_fails_alone() {
    let accepted = Arc::new(Mutex::new(String::new()));
    let store = accepted.clone();
    let ingest = async move |body: String| {
        if body.contains("poison") {
            return Err(StatusCode::INTERNAL_SERVER_ERROR);
        }
        store.lock().unwrap().push_str(&body);
        Ok(Json(vec![json!({"outcome": "stored", "unread": 0}); body.matches("{\"key\":").count()]))
    };
    let routes = Router::new()
        .route("/api/ingest", post(ingest))
        .route("/api/ingest/stamps", get(async || Json(json!({"sources": [], "deleted": []}))))
        .route("/api/ingest/cursors", post(async || Json(json!([]))))
        .route("/api/ingest/settle", post(async || ()));
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut kcap = Installation::bare();
    kcap.set_env("KCAP_URL", format!("http://{}", listener.local_addr().unwrap()));
    kcap.set_env("KCAP_TOKEN", "token");
    let server = RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() });

    let secret = format!("ghp_{}", "a1B2c3".repeat(6));
    (0..4).for_each(|n| drop(Chat::start(&kcap, &format!("s{n}"), "app", &format!("my token is {secret}"))));
    let bad = Chat::start(&kcap, "bad", "app", "poison");
    let output = kcap.output(&["import", "--all", "--yes", "--json"]);
    server.abort();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &summary["imported"], &summary["failed"]), (Some(1), &json!(4), &json!(1)));
    assert!(summary["failures"][bad.file.to_str().unwrap()].is_string());
    let accepted = accepted.lock().unwrap();
    assert_eq!((accepted.matches("my token is").count(), accepted.contains(&secret)), (4, false));
}
