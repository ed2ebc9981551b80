//! Adding kcap to an agent's settings, and taking it out again, with everything else left byte for byte.
//!
//! A [`Wire`] only says how things should be. How they are is found by planning the edits and not applying them.

mod edits;
mod hooks;
mod json;
pub(crate) mod mcp;
mod program;
pub(crate) mod toml;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_transcript::NeutralEvent;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::hooks::{Handler, Hooks};
pub use self::{
    edits::{Edits, Ledger},
    mcp::Server,
    program::Program,
};
use crate::{
    Harness,
    hook::{Likeness, Payload},
};

/// What kcap calls its own files among an agent's. Another tool's are called `kcap`.
pub(crate) const OWN_NAME: &str = "kcap-local";

pub trait Wire {
    /// Plans the hooks, or their removal. Doing it twice changes nothing.
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()>;

    /// The same for one of kcap's MCP servers.
    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()>;

    /// The same for `kcap statusline`, if the agent has a status line.
    fn status_line(&self, _site: &Site, _wanted: bool, _edits: &mut Edits) -> Result<()> {
        Ok(())
    }

    /// The setting that keeps our hooks from running, if one does.
    fn disabled_by(&self, _site: &Site) -> Result<Option<String>> {
        Ok(None)
    }

    /// The folder that holds a folder for each skill.
    fn skills(&self, site: &Site) -> PathBuf {
        site.folder.join("skills")
    }

    /// Some agents run each other's hooks, and then the payload decides whose it is.
    fn likeness(&self, _payload: &Payload) -> Likeness {
        Likeness::Unshared
    }

    /// The variable that names the session, if the agent's payloads may not.
    fn session_variable(&self) -> Option<&'static str> {
        None
    }

    /// How the agent takes context for a session, if it can safely.
    fn briefing(&self) -> Option<Briefing> {
        None
    }

    /// The tokens that a payload reports, for an agent that writes them nowhere else.
    fn usage(&self, _payload: &Payload) -> Option<NeutralEvent> {
        None
    }
}

pub struct Briefing {
    /// The event to answer. Any but `SessionStart` is answered once in a session.
    pub event: &'static str,
    /// What to print, given the context.
    pub answer: fn(&str) -> String,
}

impl Briefing {
    /// Claude Code's way, which several agents follow.
    pub(crate) const USUAL: Self = Self { event: "SessionStart", answer: |text| Self::specific("SessionStart", text) };
    /// For kcap's own plugins, and agents that take whatever a hook prints.
    pub(crate) const PLAIN: Self = Self { event: "SessionStart", answer: str::to_owned };

    pub(crate) fn specific(event: &str, text: &str) -> String {
        json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}).to_string()
    }
}

/// One agent's folder, and the kcap that is wired into it.
pub struct Site<'a> {
    pub harness: &'static dyn Harness,
    pub folder: &'a Path,
    pub program: &'a Program,
}

/// What is wired into an agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    /// With these, the agent is recorded.
    pub hooks: bool,
    pub server: bool,
    /// The flows server, which only `kcap flows on` adds.
    pub flows: bool,
    pub skills: bool,
    pub status_line: bool,
}

impl Parts {
    pub const USUAL: Self = Self { hooks: true, server: true, flows: false, skills: true, status_line: false };
    pub const NONE: Self = Self { hooks: false, server: false, flows: false, skills: false, status_line: false };
}

/// How an agent's settings differ from what kcap would write.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// A hook runs a kcap that is no longer there.
    Moved,
    Missing,
    Outdated,
    Duplicated,
    Untrusted,
    /// By this setting.
    Disabled(String),
}

#[derive(Debug)]
pub struct Inspection {
    /// Whether any hook of ours is there.
    pub has_hooks: bool,
    pub flaws: BTreeSet<Flaw>,
}

impl Site<'_> {
    /// Plans everything but the skills.
    pub fn plan(&self, parts: Parts, edits: &mut Edits) -> Result<()> {
        let wire = self.harness.wire();
        wire.hooks(self, parts.hooks, edits)?;
        wire.server(self, &Server::usual(self), parts.server, edits)?;
        wire.server(self, &Server::flows(self), parts.flows, edits)?;
        wire.status_line(self, parts.status_line, edits)
    }

    pub fn inspect_hooks(&self) -> Result<Inspection> {
        let wire = self.harness.wire();
        let has_hooks = Edits::trial(|edits| wire.hooks(self, false, edits))?.is_some();
        let mut flaws = match Edits::trial(|edits| wire.hooks(self, true, edits))? {
            Some(flaws) if flaws.is_empty() => BTreeSet::from([Flaw::Outdated]),
            flaws => flaws.unwrap_or_default(),
        };
        flaws.extend(wire.disabled_by(self)?.map(Flaw::Disabled));
        Ok(Inspection { has_hooks, flaws })
    }

    /// Whether the MCP server is registered as kcap would register it.
    pub fn has_server(&self) -> Result<bool> {
        let changes =
            |wanted| Edits::trial(|edits| self.harness.wire().server(self, &Server::usual(self), wanted, edits));
        Ok(changes(true)?.is_none() && changes(false)?.is_some())
    }

    pub(crate) fn hook_command(&self) -> Result<String> {
        self.program.command(&["hook", &format!("--{}", self.harness.id())])
    }

    /// A plugin's source, with the hook's command in place of the string `"HOOK_COMMAND"`.
    pub(crate) fn plugin(&self, source: &str) -> Result<String> {
        Ok(source.replace(r#""HOOK_COMMAND""#, &Value::from(self.hook_command()?).to_string()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wiring {
    Wired,
    /// Some hooks are missing, out of date or untrusted. Installing again mends it.
    Partial,
    /// The hooks are in place, and turned off in the agent's settings.
    Disabled,
    /// It has the MCP server or the skills, and is not recorded.
    ToolsOnly,
    Unwired,
}

impl Inspection {
    pub fn wiring(&self) -> Wiring {
        match self.flaws.first() {
            None => Wiring::Wired,
            Some(Flaw::Disabled(_)) => Wiring::Disabled,
            Some(_) if self.has_hooks => Wiring::Partial,
            Some(_) => Wiring::Unwired,
        }
    }
}

impl fmt::Display for Wiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Wired => "wired",
            Self::Partial => "partly wired",
            Self::Disabled => "wired, but its hooks are turned off",
            Self::ToolsOnly => "given kcap's tools, and not recorded",
            Self::Unwired => "not wired",
        })
    }
}
