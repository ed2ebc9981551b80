//! Lists, searches, recaps and reports, as people see them.

use std::process::Stdio;

use insta::assert_snapshot;

use super::orchard;
use crate::support::{
    installation::Installation,
    transcripts::{Claude, import, session_id},
};

#[test]
fn sessions_fit_the_terminal_and_their_ids_and_cursors_lead_on() {
    let (mut kcap, _) = orchard();
    assert_snapshot!("sessions", kcap.run(&["sessions"]));
    assert_snapshot!("sessions_none", kcap.run(&["sessions", "--all", "--repo", "nowhere"]));

    for command in [&["sessions", "--all"][..], &["search", "pear"], &["usage"]] {
        assert!(kcap.fail(&[command, &["--agent", "claud"]].concat()).contains("from claude, codex"));
        kcap.run(&[command, &["--agent", "gemini"]].concat());
    }

    let first = kcap.run(&["sessions", "--all", "--limit", "2"]);
    let more: Vec<_> = first.lines().last().unwrap().strip_prefix("More: kcap ").unwrap().split(' ').collect();
    let rest = kcap.run(&more);
    let id = rest.lines().nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(kcap.json(&["recap", id, "--json"])["session_id"], session_id(1));

    kcap.set_env("COLUMNS", "60");
    for args in [&["sessions", "--all"][..], &["search", "剪定"], &["recap", &session_id(2)], &["usage"]] {
        let printed = kcap.run(args);
        assert!(printed.lines().all(|line| console::measure_text_width(line) <= 60), "{printed}");
    }
}

#[test]
fn a_session_reads_at_every_depth_without_steering_the_terminal() {
    let (mut kcap, pruning) = orchard();
    let id = &pruning.id[..8];
    assert_snapshot!("recap", kcap.run(&["recap", id]));
    assert_snapshot!("recap_per_turn", kcap.run(&["recap", id, "--per-turn"]));
    assert_snapshot!("recap_turn", kcap.run(&["recap", id, "--get-turn", "0"]));
    assert_snapshot!("recap_repo", kcap.run(&["recap", "--repo", "acme/cider"]));
    assert_snapshot!("errors", kcap.run(&["errors", id]));
    assert!(kcap.fail(&["recap", id, "--get-turn", "7"]).contains("turns are 0 to 1"));

    let fork = pruning.fork(4).prompt("Now the plums").reply("Plums are done.").save(&kcap);
    import(&kcap);
    let chain = kcap.run(&["recap", &fork.id, "--chain", "--full"]);
    assert_eq!(["All twelve pass.", "Plums are done."].map(|reply| chain.matches(reply).count()), [1, 1], "{chain}");

    let latest = String::from_utf8(kcap.output(&["errors"]).stderr).unwrap();
    assert_eq!(latest, format!("Using the latest session, {}.\n", &session_id(3)[..8]));
    kcap.set_env("CODEX_THREAD_ID", session_id(2));
    assert_eq!(kcap.json(&["export", "--json"])["session_id"], session_id(2));
}

#[test]
fn search_takes_exclusions_and_flags_in_any_order() {
    let (kcap, pruning) = orchard();
    assert_snapshot!("search", kcap.run(&["search", "pear", "rows", "--agent", "claude", "--facets"]));
    assert_snapshot!("search_within", kcap.run(&["search", "cargo", "--session", &pruning.id]));
    for args in [["pear", "-harvest", "--json", "--limit=5"], ["--json", "-harvest", "--", "pear"]] {
        let found = kcap.json(&[&["search"], &args[..]].concat());
        assert_eq!((&found["total"], &found["hits"][0]["session_id"]), (&1.into(), &pruning.id.as_str().into()));
    }
    assert!(kcap.fail(&["search", "pear", "--jsno"]).contains("--json"));
    assert!(kcap.run(&["context", "pear", "harvest", "--tokens", "300"]).contains("Press the pear harvest"));
}

#[test]
fn usage_never_shows_an_unpriced_model_as_free_nor_a_name_as_a_formula() {
    let (mut kcap, _) = orchard();
    let as_of = kcap.json(&["usage", "--json"])["prices_as_of"].as_str().unwrap().to_owned();
    assert_snapshot!("usage", kcap.run(&["usage", "--by", "model"]).replace(&as_of, "DATE"));
    assert_snapshot!("usage_csv", kcap.run(&["usage", "--by", "branch", "--then-by", "day", "--csv"]));

    kcap.set_env("TZ", "Pacific/Pago_Pago");
    assert_eq!(kcap.json(&["usage", "--json"])["rows"][0]["key"], "2026-05-31");
    let since = kcap.json(&["usage", "--json", "--tz", "UTC", "--since", "2026-06-02"]);
    assert_eq!(since["total"]["calls"], 1);
}

#[test]
fn commands_cover_the_repository_that_they_run_in() {
    let kcap = Installation::new();
    assert!(kcap.run(&["sessions"]).contains("kcap import"));
    let git = |args: &[&str]| assert!(kcap.program("git").args(args).output().unwrap().status.success());
    for (number, name) in [(1, "cloned"), (2, "lonely"), (3, "rewritten")] {
        git(&["init", name]);
        match name {
            "cloned" => git(&["-C", name, "remote", "add", "origin", "https://example.com/acme/cloned.git"]),
            "rewritten" => {
                git(&["-C", name, "remote", "add", "origin", "short:old/rewritten"]);
                git(&["-C", name, "config", "url.https://example.com/new/.insteadOf", "short:old/"]);
            }
            _ => {}
        }
        Claude::new(number)
            .in_folder(kcap.home().join(name))
            .prompt(&format!("Water {name}"))
            .reply("Done.")
            .save(&kcap);
    }
    import(&kcap);
    let inside = |name: &str, args: &[&str]| {
        let folder = kcap.write(format!("{name}/src/lib.rs"), "");
        String::from_utf8(kcap.command(args).current_dir(folder.parent().unwrap()).output().unwrap().stdout).unwrap()
    };
    for name in ["cloned", "lonely", "rewritten"] {
        let listed = inside(name, &["sessions", "--all"]);
        assert!(listed.lines().count() == 2 && listed.ends_with(&format!("Water {name}\n")), "{listed}");
    }
    assert_eq!(
        inside("cloned", &["search", "lonely"]),
        "Nothing matches in acme/cloned. Add `--repo all` to see 1 session elsewhere.\n"
    );
}

#[test]
fn completions_know_the_flags_and_a_closed_pipe_is_no_error() {
    let kcap = Installation::bare();
    for shell in ["bash", "zsh", "fish"] {
        assert!(kcap.run(&["completions", shell]).contains("get-turn"));
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = kcap.command(&["completions", "bash"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
