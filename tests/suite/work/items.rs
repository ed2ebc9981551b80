//! Work items, loose ends and next work.

use reqwest::Method;
use serde_json::{Value, json};

use super::{on_branch, recent, todos};
use crate::{
    mcp::client::{Mcp, checkout, each, hook},
    support::{
        http,
        installation::{Installation, eventually},
        transcripts::{Claude, import},
    },
};

fn items_of(kcap: &Installation, session: &Claude) -> Value {
    kcap.get(&format!("/api/work-items/session/{}", session.id)).1
}

fn forget(kcap: &Installation, session: &Claude) {
    assert_eq!(
        http::send(
            kcap.request(Method::DELETE, &format!("/api/sessions/{}", session.id)).bearer_auth(kcap.token("owner"))
        )
        .0,
        200
    );
}

#[test]
fn branches_and_pull_requests_name_work_items_and_a_detachment_lasts() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let cases = [
        ("feature/TREE-12-prune", &["TREE-12"][..]),
        ("41-graft-pears", &["acme/orchard#41"]),
        ("fix/issue-7", &["acme/orchard#7"]),
        ("upgrade-react-18", &[]),
        ("FIX-2-UTF-8", &[]),
        ("release/SDK-1.4", &[]),
        ("2026-roadmap", &[]),
        ("netting", &[]),
        ("sam/tree-13-thin", &["TREE-13"]),
        ("TREE-99", &["TREE-99"]),
    ];
    let sessions: Vec<_> =
        cases.iter().zip(1..).map(|(case, number)| on_branch(number, &here, case.0).save(&kcap)).collect();
    import(&kcap);
    let unattached = || sessions.iter().filter(|session| items_of(&kcap, session) == json!([])).count();
    let keyless = cases.iter().filter(|case| case.1.is_empty()).count();
    eventually("the branches to be read", || (unattached() <= keyless).then_some(()));
    for ((branch, keys), session) in cases.iter().zip(&sessions) {
        assert_eq!(each(&items_of(&kcap, session), "label"), *keys, "{branch}");
    }

    let mut mcp = Mcp::in_session(&kcap, &["workitems"], &here, &sessions[0].id);
    mcp.call("detach_work_item", json!({"work_item_id": "tree-12"}));
    let pull = |state, closed_at: Value| {
        let pulls = json!([{"number": 5, "title": "TREE-30: net the cherries", "branch": "netting", "state": state, "closed_at": closed_at}]);
        assert_eq!(
            http::send(
                kcap.request(Method::POST, "/api/repositories/orchard/pulls")
                    .bearer_auth(kcap.token("owner"))
                    .json(&pulls)
            )
            .0,
            204
        );
    };
    pull("open", Value::Null);
    sessions[0].clone().prompt("More").reply("Yes.").save(&kcap);
    let lower_case = on_branch(20, &here, "sam/tree-12-again").save(&kcap);
    import(&kcap);
    eventually("a known project's key in lower case", || {
        (items_of(&kcap, &lower_case)[0]["label"] == "TREE-12").then_some(())
    });
    assert_eq!(items_of(&kcap, &sessions[0]), json!([]));
    let netting = items_of(&kcap, &sessions[7]);
    assert_eq!(
        (&netting[0]["keys"], &netting[0]["source"]),
        (&json!(["TREE-30", "acme/orchard!5"]), &json!("pull_request"))
    );
    assert_eq!(netting[0]["is_done"], false);

    pull("merged", jiff::Timestamp::now().to_string().into());
    assert_eq!(mcp.call("declare_work_item", json!({"pr_number": 5}))["is_done"], true);
    assert_eq!(
        mcp.call("declare_work_incomplete", json!({"work_item_id": "TREE-30", "reason": "No pegs"}))["is_done"],
        false
    );
    assert_eq!(each(&mcp.call("get_next_work", json!({}))["items"], "evidence"), ["No pegs"]);
    for key in ["#41", "41", "Acme/Orchard#41", "https://example.com/acme/orchard/issues/41#top"] {
        assert_eq!(mcp.call("declare_work_item", json!({"issue_key": key}))["session_count"], 2, "{key}");
    }
    assert!(mcp.refusal("declare_work_item", json!({"issue_key": "soon"})).contains("names no issue"));
    assert!(mcp.refusal("declare_work_item", json!({"issue_key": "#1", "new_title": "x"})).contains("exactly one"));
}

#[test]
fn items_form_no_cycle_count_a_session_once_and_go_with_their_sessions() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let [one, two] = [1, 2].map(|number| on_branch(number, &here, "main").save(&kcap));
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &["workitems"], &here, &one.id);
    let [harvest, pick, press, again, juice] =
        [("Harvest", &one), ("Pick", &one), ("Press", &two), ("Press", &two), ("Juice", &two)].map(|(title, by)| {
            mcp.call("declare_work_item", json!({"new_title": title, "session_id": by.id}))["work_item_id"].take()
        });
    assert_eq!(press, again);
    assert_eq!(each(&items_of(&kcap, &one), "label"), ["Pick", "Harvest"]);

    mcp.call("declare_work_breakdown", json!({"parent_id": harvest, "part_ids": [pick]}));
    mcp.call("declare_work_breakdown", json!({"parent_id": pick, "part_ids": [juice]}));
    assert!(
        mcp.refusal("declare_work_breakdown", json!({"parent_id": juice, "part_ids": [harvest]}))
            .contains("part of itself")
    );
    assert!(
        mcp.refusal("declare_work_breakdown", json!({"parent_id": press, "part_ids": [pick]}))
            .contains("another work item")
    );
    let relation = |from: &Value, kind, to: &Value| json!({"from_id": from, "relation_kind": kind, "to_id": to});
    mcp.call("declare_work_relation", relation(&pick, "blocks", &press));
    mcp.call("declare_work_relation", relation(&juice, "blocked_by", &press));
    for cycle in [relation(&juice, "blocks", &pick), relation(&pick, "blocks", &pick)] {
        assert!(mcp.refusal("declare_work_relation", cycle).contains("block itself"));
    }
    let merge = |from: &Value, into: &Value| json!({"work_item_id": from, "into_work_item_id": into});
    assert!(mcp.refusal("merge_work_item", merge(&juice, &pick)).contains("block itself"));
    assert!(mcp.refusal("merge_work_item", merge(&harvest, &juice)).contains("part of itself"));
    let whole = mcp.call("get_work_item_topology", json!({"work_item_id": harvest}));
    assert_eq!((&whole["spend"]["calls"], &whole["spend_with_parts"]["calls"]), (&json!(1), &json!(2)));
    assert!(kcap.run(&["next", "items", harvest.as_str().unwrap()]).contains("with its parts"));

    mcp.call("merge_work_item", merge(&juice, &press));
    let merged = mcp.call("get_work_item_topology", json!({"work_item_id": juice}));
    assert_eq!(
        (&merged["label"], &merged["parent"]["label"], &merged["blocks"]),
        (&json!("Press"), &json!("Pick"), &json!([]))
    );
    mcp.call("retract_work_relation", relation(&press, "blocked_by", &pick));
    mcp.call("retract_work_breakdown", json!({"parent_id": pick, "part_ids": [press]}));
    let alone = mcp.call("get_work_item_topology", json!({"work_item_id": press}));
    assert_eq!((&alone["parent"], &alone["blocked_by"]), (&Value::Null, &json!([])));

    mcp.call("declare_work_item", json!({"work_item_id": harvest, "session_id": two.id}));
    forget(&kcap, &one);
    let left = kcap.json(&["next", "items", "--json"]);
    assert_eq!(each(&left["items"], "label"), ["Press", "Untitled"]);
}

#[test]
fn of_sessions_that_claim_a_loose_end_at_once_only_one_gets_it() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let sessions = [1, 2, 3, 4, 5, 6].map(|number| on_branch(number, &here, "main").save(&kcap));
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &["workitems"], &here, &sessions[0].id);
    assert!(mcp.refusal("declare_loose_end", json!({"text": "N/A."})).contains("unfinished work"));
    let secret = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let end = mcp.call("declare_loose_end", json!({"text": format!("Revoke {secret} soon")}));
    assert!(!end.to_string().contains(&secret));
    let id = &end["loose_end_id"];

    let claims = std::thread::scope(|scope| {
        let claim = |session: &Claude| {
            kcap.post("/api/loose-ends/claim", &json!({"loose_end_id": id, "session_id": session.id}))
        };
        sessions.each_ref().map(|session| scope.spawn(move || claim(session))).map(|claiming| claiming.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = claims.iter().zip(&sessions).partition(|(claim, _)| claim.0 == 200);
    assert_eq!((won.len(), lost.iter().all(|(claim, _)| claim.0 == 409)), (1, true));
    let (claim, winner, loser) = (&won[0].0.1["claim_id"], &won[0].1.id, &lost[0].1.id);
    assert_eq!(mcp.call("get_next_work", json!({}))["total"], 0);
    assert_eq!(&mcp.call("list_loose_ends", json!({"claimed_session_id": winner}))["items"][0]["claim_id"], claim);
    assert!(mcp.refusal("close_loose_end", json!({"loose_end_id": id, "session_id": loser})).contains(winner));
    assert!(mcp.refusal("release_loose_end", json!({"claim_id": claim, "session_id": loser})).contains(winner));
    assert!(kcap.fail(&["next", "close", id.as_str().unwrap()]).contains(winner));

    mcp.call("release_loose_end", json!({"claim_id": claim, "session_id": winner}));
    mcp.call("claim_loose_end", json!({"loose_end_id": id, "session_id": loser}));
    assert!(
        mcp.refusal("release_loose_end", json!({"claim_id": claim, "session_id": winner})).contains("claim is over")
    );
    mcp.call("close_loose_end", json!({"loose_end_id": id, "session_id": loser}));
    assert!(mcp.refusal("claim_loose_end", json!({"loose_end_id": id})).contains("is closed"));
    let mut declare = |by: &Claude| {
        mcp.call("declare_loose_end", json!({"text": format!("revoke  {secret} soon."), "session_id": by.id}))
    };
    assert!(declare(&sessions[0])["closed_at"].is_string());
    let seen_again = declare(&sessions[1]);
    assert_eq!((&seen_again["loose_end_id"], &seen_again["closed_at"]), (id, &Value::Null));
    sessions[..2].iter().for_each(|session| forget(&kcap, session));
    assert_eq!(mcp.call("list_loose_ends", json!({"status": "all"}))["items"], json!([]));
}

#[test]
fn next_work_puts_waiting_sessions_first_and_blocked_work_last_and_forgets_what_is_dismissed() {
    let mut kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let planner = todos(recent(1, &here).prompt("Plant the rows")).reply("Paused.").save(&kcap);
    todos(on_branch(2, &here, "main").at("2020-01-01T00:00:00Z")).reply("Long ago.").save(&kcap);
    todos(recent(3, &checkout(&kcap, "cellar")).prompt("Rack the cider")).reply("Paused.").save(&kcap);
    let asking = recent(4, &here).prompt("Fell the elm").reply("May I?").save(&kcap);
    import(&kcap);
    let mut mcp = Mcp::in_session(&kcap, &["workitems"], &here, &planner.id);
    for text in ["Oil the saw", "Mend the gate"] {
        mcp.call("declare_loose_end", json!({"text": text}));
    }
    for key in ["TREE-1", "TREE-2"] {
        mcp.call("declare_work_item", json!({"issue_key": key}));
    }
    mcp.call("declare_work_relation", json!({"from_id": "TREE-1", "relation_kind": "blocks", "to_id": "TREE-2"}));
    mcp.call("declare_loose_end", json!({"text": "Stake the\n## saplings"}));
    let ask = || hook(kcap.command(&[]), "PermissionRequest", "", &asking.id, &here);
    kcap.run(&["plugin", "install", "--claude"]);
    ask();
    let ranked = ["Fell the elm", "Mend the gate", "Plant the rows", "Oil the saw", "Stake the ## saplings"];
    let next = eventually("all five to be ranked", || {
        Some(mcp.call("get_next_work", json!({}))).filter(|next| next["total"] == 5)
    });
    assert_eq!(each(&next["items"], "title"), ranked);
    assert_eq!(
        (&next["items"][2]["because"], &next["items"][2]["evidence"]),
        (&json!("its plan has 2 open tasks"), &json!("Water"))
    );
    assert_eq!(next["items"][4]["blocked_by"], "TREE-1");

    let start = |kcap: &Installation| hook(kcap.command(&[]), "SessionStart", "startup", "fresh", &here);
    let told = eventually("a briefing", || Some(start(&kcap)).filter(|told| told.contains("## Next work")));
    assert_eq!(ranked.map(|title| told.contains(title)), [true, true, true, false, false]);

    let plan = next["items"][2]["target_key"].as_str().unwrap();
    kcap.run(&["next", "dismiss", plan, "--reason", "Frost"]);
    assert!(mcp.refusal("dismiss_next_work", json!({"target_key": "plan:none"})).contains("not being suggested"));
    assert_eq!(each(&mcp.call("list_dismissed_next_work", json!({}))["items"], "dismissal_reason"), ["Frost"]);
    kcap.set_env("COLUMNS", "100");
    let shown = kcap.run(&["next"]);
    assert!(
        !shown.contains("Plant the rows") && shown.contains("Rack the cider") && shown.contains("blocked by TREE-1"),
        "{shown}"
    );
    assert_eq!(mcp.call("restore_next_work", json!({"target_key": plan}))["total"], 5);
}
