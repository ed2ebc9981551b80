//! Flows, with the scripted agent as the reviewer and as whatever agents start.

mod access;
mod agents;
mod definitions;
mod reviews;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    hosting::install_agent,
    mcp::client::{Mcp, checkout},
    support::installation::{Installation, eventually},
};

const CLEAN: &str = r#"@mcp kcap_review submit_review_result {"kind": "clean"}"#;

/// An installation with flows on, the scripted agent as Gemini, and a repository with one commit.
struct Desk {
    kcap: Installation,
    project: PathBuf,
}

impl Desk {
    fn new() -> Self {
        let kcap = Installation::new();
        install_agent(&kcap, "gemini");
        let desk = Self { project: checkout(&kcap, "orchard"), kcap };
        desk.write("prune.txt", "Prune in June.\n");
        desk.git(&["add", "."]);
        desk.git(&["commit", "--quiet", "--message", "Begin"]);
        desk.kcap.run(&["flows", "on"]);
        desk
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.kcap.write(Path::new("orchard").join(path), content);
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = self.kcap.program("git");
        git.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]).args(args);
        let output = git.current_dir(&self.project).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The flows server as Claude Code starts it in the repository.
    fn driver(&self) -> Mcp {
        Mcp::spawn(self.kcap.command(&["mcp", "flows", "--driver", "claude"]).current_dir(&self.project))
    }

    fn define(&self, name: &str, yaml: &str) {
        self.kcap.write(format!(".config/kcap-local/flows/{name}"), yaml);
    }

    /// What the reviewer of the next round of `code-review` is to do.
    fn script(&self, steps: &[&str]) {
        self.define("code-review.yaml", &json!({"version": 1, "instructions": steps.join("\n")}).to_string());
    }

    fn flow(&self, id: &str) -> Value {
        self.kcap.json(&["flows", "show", id, "--json"])
    }

    fn view(&self, id: &str) -> PathBuf {
        self.kcap.root().join("data/reviews").join(id).join("view")
    }

    /// The requests of one method that the scripted agents got.
    fn requests(&self, method: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.kcap.home().join("agent-log.jsonl")).unwrap_or_default();
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        requests.filter(|request| request["method"] == method).collect()
    }

    /// The hosted agent of a flow's last round, once it has started.
    fn reviewer(&self, id: &str) -> String {
        eventually("a reviewer", || Some(self.flow(id)["rounds"].as_array()?.last()?["agent"].as_str()?.to_owned()))
    }

    #[track_caller]
    fn await_state(&self, agent: &str, state: &str) {
        eventually(state, || (self.kcap.get(&format!("/api/hosted/{agent}")).1["state"] == state).then_some(()));
    }
}

fn review() -> Value {
    json!({"definition_id": "code-review", "context": "I moved the pruning."})
}

/// `arguments` with some more.
fn with(mut arguments: Value, more: Value) -> Value {
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}

/// The text of a call that must succeed.
fn said(mcp: &mut Mcp, tool: &str, arguments: Value) -> String {
    mcp.blocks(tool, arguments, false).remove(0)
}

fn id_in(answer: &str) -> String {
    answer.lines().find_map(|line| line.strip_prefix("flow_run_id: ")).unwrap().to_owned()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
