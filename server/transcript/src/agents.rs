//! One decoder for each agent.

mod antigravity;
mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod grok;
mod hosted;
mod kiro;
mod muse;
mod opencode;
mod pi;
mod vibe;
mod vscode;

use kcap_api::{Vendor, ingest::SourceKind};

use self::hosted::OrHosted;
use crate::{Decoder, Unread, Unsettled, decoder::Folding};

static AGENTS: &[Agent] = &[
    Agent::of::<claude::Claude>("claude", "Claude Code"),
    Agent::of::<codex::Codex>("codex", "Codex"),
    Agent::of::<gemini::Gemini>("gemini", "Gemini CLI"),
    Agent::of::<opencode::OpenCode>("opencode", "OpenCode"),
    Agent::of::<pi::Pi>("pi", "Pi"),
    Agent::of::<copilot::Copilot>("copilot", "Copilot CLI"),
    Agent::of::<vibe::Vibe>("vibe", "Mistral Vibe"),
    Agent::of::<cursor::Cursor>("cursor", "Cursor"),
    Agent::of::<kiro::Kiro>("kiro", "Kiro"),
    Agent::of::<antigravity::Antigravity>("antigravity", "Antigravity"),
    Agent::of::<grok::Grok>("grok", "Grok Build"),
    Agent::of::<muse::Muse>("muse", "Muse Code"),
    Agent::of::<vscode::VsCode>("vscode", "VS Code"),
    Agent::of::<hosted::AnyAgent>("acp", "ACP agent"),
];

pub(crate) struct Agent {
    id: &'static str,
    name: &'static str,
    pub resume: fn(&[u8]) -> Box<dyn Folding>,
    pub read: fn(SourceKind, &str) -> Result<Unsettled, Unread>,
}

impl Agent {
    const fn of<D: Decoder>(id: &'static str, name: &'static str) -> Self {
        Self {
            id,
            name,
            resume: |state| Box::new(serde_json::from_slice::<OrHosted<D>>(state).unwrap_or_default()),
            read: Unsettled::by::<OrHosted<D>>,
        }
    }
}

pub(crate) fn find(vendor: &Vendor) -> Option<&'static Agent> {
    AGENTS.iter().find(|agent| agent.id == vendor.as_str())
}

/// What people call an agent, such as "Claude Code". For one that kcap does not know, its id.
pub fn display_name(vendor: &Vendor) -> &str {
    name_of(vendor.as_str())
}

/// The same, given an id.
pub fn name_of(id: &str) -> &str {
    AGENTS.iter().find(|agent| agent.id == id).map_or(id, |agent| agent.name)
}
