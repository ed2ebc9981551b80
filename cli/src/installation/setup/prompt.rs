//! Setup's questions. Ctrl-C at one is an `Interrupted` I/O error.

use std::io;

use console::Term;
use dialoguer::{Confirm, MultiSelect, Select, theme::ColorfulTheme};

pub fn confirm(question: &str, default: bool) -> io::Result<bool> {
    let theme = ColorfulTheme::default();
    Ok(Confirm::with_theme(&theme).with_prompt(question).default(default).wait_for_newline(true).interact()?)
}

pub fn choose(question: &str, choices: &[String], default: usize) -> io::Result<usize> {
    Ok(Select::with_theme(&ColorfulTheme::default())
        .with_prompt(question)
        .items(choices)
        .default(default)
        .interact()?)
}

/// Returns the positions of the items left ticked.
pub fn tick(question: &str, items: impl IntoIterator<Item = (String, bool)>) -> io::Result<Vec<usize>> {
    let theme = ColorfulTheme::default();
    Ok(MultiSelect::with_theme(&theme).with_prompt(question).items_checked(items).report(false).interact()?)
}

/// An interrupted question leaves the cursor hidden.
pub fn restore_cursor() {
    let terminal = Term::stderr();
    if terminal.is_term() {
        let _ = terminal.show_cursor();
    }
}
