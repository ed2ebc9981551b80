//! Tools that start an agent, or wake one later.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::Value;

use super::{ask, asker};
use crate::mcp::{Arg, Call, Tool};

const LAUNCH: Duration = Duration::from_secs(45);

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::reads("list_start_agent_options", "The agents that start_agent can start, and the free slots.")
            .route(Method::GET, "/api/flow-agents")
            .own_words(),
        Tool::launches(
            "start_agent",
            "Hand a task to a separate agent, which the user supervises in kcap. It shares none of this conversation, \
             and reports nothing back to you.",
        )
        .args([
            Arg::text("prompt", "The whole task").required(),
            Arg::text("title", ""),
            Arg::text("cwd", "Absolute. Default: your folder"),
            Arg::text("vendor", "Default: your own kind"),
            Arg::text("model", ""),
            Arg::flag("worktree", "Default in git: its own worktree, from the last commit"),
        ])
        .run(start),
        Tool::launches(
            "schedule_wakeup",
            "If kcap hosts you: be sent a prompt in 1 minute to 7 days. Then end your turn.",
        )
        .args([
            Arg::text("prompt", "").required(),
            Arg::integer("delay_minutes", ""),
            Arg::text("at", "Instead of a delay: 2027-03-01T15:00:00Z"),
        ])
        .run(async |call: Call| ask(&call, "/api/flow-wakeups").await),
        Tool::reads("list_wakeups", "Your pending wake-ups, and what became of the last day's.")
            .run(async |call: Call| call.client.post(&["api", "flow-wakeups", "list"], &asker(&call)).await),
        Tool::overwrites("cancel_wakeup", "Cancel a pending wake-up of yours.")
            .args([Arg::text("wakeup_id", "").required()])
            .run(async |call: Call| {
                let id = call.text("wakeup_id").unwrap_or_default();
                call.client.post(&["api", "flow-wakeups", id, "cancel"], &asker(&call)).await
            }),
    ]
}

async fn start(call: Call) -> Result<Value> {
    let started = tokio::time::timeout(LAUNCH, ask(&call, "/api/flow-agents")).await.ok();
    let mut started: Value = started
        .context("the agent is slow to start, and may yet; do not start it again. `kcap agent ls` shows it")??;
    started["url"] = call.client.url(&["agents", started["agent_id"].as_str().unwrap_or_default()]).as_str().into();
    Ok(started)
}
