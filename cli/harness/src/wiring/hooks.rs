//! kcap's entries among the hooks in a JSON file, which are listed by event under `hooks`.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Edits, Flaw, Program, Site, edits::EMPTY_JSON, json::Json};

/// The hooks that kcap wants in one agent.
pub struct Hooks {
    /// The events that have Claude Code's names.
    pub events: &'static [&'static str],
    /// The agent's name for each other event, and Claude Code's, which the command then carries.
    pub renamed: &'static [(&'static str, &'static str)],
    /// An event's entry, given the command.
    pub entry: fn(&str) -> Value,
    /// What the file has to hold at the least.
    pub blank: &'static str,
}

/// Anyone's handler, and where it is.
#[derive(PartialEq)]
pub struct Handler {
    pub event: String,
    pub group: usize,
    pub index: usize,
    pub command: String,
    pub ours: bool,
    /// Whether its group holds nothing else.
    alone: bool,
}

impl Handler {
    pub fn all(settings: &Value, program: &Program) -> Vec<Self> {
        let mut all = Vec::new();
        for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
            for (group, entry) in groups.as_array().into_iter().flatten().enumerate() {
                // Some agents list handlers without groups.
                let handlers = entry["hooks"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
                for (index, handler) in handlers.iter().enumerate() {
                    let command = handler["command"].as_str().unwrap_or_default().to_owned();
                    let (ours, alone) = (program.is_our_hook(&command), handlers.len() == 1);
                    all.push(Self { event: event.clone(), group, index, command, ours, alone });
                }
            }
        }
        all
    }
}

impl Hooks {
    /// Claude Code's layout, with no events.
    pub const GROUPED: Self = Self {
        events: &[],
        renamed: &[],
        entry: |command| json!({"hooks": [{"type": "command", "command": command}]}),
        blank: EMPTY_JSON,
    };

    /// Each event, and the command that it runs.
    pub fn commands(&self, site: &Site) -> Result<Vec<(&'static str, String)>> {
        let command = site.hook_command()?;
        let renamed = self.renamed.iter().map(|&(event, usual)| (event, format!("{command} {usual}")));
        Ok(self.events.iter().map(|&event| (event, command.clone())).chain(renamed).collect())
    }

    /// The entries by event, for a file that is kcap's alone.
    pub fn table(&self, site: &Site) -> Result<Map<String, Value>> {
        let entries = |(event, command): (&str, String)| (event.to_owned(), json!([(self.entry)(&command)]));
        Ok(self.commands(site)?.into_iter().map(entries).collect())
    }

    /// Leaves one handler of ours on each event, or none at all. New ones go last, so that nobody else's moves.
    /// Returns everyone's handlers, before and after.
    pub fn set(&self, site: &Site, file: &Path, wanted: bool, edits: &mut Edits) -> Result<[Vec<Handler>; 2]> {
        let commands = if wanted { self.commands(site)? } else { Vec::new() };
        let mut flaws = Vec::new();
        let handlers = edits.json_from(file, self.blank, |settings| {
            let before = Handler::all(&settings.value()?, site.program);
            let kept = remove_flawed(settings, site.program, &mut flaws, |handler, earlier| {
                if !commands.iter().any(|(event, command)| handler.event == *event && handler.command == *command) {
                    return Some(site.program.flaw_of(&handler.command));
                }
                earlier.iter().any(|other| other.event == handler.event).then_some(Flaw::Duplicated)
            })?;
            for (event, command) in commands.iter().filter(|(event, _)| !kept.iter().any(|kept| kept.event == *event)) {
                if !before.iter().any(|handler| handler.ours && handler.event == *event) {
                    flaws.push(Flaw::Missing);
                }
                settings.push(&["hooks", event], &(self.entry)(command))?;
            }
            Ok([before, Handler::all(&settings.value()?, site.program)])
        })?;
        edits.flaws.extend(flaws);
        Ok(handlers)
    }
}

/// Removes each handler of ours in which `judge` finds a flaw, given those before it, and returns the rest.
fn remove_flawed(
    settings: &mut Json,
    program: &Program,
    flaws: &mut Vec<Flaw>,
    judge: impl Fn(&Handler, &[Handler]) -> Option<Flaw>,
) -> Result<Vec<Handler>> {
    loop {
        let mut ours = Handler::all(&settings.value()?, program);
        ours.retain(|handler| handler.ours);
        let flawed = ours.iter().enumerate().find_map(|(at, handler)| Some((handler, judge(handler, &ours[..at])?)));
        let Some((unwanted, flaw)) = flawed else { return Ok(ours) };
        flaws.push(flaw);
        let path = ["hooks", &unwanted.event, &unwanted.group.to_string(), "hooks", &unwanted.index.to_string()];
        settings.remove(if unwanted.alone { &path[..3] } else { &path })?;
    }
}
