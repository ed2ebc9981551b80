//! Uninstalling.

use std::fs;

use super::raw;
use crate::support::{
    installation::Installation,
    transcripts::{Claude, import},
};

const THEIRS: &str = "{\n  \"theme\": \"dark\"\n}\n";

#[test]
fn uninstalling_keeps_the_data_until_told_and_takes_nothing_of_the_users() {
    let mut kcap = Installation::bare();
    // A root that the user chose, and keeps things of their own in.
    let usual_root = kcap.root();
    kcap.set_env("KCAP_LOCAL_ROOT", kcap.home().join("tools"));
    fs::rename(usual_root, kcap.root()).unwrap();
    let (settings, theirs) = (kcap.write(".claude/settings.json", THEIRS), kcap.write("tools/bin/prune", "mine"));
    kcap.setup(&["--no-embeddings"]);
    let session = Claude::new(1).prompt("Wrap the figs").save(&kcap);
    import(&kcap);
    let (url, link) = (kcap.url(), kcap.home().join(".local/bin/kcap"));

    kcap.run(&["local", "uninstall"]);
    assert_eq!(fs::read_to_string(&settings).unwrap(), THEIRS);
    assert!(!kcap.binary().exists() && link.symlink_metadata().is_err());
    assert_eq!((&kcap.status()["condition"], &kcap.status()["server_pid"]), (&"uninstalled".into(), &().into()));
    assert!(kcap.fail(&["sessions"]).contains("uninstalled"));

    kcap.setup(&["--no-embeddings", "--skip-import"]);
    assert_eq!((kcap.url(), raw(&kcap, &session.id)), (url, session.lines()));
    assert_ne!(fs::read_to_string(&settings).unwrap(), THEIRS);
    assert!(kcap.fail(&["local", "uninstall", "--purge"]).contains("--yes"));
    assert!(kcap.fail(&["uninstall", "--yes"]).contains("--purge-local"));
    assert_eq!(kcap.status()["condition"], "ready");

    assert_eq!(kcap.json(&["uninstall", "--yes", "--purge-local", "--json"])["data_deleted"], true);
    let find = kcap.program("find").args([".", "!", "-type", "d"]).output().unwrap();
    let mut left: Vec<_> =
        String::from_utf8(find.stdout).unwrap().lines().map(|file| kcap.home().join(&file[2..])).collect();
    left.sort();
    assert_eq!(left, [session.path(&kcap), settings.clone(), theirs]);
    assert_eq!(fs::read_to_string(&settings).unwrap(), THEIRS);
}
