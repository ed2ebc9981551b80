//! From findings to lessons, and from promoted lessons to the next session.

use std::{fs, os::unix::fs::symlink, path::Path, process::Output};

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    model::{changed, verdict},
    pruning, with_model,
};
use crate::{
    mcp::client::{Mcp, checkout, hook},
    support::{
        http,
        installation::{Installation, eventually},
        transcripts::{Claude, import, session_id},
    },
};

const FORMAT: &str = "Run the formatter before each commit.";

fn in_folder(kcap: &Installation, folder: &Path, args: &[&str]) -> Output {
    kcap.command(args).current_dir(folder).output().unwrap()
}

#[track_caller]
fn run_in(kcap: &Installation, folder: &Path, args: &[&str]) -> String {
    let output = in_folder(kcap, folder, args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn record_in(kcap: &Installation, folder: &Path, numbers: impl IntoIterator<Item = u32>) {
    for number in numbers {
        Claude::new(number).in_folder(folder).prompt("Graft the pear tree.").reply("Grafted.").save(kcap);
    }
    import(kcap);
}

fn learn(kcap: &Installation, session: u32, category: &str, fact: &str) -> Value {
    let (status, answer) = kcap.post(
        &format!("/api/sessions/{}/judge-facts", session_id(session)),
        &json!({ "category": category, "fact": fact }),
    );
    assert_eq!(status, 200, "{answer}");
    answer["cluster_id"].clone()
}

fn curate(kcap: &Installation, id: &Value, mut change: Value) -> (u16, Value) {
    change["curation_key"] = json!({ "cluster_id": id });
    kcap.post("/api/knowledge/facts/curate", &change)
}

#[test]
fn findings_cluster_with_their_evidence_and_only_a_promoted_one_is_injected() {
    let (kcap, model) = with_model(&[]);
    let (orchard, barn) = (checkout(&kcap, "orchard"), checkout(&kcap, "barn"));
    record_in(&kcap, &orchard, 1..=3);
    record_in(&kcap, &barn, [4]);
    for (number, lesson) in
        [(1, FORMAT), (2, "Always run the formatter before each commit."), (3, "Seed the database first."), (4, FORMAT)]
    {
        model.script(move |call| {
            (call.topic == "tests_written").then(|| changed(verdict(call, 2), json!({ "lesson": lesson })))?
        });
        for _ in 0..2 {
            kcap.run(&["eval", &session_id(number), "--questions", "tests_written"]);
        }
    }
    let mut mcp = Mcp::in_session(&kcap, &["knowledge"], &orchard, &session_id(1));
    let lessons = mcp.call("list_facts", json!({}))["items"].clone();
    assert_eq!(
        json!([lessons.as_array().unwrap().len(), lessons[0]["text"], lessons[0]["weight"]]),
        json!([2, FORMAT, 2])
    );
    assert_eq!(lessons[0]["facts"][0]["citations"][0]["quote"], "Graft the pear");
    assert_eq!(
        mcp.call("search_facts", json!({ "query": "database seeds" }))["items"][0]["text"],
        "Seed the database first."
    );

    let briefing = |folder: &Path| hook(kcap.command(&[]), "SessionStart", "startup", &session_id(50), folder);
    assert!(!briefing(&orchard).contains("formatter"));
    let key = json!({ "cluster_id": lessons[0]["cluster_id"] });
    let promotion = json!({ "curation_key": key, "status": "promoted", "curated_text": "Run `just fmt` first.", "operation_id": "one" });
    mcp.call("curate_fact_cluster", promotion.clone());
    let told = briefing(&orchard);
    assert!(told.contains("- Run `just fmt` first.") && !told.contains("database"), "{told}");
    assert!(!briefing(&barn).contains("just fmt"));

    kcap.run(&["curate", "dismiss", &lessons[0]["cluster_id"].as_str().unwrap()[..8]]);
    assert_eq!(
        mcp.call("curate_fact_cluster", promotion)["status"],
        "dismissed",
        "a repeated operation was applied again"
    );
    assert_eq!(learn(&kcap, 3, "quality", "Run the formatter before commits."), lessons[0]["cluster_id"]);
    assert!(!briefing(&orchard).contains("just fmt"));

    http::send(
        kcap.request(Method::DELETE, &format!("/api/sessions/{}", session_id(3))).bearer_auth(kcap.token("owner")),
    );
    assert!(!kcap.get("/api/knowledge/facts").1.to_string().contains("Seed the database"));
}

#[test]
fn an_eval_of_a_chain_goes_with_any_session_that_it_read() {
    let (kcap, model) = with_model(&[]);
    let (earlier, later) = (pruning(1).save(&kcap).id, pruning(2).save(&kcap).id);
    import(&kcap);
    let takeover = json!({ "current_session_id": later, "force": true });
    assert_eq!(kcap.post(&format!("/api/sessions/{earlier}/continue"), &takeover).0, 200);
    model.script(|call| {
        (call.topic == "tests_written").then(|| changed(verdict(call, 2), json!({ "lesson": FORMAT })))?
    });
    kcap.run(&["eval", &later, "--chain", "--questions", "tests_written"]);
    let kept = || {
        let routes = [format!("/api/sessions/{later}/eval-progress"), "/api/knowledge/facts".to_owned()];
        routes.map(|route| kcap.get(&route).1.to_string().contains(&earlier))
    };
    assert_eq!(kept(), [true; 2]);
    kcap.run(&["disable", &earlier, "--yes"]);
    assert_eq!(kept(), [false; 2]);
}

#[test]
fn lessons_that_read_alike_are_merged_only_on_request() {
    let kcap = Installation::new();
    let orchard = checkout(&kcap, "orchard");
    record_in(&kcap, &orchard, 1..=2);
    let (first, second) = (
        learn(&kcap, 1, "quality", FORMAT),
        learn(&kcap, 2, "efficiency", "Run the formatter before each commit, please."),
    );
    let third = learn(&kcap, 2, "safety", "Do run the formatter before each commit.");
    let mut mcp = Mcp::in_session(&kcap, &["knowledge"], &orchard, &session_id(1));
    assert_eq!(mcp.call("list_category_merges", json!({})).as_array().unwrap().len(), 3);
    curate(&kcap, &third, json!({ "status": "promoted" }));
    assert!(
        mcp.refusal("merge_categories", json!({ "survivor_uid": first, "absorbed_uid": third })).contains("promoted")
    );
    let merged = mcp.call("merge_categories", json!({ "survivor_uid": second, "absorbed_uid": first }));
    assert_eq!(json!([merged["weight"], merged["text"]]), json!([2, "Run the formatter before each commit, please."]));
    mcp.call("dismiss_category_merge", json!({ "survivor_uid": second, "absorbed_uid": third }));
    assert_eq!(mcp.call("list_category_merges", json!({})), json!([]));
    assert_eq!(curate(&kcap, &second, json!({ "curated_text": "word ".repeat(100) })).0, 400);
}

#[test]
fn curate_apply_changes_its_block_and_nothing_else() {
    let kcap = Installation::new();
    let orchard = checkout(&kcap, "orchard");
    record_in(&kcap, &orchard, [1]);
    let promoted = learn(&kcap, 1, "quality", "Keep <!-- kcap:curated:end --> out of\nthe docs.");
    curate(&kcap, &promoted, json!({ "status": "promoted", "target_kinds": ["claude_md"] }));
    curate(&kcap, &learn(&kcap, 1, "safety", "Only injected."), json!({ "status": "promoted" }));
    learn(&kcap, 1, "efficiency", "Never promoted.");
    let (file, own) = (orchard.join("AGENTS.md"), "\u{feff}# Orchard\r\n\r\nBe kind.");
    fs::write(&file, own).unwrap();
    symlink("AGENTS.md", orchard.join("CLAUDE.md")).unwrap();
    let read = || fs::read_to_string(&file).unwrap();

    assert!(run_in(&kcap, &orchard, &["curate", "apply", "--dry-run"]).contains("+ - Keep"));
    assert!(!in_folder(&kcap, &orchard, &["curate", "apply"]).status.success());
    assert_eq!(read(), own);
    run_in(&kcap, &orchard, &["curate", "apply", "-y"]);
    let block = "<!-- kcap:curated:start -->\r\n## Lessons from earlier sessions\r\n\r\n\
                 - Keep &lt;!-- kcap:curated:end --> out of the docs.\r\n<!-- kcap:curated:end -->\r\n";
    assert_eq!(read(), format!("{own}\r\n\r\n{block}"));
    assert!(orchard.join("CLAUDE.md").is_symlink());
    assert_eq!(run_in(&kcap, &orchard, &["curate", "apply"]), "Already up to date.\n");

    fs::write(&file, format!("Before\r\n{block}After")).unwrap();
    curate(&kcap, &promoted, json!({ "status": "revoked" }));
    run_in(&kcap, &orchard, &["curate", "apply", "-y"]);
    assert_eq!(read(), "Before\r\nAfter");

    curate(&kcap, &promoted, json!({ "status": "promoted" }));
    fs::write(&file, "<!-- kcap:curated:start -->\nMine\n").unwrap();
    assert!(!in_folder(&kcap, &orchard, &["curate", "apply", "-y"]).status.success());
    assert!(read().ends_with("Mine\n"));
    let outside = kcap.write("profile", "private\n");
    fs::remove_file(&file).unwrap();
    symlink(&outside, &file).unwrap();
    assert!(
        String::from_utf8_lossy(&in_folder(&kcap, &orchard, &["curate", "apply", "-y"]).stderr)
            .contains("out of the checkout")
    );
    assert_eq!(fs::read_to_string(outside).unwrap(), "private\n");
}

#[test]
fn skills_sync_delivers_promoted_lessons_and_prunes_only_its_own() {
    let kcap = Installation::new();
    let orchard = checkout(&kcap, "orchard");
    record_in(&kcap, &orchard, [1]);
    let (shared, for_codex) = (learn(&kcap, 1, "quality", FORMAT), learn(&kcap, 1, "quality", "Use !`apply_patch`."));
    learn(&kcap, 1, "quality", "Never promoted.");
    curate(&kcap, &shared, json!({ "status": "promoted", "target_kinds": ["skill"] }));
    curate(
        &kcap,
        &for_codex,
        json!({ "status": "promoted", "target_kinds": ["skill"], "applies_to_vendors": ["codex"] }),
    );
    let own = kcap.write(orchard.join(".claude/skills/kcap-mine/SKILL.md"), "mine");
    let read = |tree: &str| fs::read_to_string(orchard.join(tree).join("skills/kcap-quality-lessons/SKILL.md")).ok();

    assert!(
        run_in(&kcap, &orchard, &["skills", "sync", "--dry-run"]).contains("Would write") && read(".claude").is_none()
    );
    run_in(&kcap, &orchard, &["skills", "sync"]);
    let (claude, codex) = (read(".claude").unwrap(), read(".agents").unwrap());
    assert!(
        claude.starts_with("---\nname: kcap-quality-lessons\n") && claude.ends_with(&format!("\n\n- {FORMAT}\n")),
        "{claude}"
    );
    assert!(codex.contains("! `apply_patch`") && !codex.contains("Never"));
    let status = kcap
        .program("git")
        .args(["status", "--porcelain", "-uall", ".claude", ".agents"])
        .current_dir(&orchard)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&status.stdout), "?? .claude/skills/kcap-mine/SKILL.md\n");

    let fetch = |etag: &str| {
        http::send(
            kcap.request(Method::GET, "/api/repositories/orchard/skills")
                .bearer_auth(kcap.token("agent"))
                .header("if-none-match", etag),
        )
    };
    let etag = fetch("").1["etag"].to_str().unwrap().to_owned();
    assert_eq!(fetch(&etag).0, 304);

    let mut mcp = Mcp::in_session(&kcap, &["knowledge"], &orchard, &session_id(1));
    let skill = mcp.call("list_skills", json!({}))[0].clone();
    let (id, revision) = (&skill["doc_id"], &skill["doc_revision"]);
    mcp.call(
        "edit_skill_body",
        json!({ "doc_id": id, "body": "Read these first.", "expected_doc_revision": revision }),
    );
    assert!(
        mcp.refusal("transition_skill", json!({ "doc_id": id, "action": "revoke", "expected_doc_revision": revision }))
            .contains("doc_revision is now")
    );
    mcp.call("adjust_skill_members", json!({ "doc_id": id, "action": "exclude", "cluster_uids": [shared] }));
    assert_eq!(
        (fetch(&etag).0, &mcp.call("get_skill", json!({ "doc_id": id }))["members"]),
        (200, &json!([for_codex]))
    );
    run_in(&kcap, &orchard, &["skills", "sync"]);
    assert!(
        read(".claude").is_none() && read(".agents").unwrap().contains("Read these first.\n\n- Use ! `apply_patch`.")
    );
    mcp.call("transition_skill", json!({ "doc_id": id, "action": "revoke" }));
    run_in(&kcap, &orchard, &["skills", "sync"]);
    assert!(read(".agents").is_none() && own.exists());
}

#[test]
fn error_that_recurs_is_shown_with_what_fixed_it_last_time() {
    let kcap = Installation::new();
    let refused = |port: u32| {
        format!(
            "Traceback (most recent call last):\n  File \"/tmp/t{port}/a.py\"\nOSError: cannot reach /run/{port}/db on port {port}"
        )
    };
    let start = |number| Claude::new(number).prompt("Run the tests.");
    start(1).failing_shell("pytest", &refused(5001)).shell("db restart", "").shell("pytest", "ok").save(&kcap);
    let fixed = start(2).failing_shell("pytest -q", &refused(5002)).shell("cat db.ini", "").edit(
        "/work/orchard/db.ini",
        "a",
        "b",
    );
    fixed.shell("make db-up", "").shell("cd /work && pytest -q 2>&1 | tail", "ok").save(&kcap);
    start(3).failing_shell("pytest", &refused(5003)).shell("which pytest", "/bin/pytest").save(&kcap);
    // One session's failure and its copy in a fork, and failures that say nothing.
    let once = start(4).failing_shell("make", "error: no rule for cider").failing_shell("grep pear x", "").save(&kcap);
    once.fork(5).prompt("Go on.").save(&kcap);
    pruning(6).failing_shell("grep plum x", "").failing_shell("make", "error: no rule for perry").save(&kcap);
    for number in [7, 8] {
        let printed_code = start(number).failing_shell("./show.sh", "return Err(Error::missing(name));");
        printed_code.failing_shell("cat gone", "cat: gone: No such file or directory").save(&kcap);
    }
    import(&kcap);

    let errors = eventually("the failures are indexed", || {
        let errors = kcap.json(&["curate", "errors", "--repo", "all", "--json"]);
        // The oldest session is indexed last. Asking less often lets the server find a quiet moment.
        std::thread::sleep(std::time::Duration::from_millis(1200));
        (errors[0]["sessions"] == 3).then_some(errors)
    });
    assert_eq!(errors.as_array().unwrap().len(), 1, "{errors}");
    assert_eq!(errors[0]["error"], "OSError: cannot reach /run/5003/db on port 5003");
    let fix = &errors[0]["fix"];
    assert_eq!(
        json!([fix["failed"]["session_id"], fix["steps"]]),
        json!([session_id(2), ["edited /work/orchard/db.ini", "ran make db-up"]])
    );
    let found =
        Mcp::start(&kcap, &["knowledge"]).call("list_recurring_errors", json!({ "error": refused(7), "repo": "all" }));
    assert_eq!(found[0]["fix"]["steps"], fix["steps"]);
}
