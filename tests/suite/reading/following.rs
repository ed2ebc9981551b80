//! `kcap tail`.

use std::{
    fs::{self, File},
    process::{Child, Stdio},
};

use insta::assert_snapshot;
use serde_json::Value;

use super::orchard;
use crate::support::{
    installation::{Installation, eventually},
    transcripts::import,
};

/// A tail that writes to a file in HOME, and ends with the test.
struct Tail(Child);

impl Tail {
    fn start(kcap: &Installation, file: &str, args: &[&str]) -> Self {
        let file = File::create(kcap.home().join(file)).unwrap();
        Self(kcap.command(args).stdout(file).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn tail_shows_the_last_events_then_follows_across_a_restart_without_gap_or_repeat() {
    let (kcap, pruning) = orchard();
    let once_it_has = |file: &str, text: &str| {
        let read = || fs::read_to_string(kcap.home().join(file)).ok();
        eventually(text, || read().filter(|read| read.contains(text) && read.ends_with('\n')))
    };
    let mut one = Tail::start(&kcap, "one", &["tail", &pruning.id[..8], "-n", "3"]);
    let _all = Tail::start(&kcap, "all", &["tail", "--json"]);
    once_it_has("one", "All twelve pass.");
    once_it_has("all", "ready");

    let pruning = pruning.prompt("And the quinces?").save(&kcap);
    import(&kcap);
    kcap.run(&["local", "restart"]);
    let pruning = pruning.failing_shell("prune quinces", "no such row").reply("There are no quinces.").save(&kcap);
    import(&kcap);

    let frames = once_it_has("all", "There are no quinces.");
    let frames = frames.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events = frames.flat_map(|frame| frame["events"].as_array().cloned().unwrap_or_default());
    assert_eq!(events.map(|event| event["index"].as_i64().unwrap()).collect::<Vec<_>>(), [10, 11, 12, 13]);

    once_it_has("one", "There are no quinces.");
    kcap.run(&["disable", &pruning.id, "--yes"]);
    assert_snapshot!("tail", once_it_has("one", "(deleted)"));
    assert!(one.0.wait().unwrap().success());
}
