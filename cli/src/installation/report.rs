//! What setup, fetch and upgrade tell a person, and with `--json` a program.

mod download;
mod event;

use std::{
    fmt::Display,
    io::{self, Write},
};

use console::style;
use serde::Serialize;

pub use self::{
    download::Download,
    event::{Code, Event, Skip, Step, StepResult},
};
use crate::output;

/// With `json`, events go to standard output and the narration moves to standard error. A reader that has gone away
/// does not stop an installation half way, so failed writes are passed over.
#[derive(Clone, Copy)]
pub struct Report {
    pub json: bool,
}

impl Report {
    pub fn event(self, event: Event) {
        #[derive(Serialize)]
        struct Line {
            v: u8,
            #[serde(flatten)]
            event: Event,
        }
        if self.json {
            let _ = output::json(&Line { v: 1, event });
        }
    }

    pub fn say(self, line: impl Display) {
        let _ = if self.json { writeln!(io::stderr(), "{line}") } else { writeln!(io::stdout(), "{line}") };
    }

    pub fn done(self, what: impl Display) {
        self.marked(style("✓").green(), what);
    }

    pub fn note(self, what: impl Display) {
        self.marked(style("·").dim(), what);
    }

    pub fn warn(self, what: impl Display) {
        self.marked(style("!").yellow().bold(), what);
    }

    fn marked(self, mark: impl Display, what: impl Display) {
        self.say(format_args!("{mark} {}", output::safe(&what.to_string())));
    }
}
