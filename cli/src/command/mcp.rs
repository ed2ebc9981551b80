//! `kcap mcp`: kcap's tools, for an agent.

use std::process::ExitCode;

use anyhow::{Context, Result};
use kcap_api::Vendor;
use serde_json::json;

use crate::{
    config::Config,
    mcp::{self, Group},
    output,
    paths::Paths,
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Speaks MCP on stdin and stdout. `kcap plugin install` registers it with your agents, and \
    `kcap config set mcp_groups sessions,memory` changes the default groups. `kcap mcp flows` is a separate \
    server, which `kcap flows on` registers.")]
pub struct Args {
    /// Serve only these groups of tools, instead of the default ones
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,
    /// List the groups and their tools, and exit
    #[arg(long, conflicts_with = "groups")]
    list: bool,
    /// Print the list as JSON
    #[arg(long, requires = "list")]
    json: bool,
    /// The agent that is served, which the flows server's entry in its settings names
    #[arg(long, hide = true)]
    driver: Option<Vendor>,
    /// The stock client's settings pass this
    #[arg(long, hide = true)]
    no_update_check: bool,
    /// And these three for the review group
    #[arg(long, hide = true, requires_all = ["repo", "pr"])]
    owner: Option<String>,
    #[arg(long, hide = true, requires = "owner")]
    repo: Option<String>,
    #[arg(long, hide = true, requires = "owner")]
    pr: Option<u32>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let groups: Vec<&Group> = if self.groups.is_empty() {
            let config = Config::load(paths)?;
            if self.list {
                return list(&config, self.json).map(|()| ExitCode::SUCCESS);
            }
            for name in &config.mcp_groups {
                Group::named(name).context("the setting mcp_groups is not valid")?;
            }
            Group::all().filter(|group| Group::is_offered(group.name, &config)).collect()
        } else if let [only] = &self.groups[..]
            && let Some(group) = Group::apart(only)
        {
            vec![group]
        } else {
            self.groups.iter().map(|name| Group::named(name)).collect::<Result<_>>()?
        };
        if let (Some(owner), Some(repo), Some(number)) = (self.owner, self.repo, self.pr) {
            // SAFETY: the process has no other thread yet.
            unsafe { std::env::set_var("KCAP_REVIEW", format!("{owner}/{repo}#{number}")) };
        }
        super::block_on(mcp::serve(paths, &groups, self.driver))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(config: &Config, as_json: bool) -> Result<()> {
    let groups = Group::all().map(|group| (group.name, Group::is_offered(group.name, config), group.tool_names()));
    if as_json {
        let groups = groups.map(|(name, default, tools)| json!({"name": name, "default": default, "tools": tools}));
        return output::json(&groups.collect::<Vec<_>>());
    }
    for (name, default, tools) in groups {
        let aside = if default { "" } else { " (not in the default set)" };
        show::print(&format!("{name}{aside}\n{}\n", show::block(&tools.join(", "), "  ").trim_end()))?;
    }
    Ok(())
}
