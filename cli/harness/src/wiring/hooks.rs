//! kcap's entries among hooks of the shape `{"hooks": {"Event": [{"hooks": [{"command": ...}]}]}}`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Program, Wiring, json::Json};

/// The hooks that kcap wants in one agent.
pub struct Hooks {
    pub flag: &'static str,
    pub events: &'static [&'static str],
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
                let handlers = entry["hooks"].as_array().map_or(&[][..], Vec::as_slice);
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
    /// Leaves exactly one handler of ours on each event. New ones go last, so that nobody else's moves.
    pub fn install(&self, settings: &mut Json, program: &Program) -> Result<()> {
        let command = program.hook_command(self.flag)?;
        let kept = remove_unless(settings, program, |handler, earlier| {
            let repeated = earlier.iter().any(|other| other.event == handler.event);
            handler.command == command && self.events.contains(&handler.event.as_str()) && !repeated
        })?;
        for event in self.events.iter().filter(|&event| !kept.iter().any(|handler| handler.event == *event)) {
            settings.push(&["hooks", event], &json!({"hooks": [{"type": "command", "command": command}]}))?;
        }
        Ok(())
    }

    pub fn remove(&self, settings: &mut Json, program: &Program) -> Result<()> {
        remove_unless(settings, program, |_, _| false).map(drop)
    }

    pub fn state(&self, settings: &Value, program: &Program) -> Wiring {
        let ours: Vec<_> = Handler::all(settings, program).into_iter().filter(|handler| handler.ours).collect();
        let command = program.hook_command(self.flag).unwrap_or_default();
        let wired = |event: &&str| ours.iter().any(|handler| handler.event == *event && handler.command == command);
        match ours.len() {
            0 => Wiring::Unwired,
            count if count == self.events.len() && self.events.iter().all(wired) => Wiring::Wired,
            _ => Wiring::Partial,
        }
    }
}

/// Removes each handler of ours that `keep` refuses, given those before it, and returns the rest.
fn remove_unless(
    settings: &mut Json,
    program: &Program,
    keep: impl Fn(&Handler, &[Handler]) -> bool,
) -> Result<Vec<Handler>> {
    loop {
        let mut ours = Handler::all(&settings.value()?, program);
        ours.retain(|handler| handler.ours);
        let Some((_, unwanted)) = ours.iter().enumerate().find(|&(at, handler)| !keep(handler, &ours[..at])) else {
            return Ok(ours);
        };
        let path = ["hooks", &unwanted.event, &unwanted.group.to_string(), "hooks", &unwanted.index.to_string()];
        settings.remove(if unwanted.alone { &path[..3] } else { &path })?;
    }
}
