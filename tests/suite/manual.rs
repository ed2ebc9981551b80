//! The manual stays true.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::support::installation::Installation;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each command, such as `kcap local backup`, with its help, in the order in which the help lists them.
static COMMANDS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| helps(&Installation::bare(), &[]));

fn helps(kcap: &Installation, command: &[&str]) -> Vec<(String, String)> {
    let help = kcap.run(&[command, &["-h"]].concat());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let below = names.filter(|name| *name != "help").flat_map(|name| helps(kcap, &[command, &[name]].concat()));
    [([&["kcap"], command].concat().join(" "), help.clone())].into_iter().chain(below).collect()
}

fn help_of(command: &str) -> Option<&'static str> {
    COMMANDS.iter().find(|(name, _)| name == command).map(|(_, help)| help.as_str())
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(Path::new(PROJECT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let files = docs.chain([Path::new(PROJECT).join("README.md")]);
    let pages = files.filter(|file| file.extension().is_some_and(|kind| kind == "md"));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

#[test]
fn the_command_reference_is_what_the_binary_prints() {
    let mut page = "# Commands\n\nWhat each command's `-h` prints. `UPDATE_MANUAL=1 cargo test --test suite manual` writes this page.\n".to_owned();
    for (command, help) in COMMANDS.iter() {
        let is_about_help = |line: &&str| line.starts_with("  -h, --help") || line.starts_with("  help ");
        let lines: String = help.split_inclusive('\n').filter(|line| !is_about_help(line)).collect();
        let shown = (lines + "\n").replace("Options:\n\n", "");
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", shown.trim_end());
    }
    let file = Path::new(PROJECT).join("docs/commands.md");
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == page, "docs/commands.md is out of date; see its first lines");
}

/// A heading as a link names it.
fn anchor(line: &str) -> Option<String> {
    let words = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect())
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (name, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if name.is_empty() { page.clone() } else { page.with_file_name(name) };
            let has_heading =
                || fs::read_to_string(&file).unwrap().lines().filter_map(anchor).any(|found| found == heading);
            if !(file.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// The first word of a command line that is neither a subcommand nor a flag of kcap, where it has to be one.
fn unknown_word(line: &str) -> Option<&str> {
    let words = line.split_whitespace().skip(1).take_while(|word| !["--", "#", "|", ">", "&&"].contains(word));
    let (mut command, mut has_arguments) = ("kcap".to_owned(), false);
    for word in words {
        let (help, deeper) = (help_of(&command)?, format!("{command} {word}"));
        if word.starts_with("--") {
            let flag = word.split('=').next()?;
            let is_listed = help.split(|c: char| !(c.is_alphanumeric() || c == '-')).any(|listed| listed == flag);
            // Capitals stand for a name. The flags that skip a part of each agent are too many to list.
            if !is_listed && !flag.contains(char::is_uppercase) && !flag.starts_with("--skip-") {
                return Some(word);
            }
        } else if !has_arguments && help_of(&deeper).is_some() {
            command = deeper;
        } else if help.contains("<COMMAND>\n") && word.chars().all(|c| c.is_ascii_lowercase() || c == '-') {
            return Some(word);
        } else {
            has_arguments = true;
        }
    }
    None
}

#[test]
fn every_command_in_the_manual_exists_with_its_flags() {
    assert_eq!(unknown_word("kcap local backup all.kcap --json # --fast"), None);
    assert_eq!((unknown_word("kcap local save"), unknown_word("kcap usage --fast")), (Some("save"), Some("--fast")));
    let mut wrong = Vec::new();
    // The stock client is called kcap too.
    for (page, text) in
        pages().iter().filter(|(page, _)| !page.ends_with("stock-client.md") && !page.ends_with("commands.md"))
    {
        for (place, part) in text.split("```").enumerate() {
            let code: Vec<_> = match place % 2 {
                0 => part.split('`').skip(1).step_by(2).collect(),
                _ => part.strip_prefix("sh\n").unwrap_or_default().lines().collect(),
            };
            for line in code.into_iter().filter(|line| line.starts_with("kcap ")) {
                wrong.extend(unknown_word(line).map(|word| format!("{}: {word} in {line}", page.display())));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
