//! Printing. Recorded text reaches a terminal only through [`safe`].

use std::{
    borrow::Cow,
    io::{self, ErrorKind, Write},
};

use console::style;
use serde::Serialize;

/// `text` with every control character but newline and tab made visible, so that it cannot steer a terminal.
pub fn safe(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Prints a value as one line of JSON.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(io::stdout().write_all(&line)?)
}

pub fn error(error: &anyhow::Error) {
    eprintln!("{} {}", style("error:").red().bold().for_stderr(), safe(&format!("{error:#}")));
}

/// Whether the reader of our output, such as `head`, has had enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
