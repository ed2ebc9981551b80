//! One decoder for each agent.

mod claude;
mod codex;
mod gemini;
mod opencode;

use kcap_api::Vendor;

use crate::{Decoder, Reading, decoder::Folding};

static AGENTS: &[Agent] = &[
    Agent::of::<claude::Claude>("claude", "Claude Code"),
    Agent::of::<codex::Codex>("codex", "Codex"),
    Agent::of::<gemini::Gemini>("gemini", "Gemini CLI"),
    Agent::of::<opencode::OpenCode>("opencode", "OpenCode"),
];

pub(crate) struct Agent {
    id: &'static str,
    name: &'static str,
    pub resume: fn(&[u8]) -> Box<dyn Folding>,
    pub read: fn(&str) -> Option<Reading>,
}

impl Agent {
    const fn of<D: Decoder>(id: &'static str, name: &'static str) -> Self {
        Self {
            id,
            name,
            resume: |state| Box::new(serde_json::from_slice::<D>(state).unwrap_or_default()),
            read: |record| D::read(record).ok().map(|(reading, _)| reading),
        }
    }
}

pub(crate) fn find(vendor: &Vendor) -> Option<&'static Agent> {
    AGENTS.iter().find(|agent| agent.id == vendor.as_str())
}

/// What people call an agent, such as "Claude Code". For one that kcap does not know, its id.
pub fn display_name(vendor: &Vendor) -> &str {
    find(vendor).map_or(vendor.as_str(), |agent| agent.name)
}
