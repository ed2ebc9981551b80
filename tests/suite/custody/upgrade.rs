//! Upgrading, between stand-in builds: scripts that claim a version and otherwise run the real binary. The upgrade
//! between two real builds is in `tests/operations`.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{found, raw};
use crate::{
    lifecycle::{event, events},
    support::{
        installation::{Installation, KCAP, eventually},
        transcripts::{Claude, import},
    },
};

/// With it the server migrates and starts, and then cannot write its tokens.
pub const BROKEN: &str = r#"[ "$1 $2" = "local serve" ] && export KCAP_CONFIG_DIR=/dev/null/config"#;

pub fn build(kcap: &Installation, version: &str, quirk: &str) -> PathBuf {
    build_claiming(kcap, quirk, |identity| identity["version"] = version.into())
}

fn build_claiming(kcap: &Installation, quirk: &str, claim: impl FnOnce(&mut Value)) -> PathBuf {
    let real = kcap.home().join("real-kcap");
    if !real.exists() && fs::hard_link(kcap.binary(), &real).is_err() {
        std::os::unix::fs::symlink(KCAP, &real).unwrap();
    }
    let mut identity = kcap.json(&["local", "build"]);
    claim(&mut identity);
    let script = format!(
        "#!/bin/sh\n[ \"$1 $2\" = 'local build' ] && exec echo '{identity}'\n{quirk}\nexec '{}' \"$@\"\n",
        real.display()
    );
    kcap.write("builds/kcap", script)
}

/// The exit code and the events.
fn upgrade(kcap: &Installation, flags: &[&str]) -> (i32, Vec<Value>) {
    let output = kcap.output(&[&["local", "upgrade", "--json"], flags].concat());
    (output.status.code().unwrap(), events(&output))
}

fn names(events: &[Value]) -> String {
    events.iter().map(|event| event["event"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn version(kcap: &Installation) -> String {
    kcap.json(&["local", "build"])["version"].as_str().unwrap().to_owned()
}

#[test]
fn an_upgrade_moves_only_forward_tells_builds_apart_and_keeps_agents_recording() {
    let kcap = Installation::bare();
    assert_eq!(event(&upgrade(&kcap, &[]).1, "nothing_to_do")["reason"], "not_installed");
    assert_eq!(upgrade(&kcap, &["--if-installed"]), (3, vec![]));
    kcap.write(".claude/settings.json", "{}");
    kcap.setup(&["--no-embeddings", "--skip-import"]);
    let idle = kcap.output(&["local", "upgrade"]);
    assert_eq!(idle.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&idle.stdout).contains("cargo run --release -- local upgrade"));

    let from = ["--from", "builds/kcap"];
    build(&kcap, "98.0.0", "");
    assert!(kcap.program("tar").args(["czf", "release.tar.gz", "builds"]).status().unwrap().success());
    let (code, events) = upgrade(&kcap, &["--from", "release.tar.gz"]);
    let expected = "upgrade_planned unpacked verified stopping stopped snapshot_taken switched starting ready upgraded";
    assert_eq!((code, names(&events).as_str()), (0, expected));
    assert_eq!(event(&events, "upgraded")["from_version"], env!("CARGO_PKG_VERSION"));
    kcap.run(&["local", "verify", kcap.root().join("data/snapshots/before-upgrade.kcap").to_str().unwrap()]);
    let session = Claude::new(1).prompt("Tie in the vine").save(&kcap);
    eventually("the session is recorded", || (raw(&kcap, &session.id) == session.lines()).then_some(()));

    let reason = |flags: &[&str]| event(&upgrade(&kcap, flags).1, "nothing_to_do")["reason"].clone();
    assert_eq!(reason(&from), "current");
    for older in ["97.9.9", "98.0.0-rc.1"] {
        build(&kcap, older, "");
        assert_eq!(reason(&from), "stack_newer");
    }
    build_claiming(&kcap, "", |identity| drop(identity["schema"]["migrations"].as_array_mut().unwrap().pop()));
    assert_eq!(reason(&from), "stack_newer");
    build_claiming(&kcap, "", |identity| identity["schema"]["migrations"][0][1] = json!("rewritten"));
    kcap.write("notes.txt", "not a program");
    for refused in ["builds/kcap", "notes.txt", "missing"] {
        let (code, events) = upgrade(&kcap, &["--from", refused]);
        assert_eq!((code, &event(&events, "failed")["code"]), (1, &json!("verification_failed")), "{refused}");
    }

    kcap.run(&["local", "stop"]);
    build(&kcap, "98.0.0", "# another build of the same version");
    assert_eq!(upgrade(&kcap, &from).0, 0);
    assert_eq!(kcap.status()["condition"], "stopped");
    assert_eq!(fs::read_dir(kcap.root().join("bin")).unwrap().count(), 1);
}

#[test]
fn a_build_that_does_not_come_up_is_rolled_back() {
    let kcap = Installation::new();
    let session = Claude::new(1).prompt("Lime the walnut").save(&kcap);
    import(&kcap);
    build(&kcap, "98.0.0", BROKEN);
    let (code, events) = upgrade(&kcap, &["--from", "builds/kcap"]);
    assert!(names(&events).ends_with("switched starting rolling_back rolled_back failed"), "{events:?}");
    let failed = event(&events, "failed");
    assert_eq!((code, &failed["code"], &failed["switched"]), (1, &json!("start_failed"), &json!(false)));
    assert_eq!((version(&kcap).as_str(), &kcap.status()["condition"]), (env!("CARGO_PKG_VERSION"), &json!("ready")));
    assert_eq!((raw(&kcap, &session.id), found(&kcap, "walnut")), (session.lines(), vec![session.id]));
}
