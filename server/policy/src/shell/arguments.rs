//! A program's options and operands, as most programs read them.

use super::{Command, base_name};

/// Options that come before a subcommand and take a value.
const VALUED: &[&str] = &[
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--context",
    "--prefix",
    "--filter",
    "--profile",
    "--cwd",
    "--dir",
];

pub struct Arguments<'a> {
    pub program: &'a str,
    pub all: &'a [String],
    /// The words that are not options, subcommands included.
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    pub fn of(command: &'a Command) -> Option<Self> {
        let (mut program, mut all) = command.unwrapped().split_first()?;
        if let [option, module, rest @ ..] = all
            && option == "-m"
            && base_name(program).starts_with("python")
        {
            (program, all) = (module, rest);
        }
        let program = base_name(program);
        let (mut operands, mut words) = (Vec::new(), all.iter().map(String::as_str));
        while let Some(word) = words.next() {
            if word == "--" {
                operands.extend(words.by_ref());
            } else if operands.is_empty() && (VALUED.contains(&word) || (program, word) == ("kubectl", "-n")) {
                words.next();
            } else if !word.starts_with(['-', '+']) || !operands.is_empty() && word.starts_with('+') {
                operands.push(word);
            }
        }
        Some(Self { program, all, operands })
    }

    /// Whether this whole option is given, with or without `=value`.
    pub fn has(&self, option: &str) -> bool {
        self.all.iter().any(|word| word.split('=').next() == Some(option))
    }

    /// Whether a one-letter option is given, alone or among others.
    pub fn has_letter(&self, letter: char) -> bool {
        let groups = self.all.iter().take_while(|word| *word != "--").filter_map(|word| word.strip_prefix('-'));
        groups.filter(|group| group.chars().all(|c| c.is_ascii_alphabetic())).any(|group| group.contains(letter))
    }
}
