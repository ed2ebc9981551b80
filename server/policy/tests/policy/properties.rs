//! What holds for any command line, under the widest policy that can be written.

use std::process::Command;

use kcap_api::approvals::Ruling;
use kcap_policy::shell::Script;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{policies, shell};

const EVERYTHING: &str =
    "- { match: { kind: shell }, outcome: allow }\n- { match: { kind: shell, command: '*' }, outcome: allow }";

/// `A` and `B` stand for commands.
#[rustfmt::skip]
const CONSTRUCTS: &[&str] = &[
    "A; B", "A;B", "A && B", "A||B", "A | B", "A |& B", "A & B", "A\nB", "A &", "(A)", "{ A; }", "! A", "if A; then B; fi",
    "for x in 1; do A; done", "while A; do B; done", "case x in x) A;; esac", "f() { A; }", "coproc A",
    "A $(B)", "A x$(B)y", "A \"$(B)\"", "A `B`", "A \"`B`\"", "A <(B)", "A >(B)", "A ${x:-$(B)}", "A $x", "A \"${x}\"",
    "A $((1 + 1))", "A $[1]", "$(A)", "x=$(B) A", "A '' \"'$(B)'\"", "A \\\\$(B)",
    "A > f", "A>>f", "A < f", "A 2>f", "A &>f", "A 2>&1", "A >|f", "A <>f", "A 3<&-", ">f A", "A <<<x", "A <<E\nx\nE\n",
];

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "a", "b", "é", "-", "=", " ", " ", " ", "'", "'", "\"", "\"", "\\", "\\", "$", "`", "(", ")", "{", "}", ",", "*", "?", "[", "]",
    "~", "#", "!", ":", "\n", "\t", "%", "^", "+", "@", "1", "'a b'", "\"a b\"", "\\\"", "\\$", "\\\n",
];

fn plain() -> impl Strategy<Value = String> {
    let word =
        prop_oneof!["[a-z0-9./_-]{1,8}x", "'[a-z ;|&$()<>*\"`]{0,8}x'", "\"[a-z ;|&()<>*']{0,8}x\"", "x\\\\[;|&<>$ ]"];
    (select(&["git", "ls", "cargo", "./tool"][..]), prop::collection::vec(word, 0..4))
        .prop_map(|(program, words)| format!("{program} {}", words.join(" ")))
}

fn construct(inner: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (select(CONSTRUCTS), inner, plain()).prop_map(|(shape, a, b)| shape.replace('B', &b).replace('A', &a))
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn no_compound_substituted_or_redirected_command_is_ever_allowed(
        line in prop_oneof![construct(plain()), construct(construct(plain())), construct(construct(construct(plain())))],
    ) {
        prop_assert_eq!(shell(&policies(EVERYTHING), &line), Ruling::Pass);
    }

    #[test]
    fn a_plain_command_is_allowed_whatever_its_quotes_hold(line in plain()) {
        prop_assert_eq!(shell(&policies(EVERYTHING), &line), Ruling::Allow);
    }

    /// The fragments name no program and hold no redirection, so a wrong answer here runs nothing.
    #[test]
    fn bash_passes_exactly_the_words_that_kcap_allowed(fragments in prop::collection::vec(select(FRAGMENTS), 1..8)) {
        let line = format!("printf '%s\\0' start {}", fragments.concat());
        if let Ok(words) = Script::parse(&line).plain() {
            let ran = Command::new("/bin/bash").args(["--norc", "-O", "failglob", "-c", &line]).env_clear().output().unwrap();
            let wanted: String = words[2..].iter().map(|word| format!("{word}\0")).collect();
            prop_assert_eq!((String::from_utf8_lossy(&ran.stdout), ran.stderr.len()), (wanted.into(), 0), "{:?}", line);
        }
    }
}
