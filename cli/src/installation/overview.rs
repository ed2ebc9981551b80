//! The rows that `kcap status` and `kcap local status` print.

use std::{
    fmt::Display,
    io::{self, Write},
};

use console::style;
use kcap_api::{
    status::{ServerStatus, VectorState},
    text::counted,
};

use super::condition::Condition;
use crate::output;

/// Labelled lines, the values in one column.
#[derive(Default)]
pub struct Overview {
    text: String,
}

impl Overview {
    pub fn row(&mut self, label: &str, value: impl Display) {
        self.text += &format!("{:<14}{}\n", style(label).bold(), output::safe(&value.to_string()));
    }

    pub fn condition(&mut self, condition: &Condition) {
        self.row("Server", condition);
        if let Some(remedy) = condition.remedy() {
            self.row("What to do", remedy);
        }
    }

    /// What is stored, and how far the indexes are behind it.
    pub fn archive(&mut self, status: &ServerStatus) {
        self.row(
            "Stored",
            format_args!("{}, {}", counted(status.sessions, "session"), counted(status.events, "event")),
        );
        if let Some(rebuild) = status.rebuild {
            self.row("Rebuilding", format_args!("{} of {} sessions", rebuild.sessions_done, rebuild.sessions_total));
        }
        match status.pending.keyword {
            0 => self.row("Keywords", "up to date"),
            pending => self.row("Keywords", format_args!("{} still to index", counted(pending, "change"))),
        }
        self.meaning(status);
        if status.unread_records > 0 {
            let records = counted(status.unread_records, "record");
            self.row("Unread", format_args!("{records} kept but not understood; see `kcap status --unread`"));
        }
    }

    fn meaning(&mut self, status: &ServerStatus) {
        let embeddings = &status.embeddings;
        let Some(model) = embeddings.model.as_ref().filter(|_| embeddings.state != VectorState::Off) else {
            return self.row("Meaning", "off; turn it on with `kcap setup --local --builtin-embeddings`");
        };
        let (done, total) = (embeddings.embedded_turns, embeddings.embedded_turns + status.pending.vectors);
        match status.pending.vectors {
            0 => self.row("Meaning", format_args!("{model}, up to date with {}", counted(done, "turn"))),
            _ => {
                let (turns, percent) = (counted(total, "turn"), done * 100 / total.max(1));
                self.row("Meaning", format_args!("{model}, {percent}% of {turns} embedded, newest first"));
            }
        }
        if let Some(other) = embeddings.searching_with.as_ref().filter(|other| *other != model) {
            self.row("", format_args!("searches use {other} until that is complete"));
        }
        if embeddings.state == VectorState::Failing {
            let cause = embeddings.last_failure.as_deref().unwrap_or("see `kcap local logs`");
            self.row("", format_args!("failing, so new sessions are found by keyword only: {cause}"));
        }
    }

    pub fn print(self) -> io::Result<()> {
        io::stdout().write_all(self.text.as_bytes())
    }
}
