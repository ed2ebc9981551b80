//! What a command does for the work: changes a file, tests it, or ships it.

use serde::{Deserialize, Serialize};

use super::{Command, Script, arguments::Arguments};

#[rustfmt::skip]
const TEST_RUNNERS: &[&str] = &[
    "pytest", "py.test", "unittest", "doctest", "tox", "nox", "jest", "vitest", "mocha", "ava", "karma", "cypress", "rspec",
    "phpunit", "pest", "ctest", "bats", "gotestsum", "prove", "busted",
];
/// Programs whose subcommand, script or target says what they do.
#[rustfmt::skip]
const TASK_RUNNERS: &[&str] = &[
    "cargo", "go", "npm", "pnpm", "yarn", "bun", "deno", "make", "just", "task", "rake", "rails", "mix", "dotnet", "mvn",
    "mvnw", "gradle", "gradlew", "sbt", "swift", "zig", "bazel", "flutter", "dart", "playwright", "composer", "hatch",
    "stack", "cabal", "ninja", "meson", "xcodebuild", "turbo", "nx", "lein", "dune", "vite", "next", "manage.py", "artisan",
];
#[rustfmt::skip]
const BUILDERS: &[&str] = &[
    "tsc", "eslint", "ruff", "mypy", "pyright", "flake8", "pylint", "py_compile", "compileall", "golangci-lint", "rubocop",
    "shellcheck", "cmake", "gcc", "g++", "cc", "clang", "clang++", "rustc", "javac", "webpack", "biome",
];
const INTERPRETERS: &[&str] = &["node", "tsx", "ts-node", "ruby", "php", "java", "lua", "Rscript", "bash", "sh", "zsh"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Writes(String),
    MakesFolder(String),
    Tests,
    /// Compiles or lints.
    Builds,
    /// Runs the project's code, or something that may.
    Runs,
    /// Commits or pushes.
    Ships,
}

/// Whether a path is in a folder for temporary files.
pub fn is_scratch(path: &str) -> bool {
    let folders = ["/tmp/", "/var/tmp/", "/private/tmp/", "/var/folders/", "/private/var/folders/", "/dev/shm/"];
    let variable = path.split('/').next().filter(|first| first.starts_with('$')).map(str::to_lowercase);
    let is_temporary = |name: String| ["tmp", "temp", "scratch"].iter().any(|mark| name.contains(mark));
    !path.contains("..")
        && (folders.iter().any(|folder| path.starts_with(folder)) || variable.is_some_and(is_temporary))
}

/// A command, and what the commands before it on its line did to the meaning of its paths.
pub(super) struct Placed<'a> {
    pub command: &'a Command,
    folder: &'a str,
    variables: &'a [(String, String)],
}

impl Placed<'_> {
    /// A path with a leading variable filled in, from the folder that the line started in.
    pub fn path(&self, word: &str) -> String {
        let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
        let name = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        let value = self.variables.iter().rfind(|(known, _)| Some(&**known) == name);
        let path = value.map_or_else(|| word.into(), |(_, value)| format!("{value}{rest}"));
        if path.starts_with(['/', '~', '$']) || self.folder.is_empty() {
            path
        } else {
            format!("{}/{}", self.folder.trim_end_matches('/'), path.trim_start_matches("./"))
        }
    }
}

impl Script {
    pub(super) fn each_placed(&self, mut visit: impl FnMut(&Placed)) {
        /// Keeps a line that moves or assigns over and over from building ever longer paths.
        const LONGEST_PATH: usize = 1024;
        const MOST_VARIABLES: usize = 100;
        let (mut folder, mut variables) = (String::new(), Vec::new());
        for command in &self.commands {
            let placed = Placed { command, folder: &folder, variables: &variables };
            visit(&placed);
            let short = |word: &str| Some(placed.path(word)).filter(|path| path.len() <= LONGEST_PATH);
            match (&command.words[..], &command.assignments[..]) {
                ([cd, to], _) if cd == "cd" || cd == "pushd" => folder = short(to).unwrap_or_default(),
                ([], [assignment]) if variables.len() < MOST_VARIABLES => {
                    let pair = assignment.split_once('=').and_then(|(name, value)| Some((name.into(), short(value)?)));
                    variables.extend(pair);
                }
                _ => {}
            }
        }
    }

    /// What its commands do, in order.
    pub fn acts(&self) -> Vec<Act> {
        let mut acts = Vec::new();
        self.each_placed(|placed| {
            acts.extend(placed.command.writes.iter().map(|file| Act::Writes(placed.path(file))));
            let Some(arguments) = Arguments::of(placed.command) else { return };
            let paths = arguments.operands.iter().map(|word| placed.path(word));
            match (arguments.program, &arguments.operands[..]) {
                _ if ["--help", "--version", "--dry-run", "--collect-only"]
                    .iter()
                    .any(|option| arguments.has(option)) => {}
                ("mkdir", _) => acts.extend(paths.map(Act::MakesFolder)),
                ("git", ["clone", _, _]) => acts.extend(paths.skip(2).map(Act::MakesFolder)),
                ("tee", _) => acts.extend(paths.map(Act::Writes)),
                ("sed" | "perl", _) if arguments.has_letter('i') || arguments.has("--in-place") => {
                    acts.extend(paths.skip(1).map(Act::Writes));
                }
                ("git", ["commit" | "push", ..]) => acts.push(Act::Ships),
                _ => acts.extend(verification(placed.command, &arguments)),
            }
        });
        acts
    }
}

fn is_named(task: &str, names: &[&str]) -> bool {
    task.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|part| names.contains(&part))
}

fn verification(command: &Command, arguments: &Arguments) -> Option<Act> {
    const TESTS: &[&str] = &["test", "tests", "nextest", "spec", "e2e", "verify", "coverage", "runtests"];
    const BUILDS: &[&str] =
        &["build", "check", "clippy", "lint", "vet", "typecheck", "compile", "assemble", "package", "all"];
    let &Arguments { program, ref operands, .. } = arguments;
    let first = operands.first().copied().unwrap_or_default();
    let is_interpreter = INTERPRETERS.contains(&program) || program.starts_with("python");
    if TEST_RUNNERS.contains(&program)
        || program == "gh" && matches!(operands[..], ["pr", "checks", ..] | ["run", "watch", ..])
    {
        Some(Act::Tests)
    } else if BUILDERS.contains(&program) || arguments.has("--no-run") {
        Some(Act::Builds)
    } else if TASK_RUNNERS.contains(&program) || is_interpreter && TASK_RUNNERS.contains(&first) {
        let any_named = |names| operands.iter().take(3).any(|task| is_named(task, names));
        match (program, first) {
            (_, "install" | "add" | "i" | "remove" | "uninstall" | "get" | "mod" | "new" | "init" | "fmt" | "list")
            | ("npm", "ci") => None,
            ("cargo" | "go", "build" | "check" | "clippy" | "vet") => Some(Act::Builds),
            ("make" | "just" | "gradle" | "gradlew", "check" | "ci") | ("npm" | "cargo", "t") => Some(Act::Tests),
            _ if any_named(TESTS) || operands.iter().take(2).any(|task| TEST_RUNNERS.contains(task)) => {
                Some(Act::Tests)
            }
            _ if any_named(BUILDS) || matches!((program, first), ("make" | "ninja", "")) => Some(Act::Builds),
            _ if any_named(&["clean", "format", "fmt"]) => None,
            ("make" | "just" | "task" | "bun", _) | (_, "run" | "start" | "dev" | "bench") => Some(Act::Runs),
            _ => None,
        }
    } else if is_interpreter {
        let is_test = arguments.has("--test") || is_named(super::base_name(first), TESTS);
        // The commands of `sh -c` speak for themselves.
        command.inner_line().is_none().then_some(if is_test { Act::Tests } else { Act::Runs })
    } else if command.unwrapped()[0].contains('/')
        && !command.unwrapped()[0].starts_with("/usr/")
        && !command.unwrapped()[0].starts_with("/bin/")
    {
        Some(if is_named(program, TESTS) { Act::Tests } else { Act::Runs })
    } else {
        let is_local = |word: &&str| word.contains("localhost") || word.contains("127.0.0.1");
        (matches!(program, "curl" | "http" | "wget") && operands.iter().any(is_local)).then_some(Act::Runs)
    }
}
