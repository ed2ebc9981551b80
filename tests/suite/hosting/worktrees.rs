//! Agents' worktrees.

use std::{fs, os::unix::fs::PermissionsExt};

use super::{Agent, assert_has, git, hosting};

#[test]
fn a_worktree_with_work_in_it_is_never_removed_unasked_and_its_repository_runs_nothing() {
    let kcap = hosting();
    kcap.write("repo/src/kept.txt", "one\n");
    kcap.write("repo/.gitattributes", "*.txt filter=own diff=own\n");
    let repo = kcap.home().join("repo");
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
        git(&kcap, &repo, args);
    }
    let ran = kcap.home().join("ran");
    let hook = kcap.write("repo/.git/hooks/post-checkout", format!("#!/bin/sh\ntouch {}\n", ran.display()));
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
    let settings = fs::read(repo.join(".git/config")).unwrap();
    for key in ["filter.own.clean", "filter.own.smudge", "diff.own.textconv", "diff.external", "core.fsmonitor"] {
        git(&kcap, &repo, &["config", key, hook.to_str().unwrap()]);
    }

    let start = || Agent::start(&kcap, &["--worktree", "--cwd", "repo/src"]);
    start().run("rm", &[]);
    assert!(!repo.join(".kcap").exists());
    let (busy, merged, kept) = (start(), start(), start());
    assert_eq!(busy.cwd, repo.join(format!(".kcap/worktrees/{}/src", busy.id)));

    busy.send("a", "@write --new.txt fresh");
    busy.becomes("waiting");
    busy.run("answer", &["yes"]);
    busy.becomes("idle");
    assert_eq!(fs::metadata(busy.cwd.join("--new.txt")).unwrap().permissions().mode() & 0o777, 0o644);
    assert_has(&busy.fail("rm", &[]), "holds 1 uncommitted file;");
    assert_eq!(busy.get("")["state"], "idle");
    fs::write(busy.cwd.join("kept.txt"), "two\n").unwrap();
    let diff = busy.run("diff", &[]);
    ["+++ b/src/--new.txt", "+fresh", "-one\n+two"].into_iter().for_each(|part| assert_has(&diff, part));
    assert!(!ran.exists());

    fs::write(repo.join(".git/config"), settings).unwrap();
    assert_eq!(git(&kcap, &repo, &["status", "--porcelain"]), "");
    assert_has(&git(&kcap, &busy.cwd, &["status", "--porcelain"]), "?? src/--new.txt");
    for agent in [&busy, &merged] {
        git(&kcap, &agent.cwd, &["commit", "--allow-empty", "-am", &agent.id]);
    }
    assert_has(&busy.fail("rm", &[]), "1 uncommitted file and 1 unmerged commit");
    assert_has(&busy.run("diff", &["--stat"]), "src/kept.txt");
    busy.run("rm", &["--force"]);
    assert_has(&merged.fail("rm", &[]), "holds 1 unmerged commit");
    assert_has(&merged.fail("rm", &[]), "discard it with --force");
    git(&kcap, &repo, &["merge", &format!("kcap/{}", merged.id)]);
    merged.run("rm", &[]);
    assert_eq!(git(&kcap, &repo, &["branch", "--list", "kcap/*"]).trim(), format!("+ kcap/{}", kept.id));
    assert_eq!(busy.recorded("").0, 200);

    fs::write(kept.cwd.join("draft"), "unsaved").unwrap();
    let removed = kcap.run(&["uninstall", "--yes", "--purge-local", "--json"]);
    assert_has(&removed, &format!(".kcap/worktrees/{}", kept.id));
    assert!(kept.cwd.join("draft").exists());
}

#[test]
fn ignored_work_and_an_inner_worktree_are_kept_but_what_a_build_made_is_not() {
    let kcap = hosting();
    kcap.write("repo/.gitignore", ".env\ndata/\nnode_modules/\n*.pyc\n");
    let repo = kcap.home().join("repo");
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
        git(&kcap, &repo, args);
    }
    let outer = Agent::start(&kcap, &["--worktree", "--cwd", "repo"]);
    let inner = Agent::start(&kcap, &["--worktree", "--cwd", outer.cwd.to_str().unwrap()]);
    let draft = kcap.write(inner.cwd.join("draft"), "unsaved");
    for flags in [&[][..], &["--force"]] {
        assert_has(&outer.fail("rm", flags), &format!("`kcap agent rm {}` comes first", inner.id));
    }
    assert!(draft.exists());
    inner.run("rm", &["--force"]);

    let files = [".env", "data/results.csv", "node_modules/pad/index.js", "main.pyc"];
    let [settings, results, ..] = files.map(|name| kcap.write(outer.cwd.join(name), "text"));
    assert_has(&outer.fail("rm", &[]), "holds work that git ignores (.env, data/); move out");
    fs::remove_file(settings).unwrap();
    fs::remove_dir_all(results.parent().unwrap()).unwrap();
    outer.run("rm", &[]);
    assert!(!outer.cwd.exists());
}

#[test]
fn the_users_own_filters_still_fill_a_worktree_as_git_lfs_does() {
    let kcap = hosting();
    kcap.write(".gitconfig", "[filter \"big\"]\nclean = tr A-Z a-z\nsmudge = tr a-z A-Z\nrequired = true\n");
    kcap.write("repo/.gitattributes", "*.bin filter=big\n");
    kcap.write("repo/map.bin", "WHOLE\n");
    let repo = kcap.home().join("repo");
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
        git(&kcap, &repo, args);
    }
    assert_eq!(git(&kcap, &repo, &["show", "HEAD:map.bin"]), "whole\n");
    let agent = Agent::start(&kcap, &["--worktree", "--cwd", "repo"]);
    assert_eq!(fs::read_to_string(agent.cwd.join("map.bin")).unwrap(), "WHOLE\n");
    agent.run("rm", &[]);
}
