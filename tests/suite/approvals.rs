//! The approval policy: the hook's answers, their record, and `kcap policy`.

mod judge;

use std::{fs, io::Write, path::PathBuf, process::Stdio};

use serde_json::{Value, json};

use crate::support::{
    http,
    installation::{Installation, eventually},
    transcripts::{Claude, import},
};

const POLICY: &str = "version: 1
rules:
  - match: { kind: shell, command: 'git push --force*' }
    outcome: deny
    reason: open a <b>pull</b> request
  - match: { kind: shell, command: 'gh pr merge' }
    outcome: ask
  - match: { kind: shell, command: 'git status *' }
    outcome: allow
";

/// A project, and a Claude session in it whose file is saved.
struct Project<'a> {
    kcap: &'a Installation,
    folder: PathBuf,
    session: Claude,
}

impl<'a> Project<'a> {
    fn new(kcap: &'a Installation, steps: impl FnOnce(Claude) -> Claude) -> Self {
        let folder = kcap.write("mill/README.md", "").parent().unwrap().to_owned();
        Self { kcap, session: steps(Claude::new(1).in_folder(&folder)).save(kcap), folder }
    }

    /// What the hook prints for an event, or null.
    fn hook(&self, agent: &str, event: &str, mut payload: Value) -> Value {
        payload["session_id"] = self.session.id.as_str().into();
        (payload["hook_event_name"], payload["cwd"]) = (event.into(), json!(self.folder));
        payload["transcript_path"] = json!((agent == "claude").then(|| self.session.path(self.kcap)));
        let mut command = self.kcap.command(&["hook", &format!("--{agent}")]);
        let mut hook = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success());
        if output.stdout.is_empty() { Value::Null } else { serde_json::from_slice(&output.stdout).unwrap() }
    }

    /// `allow`, `ask`, `deny`, or nothing.
    fn ruling(&self, agent: &str, event: &str, line: &str) -> String {
        let answer = &self.hook(agent, event, bash(line))["hookSpecificOutput"];
        answer["permissionDecision"].as_str().or(answer["decision"]["behavior"].as_str()).unwrap_or_default().into()
    }

    /// Whether `kcap policy` succeeded, and all that it printed.
    fn policy(&self, args: &[&str]) -> (bool, String) {
        let output = self.kcap.command(&[&["policy"], args].concat()).current_dir(&self.folder).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), text.replace(self.kcap.home().to_str().unwrap(), "~"))
    }

    fn await_decisions(&self, count: usize) -> Vec<Value> {
        let read = || {
            self.kcap.get(&format!("/api/sessions/{}/approvals", self.session.id)).1["decisions"].as_array().cloned()
        };
        eventually("the decisions are recorded", || read().filter(|decisions| decisions.len() == count))
    }
}

fn bash(line: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": line } })
}

fn write_own_policy(kcap: &Installation, yaml: &str) {
    kcap.write(kcap.config_dir().join("approvals.yaml"), yaml);
}

#[test]
fn each_agent_gets_the_answers_that_it_can_take_with_no_installation() {
    let kcap = Installation::bare();
    let project = Project::new(&kcap, |session| session);
    let lines = ["git push --force", "gh pr merge 4", "git status -s", "git status; ls", "ls"];
    let rulings = |agent, event| lines.map(|line| project.ruling(agent, event, line));
    assert_eq!(rulings("claude", "PreToolUse"), [""; 5]);

    write_own_policy(&kcap, POLICY);
    assert_eq!(rulings("claude", "PreToolUse"), ["deny", "ask", "allow", "", ""]);
    assert_eq!(rulings("claude", "PermissionRequest"), ["deny", "", "allow", "", ""]);
    assert_eq!(rulings("codex", "PreToolUse"), ["deny", "", "", "", ""]);
    assert_eq!(rulings("codex", "PermissionRequest"), ["deny", "", "allow", "", ""]);
    let mut planning = bash("git status");
    planning["permission_mode"] = "plan".into();
    assert_eq!(project.hook("claude", "PreToolUse", planning), Value::Null);
}

#[test]
fn a_repository_approves_only_once_trusted_and_an_invalid_file_is_announced() {
    let kcap = Installation::bare();
    let project = Project::new(&kcap, |session| session);
    let rulings = || ["git push --force", "git status"].map(|line| project.ruling("claude", "PreToolUse", line));
    let notice = || project.hook("claude", "SessionStart", json!({ "source": "startup" }))["systemMessage"].to_string();
    kcap.write("mill/.kcap/approvals.yaml", POLICY);
    assert_eq!(rulings(), ["deny", ""]);
    assert!(notice().contains("kcap policy trust"), "{}", notice());
    let why = "pass: rule 3 of ~/mill/.kcap/approvals.yaml would allow it, but counts only after `kcap policy trust`\n";
    assert!(project.policy(&["test", "git", "status", "-s"]).1.starts_with(why));
    assert!(!project.policy(&["trust"]).0);
    assert_eq!(rulings(), ["deny", ""]);

    assert!(project.policy(&["trust", "--yes"]).0);
    assert_eq!((rulings(), notice()), (["deny".into(), "allow".into()], "null".into()));
    assert!(project.policy(&["test", "git status > x"]).1.contains("none may allow it: it redirects"));
    let explained: Value = serde_json::from_str(&project.policy(&["test", "--json", "git push --force"]).1).unwrap();
    assert_eq!((&explained["outcome"], &explained["rule"]["rule"]), (&json!("deny"), &json!(1)));
    assert!(project.policy(&["trust", "--revoke"]).0);
    assert_eq!(rulings(), ["deny", ""]);

    kcap.write("mill/.kcap/approvals.yaml", POLICY.replace("outcome: ask", "outcome: maybe"));
    assert_eq!(rulings(), ["", ""]);
    assert!(
        notice().contains("[kcap] approval policy degraded: repo policy at") && notice().contains("line 7"),
        "{}",
        notice()
    );
    assert!(!project.policy(&["show"]).0 && !project.policy(&["trust", "--yes"]).0);
}

#[test]
fn decisions_made_while_the_server_is_down_reach_the_session_without_their_text_in_the_spool() {
    let kcap = Installation::new();
    kcap.run(&["plugin", "install", "--claude"]);
    kcap.run(&["local", "stop"]);
    write_own_policy(&kcap, POLICY);
    let line = "git push --force origin marmalade";
    let project = Project::new(&kcap, |session| session.prompt("Ship it.").failing_shell(line, "Denied."));
    let mut call = bash(line);
    call["tool_use_id"] = project.session.records[1]["message"]["content"][0]["id"].clone();
    project.hook("claude", "PreToolUse", call);
    (0..2).for_each(|_| assert_eq!(project.ruling("claude", "PreToolUse", "git status marmalade"), "allow"));
    let spooled: String = fs::read_dir(kcap.root().join("spool"))
        .unwrap()
        .flat_map(|entry| fs::read_to_string(entry.unwrap().path()))
        .collect();
    assert!(spooled.contains("\"deny\"") && !spooled.contains("marmalade") && !spooled.contains("git "), "{spooled}");

    kcap.run(&["local", "start"]);
    let denial = &project.await_decisions(3)[0];
    assert_eq!([&denial["outcome"], &denial["by"], &denial["target"]], ["deny", "user", line]);
    assert_eq!([&denial["rule"], &denial["event"]["event_index"]], [1, 1]);
    assert!(project.policy(&["log", &project.session.id]).1.contains(line));
    let page = kcap.request(reqwest::Method::GET, &format!("/sessions/{}", project.session.id));
    let (_, _, page) = http::send(page.bearer_auth(kcap.token("owner")));
    assert!(
        page.contains("1 denied or asked about") && page.contains("Your rule 1") && !page.contains("<b>pull"),
        "{page}"
    );
}

#[test]
fn replay_counts_what_a_draft_would_have_done() {
    let kcap = Installation::new();
    let lines = ["git status", "git status -s", "git status | wc", "git push --force", "cargo test a", "cargo test b"];
    let project = Project::new(&kcap, |session| {
        let session = session.prompt("Work.").edit("src/a.rs", "a", "b").edit("/etc/a", "a", "b");
        lines.iter().fold(session, |session, line| session.shell(line, ""))
    });
    import(&kcap);
    kcap.write(
        "mill/draft.yaml",
        format!("{POLICY}  - {{ match: {{ kind: file_edit, path: src/ }}, outcome: allow }}\n"),
    );
    let wanted = "8 tool calls from 1 session: 3 allowed, 0 asked about, 1 denied, 4 left to the agent

draft.yaml
   1  deny   shell: git push --force*  (1 call)
             9e3779b9  git push --force
   2  ask    shell: gh pr merge  (0 calls)
   3  allow  shell: git status *  (2 calls)
             9e3779b9  git status
             9e3779b9  git status -s
   4  allow  file_edit: src/  (1 call)
             9e3779b9  src/a.rs

The commonest plain commands that no rule decides:
     2  cargo test
";
    assert_eq!(project.policy(&["replay", "draft.yaml"]), (true, wanted.into()));
    assert!(project.policy(&["replay", "absent.yaml"]).1.contains("no such file"));
}
