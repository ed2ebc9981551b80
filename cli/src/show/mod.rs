//! How commands look on a terminal. Whatever takes recorded text here makes it safe to print.

pub mod ask;
pub mod event;
pub mod flags;
mod session;
mod table;
mod text;
mod time;

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use anyhow::Result;
use console::{Term, style};
use indicatif::{ProgressBar, ProgressFinish};
pub use session::*;
pub use table::*;
pub use text::*;
pub use time::*;

/// The width of a pipe or a file, to which nothing is cut or wrapped.
const UNLIMITED: usize = usize::MAX / 2;
const NARROWEST: usize = 30;

/// The terminal's width, or else `COLUMNS`.
pub fn width() -> usize {
    static WIDTH: LazyLock<usize> = LazyLock::new(|| {
        let terminal = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let columns = terminal.or_else(|| env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0));
        columns.map_or(UNLIMITED, |columns| columns.clamp(NARROWEST, UNLIMITED))
    });
    *WIDTH
}

/// Like `print!`, but a closed pipe is an error and not a panic.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

/// A remark on stderr, where it stays out of a pipe.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", style(crate::output::safe(&text.to_string())).dim().for_stderr());
}

/// A line of secondary text, such as a total or the next command to try.
pub fn hint(text: impl Display) -> String {
    format!("{}\n", style(text).dim())
}

/// Shows on a terminal that slow work is going on, until it is done.
pub async fn busy<T>(doing: &'static str, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner().with_message(doing).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    work.await
}
