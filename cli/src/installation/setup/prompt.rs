//! Setup's questions. Ctrl-C at one is an `Interrupted` I/O error.

use std::io;

use console::Term;
use dialoguer::{Confirm, Select, theme::ColorfulTheme};

pub fn confirm(question: &str, default: bool) -> io::Result<bool> {
    let theme = ColorfulTheme::default();
    Ok(Confirm::with_theme(&theme).with_prompt(question).default(default).wait_for_newline(true).interact()?)
}

pub fn choose(question: &str, choices: &[String]) -> io::Result<usize> {
    Ok(Select::with_theme(&ColorfulTheme::default()).with_prompt(question).items(choices).default(0).interact()?)
}

/// An interrupted question leaves the cursor hidden.
pub fn restore_cursor() {
    let terminal = Term::stderr();
    if terminal.is_term() {
        let _ = terminal.show_cursor();
    }
}
