//! The agent that an `--agent` flag names.

use anyhow::{Result, ensure};
use kcap_api::{Vendor, status::ServerStatus};

use crate::client::Client;

/// For when nothing matched: a misspelt name must not pass for an agent with nothing to show. Any program can record under
/// a name of its own, so only the server knows them all.
pub async fn check_agent(client: &Client, agent: Option<&Vendor>) -> Result<()> {
    let Some(name) = agent.map(|agent| agent.as_str().to_lowercase()) else { return Ok(()) };
    let status: ServerStatus = client.get(&["api", "status"], &()).await?;
    let stored: Vec<_> = status.agents.iter().map(|agent| agent.vendor.as_str()).collect();
    ensure!(
        stored.is_empty()
            || stored.contains(&name.as_str())
            || kcap_harness::ALL.iter().any(|known| known.id() == name),
        "there is no agent {name}; the stored sessions are from {}",
        stored.join(", ")
    );
    Ok(())
}
