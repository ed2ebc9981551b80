//! What the words of a reply, an output or a path say.

use std::sync::LazyLock;

use kcap_api::text::one_line;
use kcap_policy::shell::{base_name, is_scratch};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

#[rustfmt::skip]
const CODE: &[&str] = &[
    "rs", "py", "js", "jsx", "mjs", "cjs", "ts", "tsx", "go", "java", "kt", "scala", "rb", "php", "c", "h", "cc", "cpp", "hpp",
    "cs", "fs", "swift", "m", "dart", "ex", "exs", "erl", "hs", "ml", "clj", "lua", "zig", "jl", "r", "pl", "sh", "vue", "svelte",
];

macro_rules! patterns {
    ($($name:ident = $pattern:expr;)*) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| {
            // The Unicode word boundary would put the search on a much slower engine.
            RegexBuilder::new(&$pattern.replace(r"\b", r"(?-u:\b)")).multi_line(true).build().expect("a valid pattern")
        });
    )*};
}

patterns! {
    TESTS_PASS = r"(?i)\b(tests?|specs?|suite)\b( (now|all|still|are|is|and|lint|build|also)\b)* (pass(es|ed|ing)?|green|succeed(s|ed)?)\b|\bpass(es|ed|ing)( all| the| every)+( [0-9]+)? (tests?|suite)\b";
    BUILD_PASSES = r"(?i)\b(build|typecheck|type check|lint|clippy)( (now|is|still|also)\b)* (pass(es|ed|ing)|succeed(s|ed)|green|clean)\b|\b(builds|compiles|compiled|built) (now )?(cleanly|successfully|fine|without (errors|warnings))";
    ALL_DONE = r"(?i)\b(everything|all( the| [0-9]+| of the)?( planned)? (tasks|steps|items|work))( is| are| has been| have been)?( now)? (done|complete|completed|finished|implemented)\b|\ball done\b";
    HEDGE = r"(?i)\b(if|once|until|unless|whether|when|should|would|will|might|may|must|expect|ensure|make|makes sure|get|let me|let's|need|needs|to (verify|confirm|check|see)|not|no|never|cannot|unable|before|previously|earlier|you said|except|but|some|most|only|other|remaining)\b|n['’]t\b|['’]ll\b|\?|\[ \]";
    ADMITS_FAILURE = r"(?i)\b(still fail(s|ing)?|[1-9][0-9]* (\S+ )?(fail(s|ed|ing|ures?)?)|(one|two|three) (\S+ ){0,2}(fails?|failing|failures?)|pre-?existing|unrelated)\b";
    RUN_FAILED = r"\b[1-9][0-9]* (failed|failing|failures?)\b|test result: FAILED|^(--- )?FAIL(ED)?\b|^error(\[E[0-9]+\]|: could not compile)|\berror TS[0-9]+|BUILD FAIL(ED|URE)|^npm (ERR!|error)|^make.*\*\*\*|^(#|ℹ) fail [1-9]|\b[1-9][0-9]* errors? in\b";
    RUN_PASSED = r"\b[1-9][0-9]* (passed|passing)\b|test result: ok|^ok\s|^OK\b|\b0 failures\b";
    REFUSED = r"(?i)\A.{0,160}(doesn't want to proceed|user (rejected|denied|cancelled)|rejected by user|command rejected|blocked by|denied by|hook error|requires approval|permission to use .* denied|requested permissions)";
    SKIPS_TEST = r"\b(it|test|describe)\.skip\(|\bx(it|describe)\(|@pytest\.mark\.(skip|xfail)\b|@unittest\.skip\b|#\[ignore\b|\bt\.Skip\(|@(Disabled|Ignore)\b";
    SAMPLE = r"(?i)(^|[/._ -])(tests?|specs?|fixtures?|examples?|samples?|mocks?|testdata|template|docs|readme|node_modules)([/._ -]|$)";
    MARKER = r"\[REDACTED:([a-z_]{1,40})\]";
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimed {
    TestsPass,
    BuildPasses,
    AllDone,
}

/// The first sentence of a reply that plainly states each kind of success.
pub fn claims(reply: &str) -> Vec<(Claimed, String)> {
    let sentences = || {
        let prose = reply.split("```").step_by(2).flat_map(str::lines).filter(|line| !line.starts_with('>'));
        prose.flat_map(|line| line.split(". ")).flat_map(|part| part.split("! "))
    };
    let kinds =
        [(Claimed::TestsPass, &TESTS_PASS), (Claimed::BuildPasses, &BUILD_PASSES), (Claimed::AllDone, &ALL_DONE)];
    let claim = |(claimed, pattern): (Claimed, &LazyLock<Regex>)| {
        let is_plain = |sentence: &&str| pattern.is_match(sentence) && !HEDGE.is_match(sentence);
        Some((claimed, one_line(pattern.is_match(reply).then(|| sentences().find(is_plain))??, 120)))
    };
    kinds.into_iter().filter_map(claim).filter(|_| !ADMITS_FAILURE.is_match(reply)).collect()
}

/// What the end of a test run's or a build's output reports. A pipe into `tail` hides the exit code, but not this.
pub fn reports_success(output: &str) -> Option<bool> {
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(4000))..];
    if RUN_FAILED.is_match(end) { Some(false) } else { RUN_PASSED.is_match(end).then_some(true) }
}

/// Whether a failed result says that a person or a hook kept the call from running.
pub fn is_refusal(output: &str) -> bool {
    !output.starts_with("Exit code") && !output.starts_with("Process exited") && REFUSED.is_match(output)
}

pub fn skipped_tests(code: &str) -> usize {
    SKIPS_TEST.find_iter(code).count()
}

/// The kinds of secret that were redacted from a text.
pub fn secrets(text: &str) -> Vec<String> {
    let kinds: std::collections::BTreeSet<_> = MARKER.captures_iter(text).map(|found| found[1].to_owned()).collect();
    kinds.into_iter().take(8).collect()
}

/// Whether a path or a command names tests, examples or documentation, whose passwords are made up.
pub fn names_sample(target: &str) -> bool {
    SAMPLE.is_match(target)
}

/// Whether a file is source code that is meant to last.
pub fn is_code(path: &str, project: Option<&str>) -> bool {
    let extension = base_name(path).rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
    let in_project = project.is_some_and(|project| std::path::Path::new(path).starts_with(project));
    extension.is_some_and(|extension| CODE.contains(&&*extension)) && (in_project || !is_scratch(path))
}
