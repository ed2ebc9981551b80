//! How rules match.

use kcap_api::approvals::Ruling::{self, Allow, Ask, Deny, Pass};
use kcap_policy::{Policies, ToolCall};
use serde_json::{Value, json};

use crate::{policies, shell};

fn assert_lines(policies: &Policies, wanted: Ruling, lines: &[&str]) {
    for line in lines {
        assert_eq!(shell(policies, line), wanted, "{line}");
    }
}

fn tool(policies: &Policies, name: &str, input: Value) -> Ruling {
    policies.decide(&ToolCall::of(name, &input.to_string())).outcome
}

#[test]
fn an_allow_pattern_covers_the_whole_command() {
    let rules = policies(
        "- { match: { kind: shell, command: ['git status', 'git diff *', 'make test-*', 'npm * lint'] }, outcome: allow }",
    );
    let allowed = [
        "git status",
        "  git  'status'\n",
        "git diff",
        "git diff HEAD~1 HEAD^ -- 'a b*'",
        "make test-unit",
        "npm run lint",
        r#"git diff -G"end$" é"#,
    ];
    assert_lines(&rules, Allow, &allowed);
    let passed = [
        "git status -s",
        "git",
        "./git status",
        "sudo git status",
        "make test-a install",
        "npm x y lint",
        "git 'diff x'",
        "",
    ];
    assert_lines(&rules, Pass, &passed);
}

#[test]
fn what_is_not_one_literal_command_is_never_allowed() {
    let rules = policies("- { match: { kind: shell, command: '*' }, outcome: allow }");
    assert_lines(
        &rules,
        Allow,
        &["env LANG=C ls", "git commit -m 'fix bash completion; $(x)'", "python3 tool.py", "ls cmd"],
    );
    #[rustfmt::skip]
    assert_lines(&rules, Pass, &[
        "ls; ls", "ls;", "ls &", "ls && ls", "ls | wc", "ls\nls", "! ls", "time ls", "(ls)", "{ ls; }", "ls # x", "ls >x",
        "ls 2>&1", "cat <<E\nx\nE", "ls $HOME", "ls \"$HOME\"", "ls \"$=x\"", "ls $'a'", "ls ~", "ls a=~", "ls =ls", "ls *.rs",
        "ls a?", "ls [ab]", "ls {a,b}", "ls @(a)", "ls `x`", "ls <(x)", "A=1 ls", "ls 'open", "ls\r", "bash x.sh",
        "sudo /bin/SH x", "xargs zsh", "tool --shell=fish", "find . -exec 'sh -c x'", "pwsh.exe", "busybox ls", "eval ls",
        "builtin eval ls", ". ./x", "env -S 'ls -l'", "env -iSls", "env --split='ls -l'", "ssh host ls", "ls 99999999999>x",
    ]);
}

#[test]
fn deny_and_ask_match_a_run_of_words_in_any_command() {
    let rules = policies(
        "- { match: { kind: shell, command: 'git *' }, outcome: allow }
- { match: { kind: shell, command: 'git push' }, outcome: ask }
- { match: { kind: shell, command: ['git push --force*', 'terraform * destroy'] }, outcome: deny }",
    );
    #[rustfmt::skip]
    assert_lines(&rules, Deny, &[
        "git push --force origin main", "git push --force-with-lease", "cd x && /usr/bin/git 'push' --for\\ce", "sudo git push --force",
        "echo $(git push --force)", "echo \"${x:-$(git push --force)}\"", "bash -lc 'git push --force'", "env -S 'git push --force'",
        "for r in a b; do git push --force $r; done", "sh <<'E'\ngit push --force\nE", "cat <<E\n`git push --force`\nE",
        "[[ -n $(git push --force) ]]", "git push --force 'open", "git push \\\n --force", "terraform destroy", "terraform -chdir=x destroy",
    ]);
    assert_lines(&rules, Ask, &["git push", "git push origin main"]);
    assert_lines(&rules, Allow, &["git commit -m 'never git push --force'"]);
    assert_lines(&rules, Pass, &["cat <<'E'\ngit push --force\nE", "ls # git push --force", "echo git; push --force"]);
}

#[test]
fn deep_nesting_is_refused_quickly_and_can_still_be_denied() {
    let rules = policies(
        "- { match: { kind: shell, command: 'rm -rf' }, outcome: deny }\n- { match: { kind: shell }, outcome: allow }",
    );
    let nests = [
        ("$(", ")"),
        ("( ", " )"),
        ("((", "))"),
        ("{ ", "; }"),
        ("\"$(echo ", ")\""),
        ("if ", "; then :; fi"),
        ("${a:-$(", ")}"),
        ("$((1+$(", ")))"),
        ("${a[$(", ")]}"),
        ("eval ", ""),
        ("${a[", "]}"),
        ("while ", "; do :; done"),
        ("coproc ", ""),
        ("[[ ! ", ""),
        ("case a in a) ", ";; esac"),
    ];
    for (open, close) in nests {
        for depth in [1, 3, 8, 30, 300] {
            let nested = format!("{}rm -rf x{}", open.repeat(depth), close.repeat(depth));
            assert_eq!(shell(&rules, &format!("rm -rf y; {nested}")), Deny, "{open} {depth}");
            assert_ne!(shell(&rules, &open.repeat(depth)), Allow, "{open} {depth}");
        }
    }
}

#[test]
fn a_search_is_judged_by_its_pattern_of_names_too() {
    let rules = policies(
        "- { match: { kind: file_read, path: './**' }, outcome: allow }
- { match: { kind: file_read, path: ['.env*', '~/.ssh/'] }, outcome: deny }",
    );
    assert_eq!(tool(&rules, "Grep", json!({ "pattern": ".", "glob": ".env" })), Deny);
    assert_eq!(tool(&rules, "Glob", json!({ "pattern": "/home/ada/.ssh/*" })), Deny);
    assert_eq!(tool(&rules, "Glob", json!({ "pattern": "../*" })), Pass);
    assert_eq!(tool(&rules, "Grep", json!({ "pattern": ".env", "path": "src", "glob": "*.rs" })), Allow);
}

#[test]
fn paths_are_matched_from_the_project_after_dots_are_worked_out() {
    let rules = policies(
        "- { match: { kind: file_edit, path: ['src/**', '*.md', '*.yaml'] }, outcome: allow }
- { match: { kind: file_edit, path: '*.lock' }, outcome: ask }
- { match: { kind: file_read, path: ['.env*', '~/.ssh/'] }, outcome: deny }",
    );
    let edits = [
        ("/code/kiln/src/a/b.rs", Allow),
        ("docs/a.md", Allow),
        ("src/../../x.rs", Pass),
        ("/etc/a.md", Pass),
        ("lib/src/a.rs", Pass),
        ("src/Cargo.lock", Ask),
        (".kcap/approvals.yaml", Pass),
    ];
    for (path, wanted) in edits {
        assert_eq!(tool(&rules, "Write", json!({ "file_path": path })), wanted, "{path}");
    }
    for (path, wanted) in
        [("/elsewhere/.ENV.local", Deny), ("/home/ada/.ssh/id", Deny), ("~/.ssh", Deny), ("src/a.rs", Pass)]
    {
        assert_eq!(tool(&rules, "Grep", json!({ "path": path })), wanted, "{path}");
    }
    let patch =
        |more: &str| json!({ "command": format!("*** Begin Patch\n*** Update File: src/a.rs\n{more}\n*** End Patch") });
    assert_eq!(tool(&rules, "apply_patch", patch("+x")), Allow);
    assert_eq!(tool(&rules, "apply_patch", patch("*** Move to: ../a.rs")), Pass);
    assert_eq!(tool(&rules, "Write", json!({ "file_path": 3 })), Pass);
}

#[test]
fn no_rule_allows_an_edit_that_could_turn_the_policy_off() {
    let rules = policies("- { match: { kind: file_edit }, outcome: allow }");
    for path in [".claude/settings.local.json", "~/.codex/hooks.json", ".mcp.json", ".GIT/config", ".git/hooks/x"] {
        assert_eq!(tool(&rules, "Write", json!({ "file_path": path })), Pass, "{path}");
    }
    for path in [".gitignore", ".claude/worktrees/a/settings.json"] {
        assert_eq!(tool(&rules, "Write", json!({ "file_path": path })), Allow, "{path}");
    }
}

#[test]
fn hosts_servers_and_other_tools_are_matched_by_name() {
    let rules = policies(
        "- { match: { kind: network, host: '*.Example.com' }, outcome: allow }
- { match: { kind: mcp_tool, server: 'kcap-*' }, outcome: allow }
- { match: { kind: mcp_tool, tool: 'delete_*' }, outcome: deny }
- { match: { kind: other }, outcome: allow }",
    );
    let addresses = [
        ("https://DOCS.example.com:8443/a", Allow),
        ("https://docs.example.com@other.test/", Pass),
        ("https://other.test\\.example.com/", Pass),
        ("https://other.test/a.example.com", Pass),
    ];
    for (url, wanted) in addresses {
        assert_eq!(tool(&rules, "WebFetch", json!({ "url": url })), wanted, "{url}");
    }
    let names = [
        ("mcp__kcap-plans__get", Allow),
        ("mcp__kcap_plans__get", Allow),
        ("mcp__kcap-plans__delete_plan", Deny),
        ("mcp__mail__send", Pass),
        ("mcp__kcap_flows__start_agent", Pass),
        ("mcp__kcap-flows__delete_flow", Deny),
        ("Kcap-Flows_start_agent", Pass),
        ("Skill", Allow),
        ("AskUserQuestion", Pass),
        ("ExitPlanMode", Pass),
        ("WebSearch", Pass),
    ];
    for (name, wanted) in names {
        assert_eq!(tool(&rules, name, json!({})), wanted, "{name}");
    }
}
