//! A simple command, and the programs that only run another.

#[rustfmt::skip]
const SHELLS: &[&str] = &[
    "sh", "bash", "rbash", "zsh", "dash", "ash", "ksh", "ksh93", "mksh", "pdksh", "csh", "tcsh", "fish", "yash", "nu",
    "elvish", "xonsh", "osh", "ysh", "brush", "pwsh", "powershell", "busybox", "toybox", "cmd.exe",
];

/// The words that start a wrapper, its options that take a value, and how many operands come before the command.
#[rustfmt::skip]
const WRAPPERS: &[(&[&str], &[&str], usize)] = &[
    (&["sudo"], &["-u", "-g", "-h", "-p", "-C", "-D"], 0), (&["doas"], &["-u"], 0), (&["env"], &["-u", "-C"], 0),
    (&["time"], &["-f", "-o"], 0), (&["nice"], &["-n"], 0), (&["nohup"], &[], 0), (&["command"], &[], 0),
    (&["exec"], &["-a"], 0), (&["stdbuf"], &[], 0), (&["setsid"], &[], 0), (&["timeout"], &["-k", "-s"], 1),
    (&["xargs"], &["-I", "-n", "-P", "-L", "-d", "-a"], 0), (&["busybox"], &[], 0), (&["xvfb-run"], &[], 0),
    (&["npx"], &["-p"], 0), (&["bunx"], &[], 0), (&["uvx"], &["--from", "--with"], 0), (&["pnpm", "exec"], &[], 0),
    (&["uv", "run"], &["--with", "--python", "--project", "--extra", "--group", "--directory"], 0),
    (&["poetry", "run"], &[], 0), (&["pipenv", "run"], &[], 0), (&["bundle", "exec"], &[], 0),
    (&["docker", "exec"], &["-u", "-e", "-w"], 1), (&["docker", "compose", "exec"], &["-u", "-e", "-w"], 1),
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Command {
    /// The `NAME=value` words before the program.
    pub assignments: Vec<String>,
    /// Without their quotes. An expansion stays as it was written.
    pub words: Vec<String>,
    /// The text of its here-document or here-string.
    pub input: Option<String>,
    /// The files that its output is redirected to.
    pub writes: Vec<String>,
    /// It reads the output of the command before it.
    pub piped: bool,
}

/// A program's name without its folder.
pub fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn is_shell(word: &str) -> bool {
    // A Mac's disk ignores letter case.
    let name = base_name(word).to_ascii_lowercase();
    SHELLS.contains(&&*name) || name.strip_suffix(".exe").is_some_and(|name| SHELLS.contains(&name))
}

/// Whether this is `env`'s option that splits its value into a command line.
fn splits_string(word: &str) -> bool {
    match word.strip_prefix("--") {
        Some(long) => long.split('=').next().is_some_and(|name| !name.is_empty() && "split-string".starts_with(name)),
        None => word.starts_with('-') && word.contains('S'),
    }
}

impl Command {
    /// The program that does the work and its arguments, past `sudo`, `env`, `timeout` and their like.
    pub fn unwrapped(&self) -> &[String] {
        let mut words = &self.words[..];
        while let Some((start, valued, operands)) = WRAPPERS.iter().find(|(start, ..)| {
            words.len() > start.len() && words.iter().map(|word| base_name(word)).zip(*start).all(|(a, b)| a == *b)
        }) {
            let mut rest = &words[start.len()..];
            if start == &["command"] && rest[0].starts_with('-') {
                break;
            }
            while let Some(option) = rest.first().filter(|word| word.starts_with('-') || word.contains('=')) {
                rest = rest.get(1 + usize::from(valued.contains(&&**option))..).unwrap_or_default();
            }
            match rest.get(*operands..) {
                Some(wrapped) if !wrapped.is_empty() => words = wrapped,
                _ => break,
            }
        }
        words
    }

    /// Whether it runs a shell that takes its script from standard input.
    pub fn runs_its_input(&self) -> bool {
        self.unwrapped().split_first().is_some_and(|(program, rest)| {
            is_shell(program) && (rest.iter().all(|word| word.starts_with('-')) || rest[0] == "-s")
        })
    }

    /// Whether any of its words may start a shell.
    pub(super) fn reaches_shell(&self) -> bool {
        let program = self.unwrapped().first().map(|word| base_name(word));
        let builtin =
            self.words.iter().find(|word| !matches!(&***word, "builtin" | "command" | "noglob" | "nocorrect"));
        // As in `--shell=bash` and `'sh -c x'`, but not in a message such as "fix bash completion".
        let names_shell =
            |word: &String| is_shell(word) || word.split(' ').take(1).flat_map(|first| first.split('=')).any(is_shell);
        self.words.iter().any(names_shell)
            || self.packed_line().is_some()
            || [program, builtin.map(|word| &**word)]
                .into_iter()
                .flatten()
                .any(|name| matches!(name, "eval" | "source" | "." | "trap"))
    }

    /// The command line in `env -S 'program arguments'`.
    fn packed_line(&self) -> Option<String> {
        let env = self.words.iter().position(|word| base_name(word).eq_ignore_ascii_case("env"))?;
        let option = env + self.words[env..].iter().position(|word| splits_string(word))?;
        let word = &self.words[option];
        let attached = word.split_once(if word.starts_with("--") { '=' } else { 'S' }).map_or("", |(_, value)| value);
        Some(format!("{attached} {}", self.words[option + 1..].join(" ")))
    }

    /// A command line that it hands to a shell as text.
    pub(super) fn inner_line(&self) -> Option<String> {
        if let Some(line) = self.packed_line() {
            return Some(line);
        }
        let (program, rest) = self.unwrapped().split_first()?;
        let after_options = |valued: &str| {
            let mut rest = rest;
            while let Some(option) = rest.first().and_then(|word| word.strip_prefix('-')) {
                rest = rest.get(1 + usize::from(option.len() == 1 && valued.contains(option))..).unwrap_or_default();
            }
            rest
        };
        let is_script_option = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        match base_name(program) {
            "eval" => Some(rest.join(" ")),
            "watch" => Some(after_options("n").join(" ")),
            "ssh" => Some(after_options("bcDEeFIiJLlmOopQRSWw").get(1..)?.join(" ")),
            name if is_shell(name) || name == "su" => match rest.iter().position(is_script_option) {
                Some(option) => rest[option..].iter().find(|word| !word.starts_with('-')).cloned(),
                None => self.input.clone().filter(|_| self.runs_its_input()),
            },
            _ => None,
        }
    }
}
