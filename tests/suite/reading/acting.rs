//! Renaming, deleting, saving and reopening a session.

use std::{fs, os::unix::fs::PermissionsExt};

use super::orchard;
use crate::support::transcripts::{Claude, import, session_id};

#[test]
fn commands_that_change_a_session_never_guess_which() {
    let (mut kcap, pruning) = orchard();
    assert!(kcap.fail(&["disable", "--yes"]).contains("name one"));
    assert!(kcap.fail(&["set-title", "Pears"]).contains("--session ID"));
    assert!(kcap.fail(&["disable", &pruning.id]).contains("add --yes"));
    kcap.set_env("CLAUDE_CODE_SESSION_ID", &pruning.id);
    kcap.set_env("CODEX_THREAD_ID", session_id(3));
    assert!(kcap.fail(&["disable", "--yes"]).contains("inside both"));
    kcap.unset_env("CODEX_THREAD_ID");

    assert_eq!(kcap.run(&["set-title", "Prune", "pears"]), "Title set: Prune pears\n");
    assert_eq!(kcap.run(&["set-title", "--auto", "Other"]), "The session keeps its title: Prune pears\n");
    assert_eq!(kcap.run(&["disable"]), format!("Deleted {}. It will not be recorded again.\n", pruning.id));
    import(&kcap);
    assert_eq!(kcap.json(&["sessions", "--all", "--json"])["total"], 2);
}

#[test]
fn export_writes_a_private_file_and_a_failure_leaves_it_alone() {
    let (kcap, pruning) = orchard();
    kcap.run(&["export", &pruning.id, "-o", "saved.jsonl"]);
    assert!(kcap.fail(&["export", "ffffffff", "-o", "saved.jsonl"]).contains("no session"));
    let file = kcap.home().join("saved.jsonl");
    assert_eq!(fs::read_to_string(&file).unwrap().lines().collect::<Vec<_>>(), pruning.lines());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn resume_runs_the_agent_in_the_sessions_folder_or_says_what_is_gone() {
    let (mut kcap, pruning) = orchard();
    assert_eq!(kcap.run(&["resume", "--print"]), format!("cd /work/cider && codex resume {}\n", session_id(3)));

    let programs = kcap.home().join("programs");
    let folder = kcap.write("my orchard/notes", "").parent().unwrap().to_owned();
    let session = Claude::new(5).in_folder(&folder).prompt("Graft").reply("Grafted.").save(&kcap);
    import(&kcap);
    kcap.set_env("PATH", &programs);
    assert!(kcap.fail(&["resume", &pruning.id]).contains("/work/orchard, is gone"));
    assert!(kcap.fail(&["resume", &session.id]).contains("`claude` is not on your PATH"));

    let agent = kcap.write("programs/claude", "#!/bin/sh\necho \"$(pwd -P): $*\"\n");
    fs::set_permissions(agent, fs::Permissions::from_mode(0o755)).unwrap();
    let ran = kcap.run(&["resume", &session.id[..8], "--", "--verbose"]);
    assert_eq!(ran, format!("{}: --resume {} --verbose\n", folder.display(), session.id));
}
