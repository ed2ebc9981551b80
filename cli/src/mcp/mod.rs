//! The MCP server: kcap's REST API as tools for agents, in groups.
//!
//! A group is a file with `INSTRUCTIONS` and `tools()`. A [`Tool`] declares its [`Arg`]uments, which are checked before
//! it runs, and either a route or a function of its [`Call`]. The [`answer`] is bounded in the same way for all.

mod analytics;
mod answer;
mod arg;
mod call;
mod evals;
mod flow_result;
mod flows;
mod handoff;
mod knowledge;
mod memory;
mod pages;
mod plans;
mod review;
mod server;
mod sessions;
mod tool;
mod why;
mod workitems;

use anyhow::{Context, Result, ensure};
use arg::Arg;
use call::Call;
use kcap_api::text::one_line;
pub use server::serve;
use tool::Tool;

use crate::{client::Client, config::Config, paths::Paths};

pub struct Group {
    pub name: &'static str,
    /// A sentence that tells the model when to reach for the group.
    instructions: &'static str,
    tools: fn() -> Vec<Tool>,
    /// Without one, it uses the token that all agents have.
    own_token: Option<OwnToken>,
}

#[derive(Clone, Copy)]
struct OwnToken {
    client: fn(&Paths) -> Result<Client>,
    /// Said in place of the server's advice, which is for a person and would have an agent fetch the owner's token.
    revoked: &'static str,
}

macro_rules! group {
    ($name:literal, $module:ident) => {
        Group { name: $name, instructions: $module::INSTRUCTIONS, tools: $module::tools, own_token: None }
    };
}

const GROUPS: &[Group] = &[
    group!("sessions", sessions),
    group!("plans", plans),
    group!("memory", memory),
    group!("analytics", analytics),
    group!("evals", evals),
    group!("knowledge", knowledge),
    group!("review", review),
    group!("why", why),
    group!("workitems", workitems),
    group!("handoff", handoff),
    group!("pages", pages),
];

/// These are only ever served alone, so that approving kcap's usual server approves none of them.
const APART: &[Group] = &[
    Group { own_token: Some(flows::TOKEN), ..group!("flows", flows) },
    Group { own_token: Some(flow_result::TOKEN), ..group!("flow-result", flow_result) },
];

impl Group {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter()
    }

    pub fn apart(name: &str) -> Option<&'static Self> {
        APART.iter().find(|group| group.name.eq_ignore_ascii_case(name.trim()))
    }

    /// One of those that may be served together.
    pub fn named(name: &str) -> Result<&'static Self> {
        ensure!(Self::apart(name).is_none(), "{name} is a server of its own, and joins no other; see `kcap flows on`");
        // The stock client's name for pages.
        let wanted = if name == "artefacts" { "pages" } else { name.trim() };
        Self::all().find(|group| group.name.eq_ignore_ascii_case(wanted)).with_context(|| {
            let names: Vec<_> = Self::all().map(|group| group.name).collect();
            format!("there is no group of tools called {}; choose from {}", one_line(name, 40), names.join(", "))
        })
    }

    /// Whether `kcap mcp` serves the group of this name when it is given none.
    pub fn is_offered(name: &str, config: &Config) -> bool {
        match config.mcp_groups.as_slice() {
            [] => true,
            chosen => chosen.iter().any(|chosen| chosen.trim().eq_ignore_ascii_case(name)),
        }
    }

    pub fn tool_names(&self) -> Vec<&'static str> {
        (self.tools)().iter().map(|tool| tool.name).collect()
    }
}
