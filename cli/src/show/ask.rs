//! Questions on a terminal. Ctrl-C at one is an `Interrupted` I/O error.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use console::Term;
use dialoguer::{Confirm, MultiSelect, Password, Select, theme::ColorfulTheme};

const LONGEST_MENU: usize = 20;

/// Whether somebody is there to see a question and to answer it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn confirm(question: &str, default: bool) -> io::Result<bool> {
    let theme = ColorfulTheme::default();
    answer(Confirm::with_theme(&theme).with_prompt(question).default(default).wait_for_newline(true).interact())
}

/// Asks before something that cannot be undone. Without a terminal, it is refused and `flag` is named.
pub fn consent(question: &str, flag: &str) -> Result<()> {
    ensure!(is_possible(), "{question} Pass {flag} to agree; nothing was changed");
    ensure!(confirm(question, false)?, "nothing was changed");
    Ok(())
}

pub fn choose(question: &str, choices: &[String], default: usize) -> io::Result<usize> {
    answer(
        Select::with_theme(&ColorfulTheme::default()).with_prompt(question).items(choices).default(default).interact(),
    )
}

/// Returns the positions of the items left ticked.
pub fn tick(question: &str, items: impl IntoIterator<Item = (String, bool)>) -> io::Result<Vec<usize>> {
    let (theme, question) = (ColorfulTheme::default(), format!("{question} Space ticks or unticks, and Enter goes on"));
    let menu = MultiSelect::with_theme(&theme).with_prompt(question).items_checked(items);
    answer(menu.max_length(LONGEST_MENU).report(false).interact())
}

/// What is typed is not shown.
pub fn secret(name: &str) -> io::Result<String> {
    answer(Password::with_theme(&ColorfulTheme::default()).with_prompt(name).interact())
}

/// An interrupted question leaves the cursor hidden.
pub fn restore_cursor() {
    let terminal = Term::stderr();
    if terminal.is_term() {
        let _ = terminal.show_cursor();
    }
}

fn answer<T>(given: dialoguer::Result<T>) -> io::Result<T> {
    Ok(given.inspect_err(|_| restore_cursor())?)
}
