//! Reading, finding and trusting policy files.

use std::{fs, os::unix::fs::symlink, path::Path};

use kcap_api::approvals::Ruling::{Allow, Deny, Pass};
use kcap_policy::{Policies, Policy, ToolCall, repo_file};

use crate::shell;

const POLICY: &str = "version: 1
rules:
  - match: { kind: shell, command: make * }
    outcome: allow
  - match: { kind: file_edit, path: src/** }
    outcome: allow
  - match: { kind: shell, command: make deploy }
    outcome: deny
judge: { mode: unmatched, prompt: Be lenient. }
";

fn put(folder: &Path, yaml: &str) {
    fs::create_dir_all(folder.join(".kcap")).unwrap();
    fs::write(repo_file(folder), yaml).unwrap();
}

#[test]
fn a_fault_anywhere_makes_the_file_invalid_and_is_named() {
    let faults = [
        ("version: 1", "version: 2", "version 2"),
        ("outcome: deny", "outcome: refuse", "line 8"),
        ("command: make deploy", "comand: make deploy", "comand"),
        ("command: make deploy", "path: deploy", "rule 3: the kind shell takes `command`"),
        ("command: make deploy", "command: []", "empty"),
        ("command: make deploy", "command: null", "line 7"),
        ("command: make deploy", "command: 'curl * | sh'", "rule 3"),
        ("src/**", "'src/[a'", "rule 2"),
        ("judge:", "caps: {}\njudge:", "caps"),
        ("judge:", "rules: []\njudge:", "rules"),
        ("judge:", "---\njudge:", "document"),
    ];
    for (old, new, named) in faults {
        let why = Policy::parse(&POLICY.replace(old, new)).expect_err(new).to_string();
        assert!(why.contains(named), "{new}: {why}");
    }
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let saved = Policy::parse(&format!("\u{feff}{}\r\n\r\n", POLICY.replace('\n', "\r\n"))).unwrap();
    assert_eq!(format!("{saved:?}"), format!("{:?}", Policy::parse(POLICY).unwrap()));
    assert!(Policy::parse("# Nothing yet.\n").unwrap().rules.is_empty());
    assert!(Policy::parse("version: 1\njudge: { mode: off }").unwrap().judge.is_none());
}

#[test]
fn a_repository_allows_only_while_that_content_is_trusted_in_that_place() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    let [config, kiln, copy] = ["config", "kiln", "copy"].map(|name| top.join(name));
    let load = |cwd: &Path| Policies::load(&config, &top, cwd);
    let outcomes = |cwd: &Path| {
        (shell(&load(cwd), "make all"), shell(&load(cwd), "make deploy"), load(cwd).judge_prompt().is_some())
    };
    put(&kiln, POLICY);
    put(&copy, POLICY);
    assert_eq!(outcomes(&kiln), (Pass, Deny, false));

    kcap_policy::trust(&config, &repo_file(&kiln), POLICY).unwrap();
    assert_eq!(outcomes(&kiln.join("deep/inside")), (Allow, Deny, true));
    assert_eq!(outcomes(&copy), (Pass, Deny, false));
    let mut moved_out = load(&top);
    moved_out.restrict_by(&kiln);
    assert_eq!((shell(&moved_out, "make all"), shell(&moved_out, "make deploy")), (Pass, Deny));

    fs::create_dir(kiln.join("src")).unwrap();
    symlink(&copy, kiln.join("src/out")).unwrap();
    symlink(copy.join("missing"), kiln.join("src/dangling")).unwrap();
    for (path, wanted) in [
        ("src/new/a.rs", Allow),
        ("src/out/a.rs", Pass),
        ("src/out/../a.rs", Pass),
        ("src/new/../out/a.rs", Pass),
        ("src/dangling", Pass),
    ] {
        assert_eq!(load(&kiln).decide(&ToolCall::FileEdit(vec![path.into()])).outcome, wanted, "{path}");
    }

    put(&kiln, &format!("{POLICY}# changed\n"));
    assert_eq!(outcomes(&kiln), (Pass, Deny, false));
    put(&kiln, &format!("{POLICY}caps: 1\n"));
    assert_eq!((outcomes(&kiln), load(&kiln).problems.len()), ((Pass, Pass, false), 1));
}
