//! The manual stays true.

use std::{env, fs, path::Path};

use crate::support::installation::Installation;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A command's help as a section, followed by those of its subcommands.
fn reference(kcap: &Installation, command: &[&str]) -> String {
    let help = kcap.run(&[command, &["-h"]].concat());
    let mut page = format!("\n## {}\n\n```text\n{}\n```\n", [&["kcap"], command].concat().join(" "), help.trim_end());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for name in names.filter(|name| *name != "help") {
        page += &reference(kcap, &[command, &[name]].concat());
    }
    page
}

#[test]
fn the_command_reference_is_what_the_binary_prints() {
    let heading = "# Commands\n\nWhat each command's `-h` prints. `UPDATE_MANUAL=1 cargo test --test suite manual` writes this page.\n";
    let page = format!("{heading}{}", reference(&Installation::bare(), &[]));
    let file = Path::new(PROJECT).join("docs/commands.md");
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == page, "docs/commands.md is out of date; see its first lines");
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let pages = fs::read_dir(Path::new(PROJECT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages
        .chain([Path::new(PROJECT).join("README.md")])
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"))
    {
        let text = fs::read_to_string(&page).unwrap();
        for target in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.contains("://"))
        {
            assert!(page.with_file_name("").join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
