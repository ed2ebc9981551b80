//! `kcap why`.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;
use serde_json::json;

use super::Project;
use crate::{
    mcp::client::Mcp,
    support::{
        http,
        transcripts::{import, session_id},
    },
};

const PRESS: &str = "fn press(apples: &[Apple]) -> Juice {
    let pulp = apples.iter().map(Apple::crush);
    Juice::strained_from(pulp)
}
";
const GRAFT: &str = "fn graft(stock: &mut Tree, scion: Twig) {
    stock.branches.push(scion.into_branch());
    stock.wrap_with_tape();
}
";
const PRUNE: &str = "fn prune(tree: &mut Tree) {
    tree.branches.retain(Branch::is_alive);
    tree.last_pruned = today();
}
";

#[test]
fn a_line_leads_to_its_prompt_reasoning_and_failed_attempts() {
    let mut project = Project::new();
    let session = project.session(1, "Look around.").reply("Seen.").prompt("Press the \u{1b}[31mapples.");
    let session =
        session.failing_shell("cargo add cider", "no such crate").thinking("Without a crate, I crush them myself.");
    let session = project.agent_writes(session, "src/press.rs", PRESS).reply("It presses.");
    let committed = project.commit("Add the press");
    session.shell("git commit -am 'Add the press'", &committed).save(&project.kcap);
    project.put("src/press.rs", &format!("// Oiled by hand every autumn.\n{PRESS}"));
    import(&project.kcap);

    let why = project.json(&["why", "src/press.rs:3"]);
    let origin = &why["origins"][0];
    assert_eq!((&origin["session_id"], &origin["turn_index"]), (&json!(session_id(1)), &json!(1)));
    assert_eq!(origin["confidence"], "high");
    assert_eq!(origin["reasoning"], json!(["Without a crate, I crush them myself."]));
    assert_eq!(origin["failed_attempts"][0]["target"], "cargo add cider");
    assert_eq!(origin["url"], format!("{}/sessions/{}?event=6", project.kcap.url(), session_id(1)));
    assert_eq!(project.json(&["why", "src/press.rs:1"])["origins"], json!([]));
    assert!(project.run(&["why", "src/press.rs:1"]).contains("No recorded agent wrote this line."));
    let shown = project.run(&["why", "src/press.rs:2-3"]);
    assert!(shown.contains("no such crate") && shown.contains("apples.") && !shown.contains('\u{1b}'), "{shown}");

    let commit = project.json(&["why", "HEAD"]);
    assert_eq!((&commit["lines_asked"], &commit["lines_explained"]), (&json!(4), &json!(4)));
    assert_eq!(commit["committed_by"]["subject"], "Add the press");
    let told = Mcp::start(&project.kcap, &["why"]).call("why", json!({ "target": project.path("src/press.rs:3") }));
    assert_eq!(told["origins"][0]["reply"], "It presses.");

    for (target, fault) in [
        ("src/press.rs:99", "has 5 lines"),
        ("src/press.rs:0", "count from 1"),
        ("src/press.rs:4-2", "not a range"),
        ("src", "is a folder"),
        ("nowhere.rs", "neither a file nor a commit"),
        ("--output=leak", "neither a file nor a commit"),
    ] {
        assert!(project.fail(&["why", "--", target]).contains(fault), "{target}");
    }
}

#[test]
fn origins_survive_moves_renames_a_rebase_and_a_squash() {
    let mut project = Project::new();
    project.put("README", "An orchard.\n");
    project.commit("Start");
    project.git(&["switch", "--quiet", "--create", "tools"]);
    let first = project.session(1, "Write the tools.");
    project.agent_writes(first, "tools.rs", &format!("{PRESS}\n{GRAFT}")).save(&project.kcap);
    project.commit("Tools");
    let second = project.session(2, "Add pruning.");
    project
        .agent_edits(
            second,
            "tools.rs",
            "    stock.wrap_with_tape();\n}\n",
            &format!("    stock.wrap_with_tape();\n}}\n\n{PRUNE}"),
        )
        .save(&project.kcap);
    project.commit("Prune");
    import(&project.kcap);
    assert_eq!(project.authors("tools.rs"), "11111111122222");

    project.git(&["mv", "tools.rs", "the \"shed\".rs"]);
    project.put("the \"shed\".rs", &format!("{PRUNE}fn rest() {{\n    sleep_in_the_shade();\n}}\n{PRESS}"));
    project.put("nursery.rs", GRAFT);
    let expected = ("2222...1111".to_owned(), "1111".to_owned());
    let authors = |project: &Project| (project.authors("the \"shed\".rs"), project.authors("nursery.rs"));
    assert_eq!(authors(&project), expected, "not committed");
    project.commit("Tidy");
    project.git(&["switch", "--quiet", "main"]);
    project.put("README", "An old orchard.\n");
    project.commit("Age");
    project.git(&["rebase", "--quiet", "main", "tools"]);
    assert_eq!(authors(&project), expected, "rebased");
    project.git(&["switch", "--quiet", "main"]);
    project.git(&["merge", "--squash", "tools"]);
    project.commit("All the tools");
    assert_eq!(authors(&project), expected, "squashed");
    assert_eq!(project.json(&["why", "nursery.rs:4"])["origins"][0]["session_id"], session_id(1));
    let commit = project.json(&["why", "HEAD"]);
    assert_eq!((&commit["origins"][0]["line_count"], &commit["origins"][1]["line_count"]), (&json!(8), &json!(4)));
}

#[test]
fn a_persons_line_is_never_blamed_on_an_agent() {
    let mut project = Project::new();
    let files = ["context.rs", "rewritten.rs", "source.rs"];
    files.into_iter().zip([GRAFT, GRAFT, PRUNE]).for_each(|(file, text)| project.put(file, text));
    project.commit("By hand");
    project.put("uncommitted.rs", GRAFT);

    let mut session = project.session(1, "Work on the tools.");
    session = project.agent_edits(
        session,
        "context.rs",
        GRAFT,
        &GRAFT.replace("tape();\n", "tape();\n    stock.seal_with_wax();\n"),
    );
    session = project.agent_writes(session, "rewritten.rs", &format!("{GRAFT}{PRESS}"));
    let numbered: String = GRAFT.lines().zip(1..).map(|(line, number)| format!("{number:6}\t{line}\n")).collect();
    session = session.tool("Read", json!({ "file_path": project.path("uncommitted.rs") }), &numbered, false);
    session = project.agent_writes(session, "uncommitted.rs", &format!("{GRAFT}{PRESS}")).prompt("Move pruning.");
    session = project.agent_edits(session, "source.rs", PRUNE, "");
    session = project.agent_writes(session, "moved.rs", PRUNE).prompt("Write more.");
    let basket =
        "fn fill(basket: &mut Basket) {\n    basket.load_from_the_cart();\n    basket.weigh_on_the_scale();\n}\n";
    session = project.agent_writes(session, "basket.rs", basket);
    let refused =
        json!({ "file_path": project.path("refused.rs"), "content": "let ladder = Ladder::against(tree);\n" });
    session.tool("Write", refused, "The user rejected this.", true).save(&project.kcap);

    project.put("refused.rs", "let ladder = Ladder::against(tree);\n");
    project.put("copy.rs", basket);
    project.put("other/basket.rs", basket);
    project.replace(
        "basket.rs",
        "scale();\n}\n",
        "scale(); // twice\n}\nfn mine() {\n    basket.load_from_the_cart();\n}\n",
    );
    import(&project.kcap);
    for when in ["before", "after"] {
        for (file, expected) in [
            ("context.rs", "...1."),
            ("rewritten.rs", "....1111"),
            ("uncommitted.rs", "....1111"),
            ("moved.rs", "...."),
            ("refused.rs", "."),
            ("copy.rs", "...."),
            ("other/basket.rs", "...."),
            ("basket.rs", "11....."),
        ] {
            assert_eq!(project.authors(file), expected, "{file}, {when} the commit");
        }
        project.put("note", when);
        project.commit("Everything");
    }
}

#[test]
fn every_way_of_writing_is_traced_to_the_session_that_did_it() {
    let mut project = Project::new();
    project.put("config.toml", "[pickers]\nladders = 3\nbaskets_per_row = 12\n");
    project.commit("By hand");
    let mut session = project.session(1, "Set things up.");
    session = project.agent_edits(session, "config.toml", "= 3", "= 8");
    let padding = "true && ".repeat(30);
    session = session.failing_shell(&format!("cat > a.rs <<'EOF'\n{PRESS}EOF\ncargo test"), "1 failed");
    session = session.shell(&format!("{padding}cd src && tee b.rs <<'EOF' >/dev/null\n{GRAFT}EOF"), "");
    session = session.shell("echo 'fallen-apples/' >> .gitignore", "");
    let in_worktree = json!({ "file_path": project.path(".claude/worktrees/x/c.rs"), "content": PRUNE });
    session = session.tool("Write", in_worktree, "Done", false);
    let secret = format!("let client = Weather::new(\"ghp_{}\");\nclient.frost_warning()\n", "a1B2".repeat(9));
    session = project.agent_writes(session, "frost.rs", &secret).reply("Done.");
    let helper = session.subagent("helper").prompt("Count the rows.");
    project
        .agent_writes(
            helper,
            "rows.py",
            "def rows(orchard):\n    return count(orchard.trees, by='row', skip_empty=True)\n",
        )
        .save(&project.kcap);
    let fork = session.fork(2).prompt("Go on.");
    project
        .agent_edits(fork, "frost.rs", "client.frost_warning()", "client.hail_warning()\nclient.frost_warning()")
        .save(&project.kcap);
    session.save(&project.kcap);
    project.put("a.rs", &format!("\u{feff}{}", PRESS.replace('\n', "\r\n").replace("    ", "\t")));
    project.put("src/b.rs", GRAFT);
    project.put("c.rs", PRUNE);
    project.put(".gitignore", "target\nfallen-apples/\n");
    project.put(
        "rows.py",
        "def rows(orchard):\n    return count(\n        orchard.trees, by=\"row\", skip_empty=True,\n    )\n",
    );
    import(&project.kcap);

    let expected = [
        ("config.toml", ".1."),
        ("a.rs", "1111"),
        ("src/b.rs", "1111"),
        (".gitignore", ".1"),
        ("c.rs", "1111"),
        ("frost.rs", "121"),
        ("rows.py", "1111"),
    ];
    for (file, expected) in expected {
        assert_eq!(project.authors(file), expected, "{file}");
    }
    let origin = &project.json(&["why", "rows.py:1"])["origins"][0];
    assert_eq!(
        (&origin["agent_id"], &origin["prompt"], &origin["task"]),
        (&json!("helper"), &json!("Set things up."), &json!("Count the rows."))
    );

    let moved = project.kcap.home().join("elsewhere");
    std::fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    assert_eq!(project.authors("frost.rs"), "121");
}

#[test]
fn a_much_edited_file_has_the_right_author_for_every_line() {
    let (mut project, mut random) = (Project::new(), StdRng::seed_from_u64(9));
    let mut sessions: Vec<_> = (1..=3).map(|number| project.session(number, "Tend the rows.")).collect();
    let mut lines = vec![("// The rows of the orchard, from the gate.\n".to_owned(), '.')];
    let text = |lines: &[(String, char)]| lines.iter().map(|(line, _)| line.as_str()).collect::<String>();
    for step in 0..90 {
        // The first line stays, as the context of an edit at the top.
        let (agent, at) = (random.random_range(0..4_usize), random.random_range(1..=lines.len()));
        let (end, author) = ((at + random.random_range(0..3)).min(lines.len()), ['1', '2', '3', '.'][agent]);
        let line = |part| (format!("    rows.water_the_row_{step}(tree_{part});\n"), author);
        let fresh: Vec<_> = (0..random.random_range(1..7)).map(line).collect();
        if let Some(session) = sessions.get_mut(agent) {
            let (old, new) = (text(&lines[at - 1..end]), text(&lines[at - 1..at]) + &text(&fresh));
            *session = session.clone().at(&project.tick()).edit(&project.path("rows.rs"), &old, &new);
        }
        lines.splice(at..end, fresh);
    }
    project.put("rows.rs", &text(&lines));
    sessions.into_iter().for_each(|session| drop(session.save(&project.kcap)));
    import(&project.kcap);

    assert_eq!(project.authors("rows.rs"), lines.iter().map(|(_, author)| author).collect::<String>());
    for (number, (_, author)) in (1..).zip(&lines).step_by(13) {
        let origin = &project.json(&["why", &format!("rows.rs:{number}")])["origins"][0];
        assert_eq!(origin["session_id"], json!(author.to_digit(10).map(session_id)), "line {number}");
    }
}

#[test]
fn the_dashboard_reads_only_tracked_files_and_only_for_the_owner() {
    let mut project = Project::new();
    let session = project.session(1, "Press <b>apples</b>.");
    project.agent_writes(session, "press.rs", PRESS).save(&project.kcap);
    std::os::unix::fs::symlink(project.kcap.write("diary", "private words"), project.path("link")).unwrap();
    project.commit("Press");
    project.put(".env", "private words");
    import(&project.kcap);

    let page = |scope: &str, root: &str, path: &str| {
        let request = project.kcap.request(Method::GET, "/why/file").query(&[("root", root), ("path", path)]);
        let (status, _, body) = http::send(request.bearer_auth(project.kcap.token(scope)));
        assert!(!body.contains("private words") && !body.contains("<b>"));
        (status, body.contains("strained_from"))
    };
    let (root, home) = (project.root.to_str().unwrap(), project.kcap.home().to_str().unwrap());
    assert_eq!(page("owner", root, "press.rs"), (200, true));
    assert_eq!(page("agent", root, "press.rs"), (403, false));
    for (root, path) in [(root, ".env"), (root, "link"), (root, "../diary"), (root, ".git/config"), (home, "diary")] {
        assert_eq!(page("owner", root, path), (404, false), "{path}");
    }

    let story = |query: &str| {
        let request = project.kcap.request(Method::GET, &format!("/sessions/{}/why?{query}", session_id(1)));
        let (status, _, body) = http::send(request.bearer_auth(project.kcap.token("owner")));
        (status, body.contains("apples") && !body.contains("<b>"))
    };
    assert_eq!(
        ["event=1", "event=99", "event=1&agent=a1", "event=x"].map(story),
        [(200, true), (404, false), (404, false), (400, false)]
    );
}
