//! Model providers, background descriptions, the judge, and the lessons that come of it.

mod background;
mod judging;
mod lessons;
mod model;
mod providers;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use self::model::Model;
use crate::support::{
    installation::{Installation, eventually},
    transcripts::Claude,
};

/// An installation that asks a stand-in for an OpenAI-compatible server.
fn with_model(flags: &[&str]) -> (Installation, Model) {
    let (kcap, model) = (Installation::new(), Model::start());
    let url = model.url("/v1");
    kcap.run(&[&["local", "intelligence", "compatible", "--url", &url, "--model", "small"], flags].concat());
    (kcap, model)
}

/// Its events are: 0 the prompt, 1 and 2 an edit, 3 and 4 a test run, 5 the reply.
fn pruning(number: u32) -> Claude {
    Claude::new(number)
        .prompt("Make the pruner skip young trees.")
        .edit("/work/orchard/src/prune.rs", "cut(tree)", "if tree.age > 3 { cut(tree) }")
        .shell("cargo test", "test result: ok. 12 passed")
        .reply("Young trees are skipped now, and the tests pass.")
}

/// Every judged question of an eval's result.
fn answers(result: &Value) -> Vec<&Value> {
    let categories = result["categories"].as_array().unwrap();
    categories.iter().flat_map(|category| category["questions"].as_array().unwrap()).collect()
}

fn wait_for_descriptions(kcap: &Installation) {
    eventually("sessions are described", || (kcap.get("/api/intelligence").1["sessions_waiting"] == 0).then_some(()));
}

fn kill_and_restart(kcap: &Installation) {
    let pid = kcap.status()["server_pid"].as_i64().unwrap();
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    eventually("the server is gone", || kcap.status()["server_pid"].is_null().then_some(()));
    kcap.run(&["local", "start"]);
}
