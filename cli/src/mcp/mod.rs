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
mod rest;
mod review;
mod server;
mod sessions;
mod tool;
mod why;
mod workitems;

use anyhow::{Context, Result};
use arg::Arg;
use call::Call;
use kcap_api::text::one_line;
pub use server::serve;
use tool::Tool;

use crate::config::Config;

pub struct Group {
    pub name: &'static str,
    /// A sentence that tells the model when to reach for the group.
    instructions: &'static str,
    tools: fn() -> Vec<Tool>,
    by_default: bool,
}

macro_rules! group {
    ($name:literal, $module:ident, by_default: $by_default:literal) => {
        Group { name: $name, instructions: $module::INSTRUCTIONS, tools: $module::tools, by_default: $by_default }
    };
}

const GROUPS: &[Group] = &[
    group!("sessions", sessions, by_default: true),
    group!("plans", plans, by_default: true),
    group!("memory", memory, by_default: true),
    group!("analytics", analytics, by_default: true),
    group!("evals", evals, by_default: true),
    group!("knowledge", knowledge, by_default: true),
    group!("review", review, by_default: true),
    group!("why", why, by_default: true),
    group!("workitems", workitems, by_default: true),
    group!("handoff", handoff, by_default: true),
    group!("pages", pages, by_default: true),
    // These start agents, or are for an agent that a flow started.
    group!("flows", flows, by_default: false),
    group!("flow-result", flow_result, by_default: false),
];

impl Group {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter().filter(|group| !(group.tools)().is_empty())
    }

    pub fn named(name: &str) -> Result<&'static Self> {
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
            [] => GROUPS.iter().any(|group| group.name == name && group.by_default),
            chosen => chosen.iter().any(|chosen| chosen.trim().eq_ignore_ascii_case(name)),
        }
    }

    pub fn tool_names(&self) -> Vec<&'static str> {
        (self.tools)().iter().map(|tool| tool.name).collect()
    }
}
