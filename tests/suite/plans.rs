//! The plan ledger: what agents declare, and what is read from their transcripts.

use std::{fs, os::unix::fs::symlink};

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    mcp::client::{Mcp, checkout, each, hook},
    support::{
        http,
        installation::{Installation, eventually},
        transcripts::{Claude, import},
    },
};

fn plans_of(kcap: &Installation, session: &Claude) -> Value {
    kcap.get(&format!("/api/sessions/{}/plans", session.id)).1
}

fn token() -> String {
    format!("ghp_{}", "a1B2c3D4e5F6".repeat(3))
}

#[test]
fn tasks_keep_their_ids_and_history_and_go_with_the_session_that_wrote_them() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let [first, second] =
        [1, 2].map(|number| Claude::new(number).in_folder(&here).prompt("Prune").reply("Yes.").save(&kcap));
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &[], &here, &first.id);
    let empty = mcp.call("get_plan", json!({}));
    assert_eq!((&empty["tasks"], &empty["progress"]["total_known"]), (&json!([]), &json!(false)));
    assert!(mcp.refusal("update_plan_task", json!({"ordinal": 1, "status": "completed"})).contains("set_plan_tasks"));
    assert!(Mcp::start(&kcap, &[]).refusal("set_plan_tasks", json!({"tasks": []})).contains("pass `session_id`"));

    let plan = mcp.call("set_plan_tasks", json!({"tasks": [{"title": "Saw"}, {"title": "Seal"}, {"title": "Burn"}]}));
    assert_eq!(each(&plan["tasks"], "task_id"), ["t1", "t2", "t3"]);
    let done = json!({"ordinal": 1, "status": "completed", "note": format!("with {}", token())});
    for _ in 0..2 {
        let task = mcp.call("update_plan_task", done.clone());
        assert_eq!((&task["plan_id"], &task["progress"]["completed"]), (&plan["plan_id"], &json!(1)));
    }
    let again = json!({"tasks": [{"title": "Rake", "task_id": "mine"}, {"title": "Seal well", "task_id": "t2"}, {"title": "Saw"}]});
    let again = mcp.call("set_plan_tasks", again);
    assert_eq!(each(&again["tasks"], "task_id"), ["t4", "t2", "t1"]);
    assert_eq!(each(&again["tasks"], "status"), ["pending", "pending", "completed"]);
    assert!(mcp.refusal("update_plan_task", json!({"task_id": "t3", "status": "skipped"})).contains("no task t3"));
    assert!(mcp.refusal("set_plan_tasks", json!({"tasks": [{"title": " "}]})).contains("task 1 needs a title"));
    assert!(
        mcp.refusal("set_plan_tasks", json!({"tasks": [{"title": "x", "status": "done"}]})).contains("in_progress")
    );
    let stored = plans_of(&kcap, &first);
    assert_eq!(each(&stored[0]["history"], "task_id"), ["t1", "t2", "t3", "t1", "t4"]);
    assert!(
        stored[0]["tasks"][2]["note"].as_str().unwrap().starts_with("with ") && !stored.to_string().contains(&token())
    );
    assert_eq!(mcp.call("list_repo_plans", json!({}))["items"][0]["next_task"]["title"], "Rake");
    assert_eq!(mcp.call("list_repo_plans", json!({"repo": "acme/mill"}))["items"], json!([]));

    // Claude Code keeps its MCP server through /clear, and only the hook hears of the new session.
    hook(kcap.command(&[]), "SessionStart", "clear", &second.id, &here);
    for task in ["t4", "t2"] {
        mcp.call(
            "update_plan_task",
            json!({"plan_id": plan["plan_id"], "task_id": task, "status": "skipped", "note": "Too wet"}),
        );
    }
    let current = mcp.call("get_plan", json!({}));
    assert_eq!((&current["plan_id"], &current["progress"]["finished"]), (&plan["plan_id"], &json!(true)));
    assert_eq!(mcp.call("list_repo_plans", json!({}))["items"], json!([]));
    assert_eq!(
        mcp.call("list_repo_plans", json!({"state": "all"}))["items"][0]["sessions"].as_array().unwrap().len(),
        2
    );

    let delete = |session: &Claude| {
        let request = kcap.request(Method::DELETE, &format!("/api/sessions/{}", session.id));
        assert_eq!(http::send_for_json(request.bearer_auth(kcap.token("owner"))).0, 200);
        kcap.get(&format!("/api/plans/{}", plan["plan_id"].as_str().unwrap()))
    };
    let (_, left) = delete(&second);
    assert!(left["tasks"].as_array().unwrap().len() == 3 && !left.to_string().contains("Too wet"));
    assert_eq!(delete(&first).0, 404);
}

#[test]
fn documents_are_hashed_redacted_capped_confined_and_refreshed() {
    let kcap = Installation::new();
    let (here, other) = (checkout(&kcap, "orchard"), checkout(&kcap, "mill"));
    let session = Claude::new(1).in_folder(&here).prompt("Prune").edit(&format!("{}/saw.rs", here.display()), "a", "b");
    let session = session.reply("Sawn.").save(&kcap);
    import(&kcap);
    assert_eq!(kcap.run(&["validate-plan", &session.id]), "This session has no plan and no task list.\n");
    let text = format!("# Pruning\n\nLog in with {}.\n", token());
    let file = kcap.write("orchard/docs/plan.md", &text);
    kcap.write("orchard/docs/spec.md", "x".repeat(256 << 10));
    let mut mcp = Mcp::in_session(&kcap, &["plans"], &here, &session.id);
    let mut declare = |arguments| mcp.call("declare_plan_document", arguments);

    let plan = declare(json!({"kind": "plan", "path": "docs/plan.md", "argues_from": "docs/spec.md"}));
    let same = declare(json!({"kind": "plan", "path": file}));
    assert_eq!((&plan["created"], &same["created"]), (&json!(true), &json!(false)));
    assert_eq!((&plan["plan_id"], &plan["document_key"]), (&same["plan_id"], &same["document_key"]));
    assert_eq!(declare(json!({"kind": "spec", "path": "./docs/spec.md"}))["plan_id"], plan["plan_id"]);
    let documents = plans_of(&kcap, &session)[0]["documents"].take();
    assert_eq!(each(&documents, "path"), ["docs/plan.md", "docs/spec.md"]);
    assert_eq!(documents[0]["content_hash"], hex::encode(Sha256::digest(&text)));
    assert!(documents[0]["title"] == "Pruning" && !documents.to_string().contains(&token()));
    assert_eq!(documents[1]["content"].as_str().unwrap().len(), 256 << 10);

    kcap.write("orchard/docs/spec.md", "Keep the crown open.");
    fs::write(&file, "# Pruning\n\n1. Saw the dead wood\n").unwrap();
    eventually("the edits to be sent", || {
        hook(kcap.command(&[]), "PostToolUse", "", &session.id, &here);
        let documents = plans_of(&kcap, &session)[0]["documents"].take();
        (documents[0]["version"] == 2 && documents[1]["content"] == "Keep the crown open.").then_some(())
    });
    mcp.call("set_plan_tasks", json!({"tasks": [{"title": "Saw", "status": "in_progress"}]}));
    let printed = kcap.run(&["validate-plan", &session.id]);
    for part in [
        "## Plan\n\n`docs/plan.md`",
        "> 1. Saw the dead wood",
        "## Related spec",
        "1. [in_progress] Saw (mcp)",
        "- `saw.rs` +1 -1",
    ] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }

    let outside = kcap.write("diary.md", "Dear diary");
    symlink(&outside, here.join("link.md")).unwrap();
    let private = kcap.write("orchard/.env", "DOOR=sesame");
    kcap.write("mill/plan.md", "# Milling");
    for path in [json!(outside), json!("link.md"), json!("../diary.md"), json!("../mill/plan.md")] {
        assert!(
            mcp.refusal("declare_plan_document", json!({"kind": "plan", "path": path}))
                .contains("outside this project")
        );
    }
    let rooted = json!({"kind": "plan", "path": "diary.md", "workspace_root": kcap.home()});
    assert!(mcp.refusal("declare_plan_document", rooted).contains("outside this project"));
    let milling =
        mcp.call("declare_plan_document", json!({"kind": "plan", "path": "plan.md", "workspace_root": other}));
    assert_ne!(milling["plan_id"], plan["plan_id"]);
    assert_eq!(mcp.call("get_plan", json!({}))["title"], "Milling");
    kcap.run(&["config", "set", "excluded_repos", "acme/mill"]);
    let excluded = json!({"kind": "plan", "path": "plan.md", "workspace_root": other});
    assert!(mcp.refusal("declare_plan_document", excluded).contains("keep nothing"));
    kcap.write("mill/plan.md", "# Milling in private");
    hook(kcap.command(&[]), "PostToolUse", "", &session.id, &here);
    assert_eq!(mcp.call("get_plan", json!({}))["title"], "Milling");
    kcap.write("orchard/big.md", "x".repeat((256 << 10) + 1));
    for (path, why) in [(json!(private), "not a Markdown"), (json!("big.md"), "over 256 KB")] {
        let declared = mcp.call("declare_plan_document", json!({"kind": "plan", "path": path}));
        assert!(declared["notice"].as_str().unwrap().contains(why));
        assert_eq!(plans_of(&kcap, &session)[0]["documents"][0]["content"], Value::Null);
    }
    assert_eq!(kcap.output(&["validate-plan", &session.id]).status.code(), Some(2));
}

#[test]
fn the_agents_own_lists_and_plans_fill_the_ledger_until_something_is_declared() {
    let kcap = Installation::new();
    let todos = |statuses: [&str; 2]| json!({"todos": [{"content": "Saw", "status": statuses[0]}, {"content": "Seal", "status": statuses[1]}]});
    let listed = Claude::new(1)
        .prompt("Prune")
        .tool("ExitPlanMode", json!({"plan": "# Gentle pruning"}), "Approved", false)
        .tool("ExitPlanMode", json!({"plan": "# Fell it"}), "Rejected", true)
        .tool("TodoWrite", todos(["in_progress", "pending"]), "ok", false)
        .save(&kcap);
    let created = Claude::new(2)
        .prompt("Graft")
        .tool("TaskCreate", json!({"subject": "Cut"}), "Task #7 created successfully: Cut", false)
        .tool("TaskCreate", json!({"subject": "Dither"}), "Task #8 created successfully: Dither", false)
        .tool("TaskCreate", json!({"subject": "Bind"}), "Task #9 created successfully: Bind", false)
        .tool("TaskUpdate", json!({"taskId": "7", "status": "completed"}), "ok", false)
        .tool("TaskUpdate", json!({"taskId": "8", "status": "deleted"}), "ok", false)
        .save(&kcap);
    import(&kcap);
    let with = |session: &Claude, statuses: &[&str]| {
        eventually("the task list", || {
            let plans = plans_of(&kcap, session);
            (plans[0].is_object() && each(&plans[0]["tasks"], "status") == statuses).then_some(plans)
        })
    };
    let tasks = with(&created, &["completed", "pending"])[0]["tasks"].take();
    assert_eq!((each(&tasks, "title"), &tasks[1]["ordinal"]), (vec!["Cut", "Bind"], &json!(2)));
    with(&listed, &["in_progress", "pending"]);
    let listed = listed.tool("TodoWrite", todos(["completed", "pending"]), "ok", false).save(&kcap);
    import(&kcap);
    let before = with(&listed, &["completed", "pending"]);
    assert_eq!((&before[0]["title"], &before[0]["source"]), (&json!("Gentle pruning"), &json!("adapter:claude")));
    assert_eq!(each(&before[0]["history"], "status"), ["in_progress", "pending", "completed"]);

    kcap.run(&["local", "reindex"]);
    let created = created.tool("TaskUpdate", json!({"taskId": "9", "status": "in_progress"}), "ok", false).save(&kcap);
    import(&kcap);
    with(&created, &["completed", "in_progress"]);
    eventually("the same plan after a rebuild", || (plans_of(&kcap, &listed) == before).then_some(()));

    // Only the latest of very many lists are read, and a document from before them is kept.
    let busy = Claude::new(7).prompt("Espalier").tool("ExitPlanMode", json!({"plan": "# Wires"}), "Approved", false);
    let busy = (0..120).fold(busy, |busy, _| busy.tool("TodoWrite", todos(["pending", "pending"]), "ok", false));
    let busy = busy.tool("TodoWrite", todos(["completed", "completed"]), "ok", false).save(&kcap);
    import(&kcap);
    assert_eq!(with(&busy, &["completed", "completed"])[0]["title"], "Wires");

    let (status, _) = kcap.post(&format!("/api/sessions/{}/plan", created.id), &json!({"plan_content": "# Grafting"}));
    let artifacts = kcap.get(&format!("/api/sessions/{}/plan-artifacts?chain=true", created.id)).1;
    assert_eq!((status, &artifacts["primary"]["content"]), (200, &json!("# Grafting")));
    assert_eq!(each(&artifacts["ledger"]["tasks"], "source"), ["adapter:claude"; 2]);

    let mut mcp = Mcp::in_session(&kcap, &["plans"], kcap.home(), &listed.id);
    assert_eq!(mcp.call("update_plan_task", json!({"ordinal": 2, "status": "blocked"}))["source"], "mcp");
    let after = with(&listed, &["completed", "blocked"]);
    assert_eq!((after.as_array().unwrap().len(), &after[0]["title"]), (1, &json!("Gentle pruning")));
    assert_eq!(after[0]["plan_id"], before[0]["plan_id"]);

    // Another session carries on a list that was never declared, under the id that it was listed with.
    let todos = json!({"todos": [{"content": "Dig", "status": "pending"}, {"content": "Plant", "status": "pending"}]});
    let left = Claude::new(3).prompt("Plant").tool("TodoWrite", todos.clone(), "ok", false).save(&kcap);
    import(&kcap);
    let id = with(&left, &["pending"; 2])[0]["plan_id"].take();
    for ordinal in [1, 2] {
        mcp.call("update_plan_task", json!({"plan_id": id, "ordinal": ordinal, "status": "completed"}));
    }
    left.clone().tool("TodoWrite", todos, "ok", false).save(&kcap);
    import(&kcap);
    assert_eq!(with(&left, &["completed"; 2])[0]["plan_id"], id);
    assert_eq!(plans_of(&kcap, &listed).as_array().unwrap().len(), 2);
}
