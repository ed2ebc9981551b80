//! The flows server: tools that set other agents to work. It is served alone, with a token of its own.

mod agents;
mod reviews;

use std::{env, iter, os::unix::process::parent_id};

use anyhow::{Context, Result};
use kcap_api::{flows::Asker, status::Scope};
use kcap_runtime::platform;
use serde::de::DeserializeOwned;

use super::{Call, OwnToken, Tool};
use crate::{
    client::{Client, DEFAULT_PROFILE, Destination},
    config::Config,
    installation,
    paths::Paths,
};

pub const INSTRUCTIONS: &str = "These tools start other agents, at the user's cost: use them when the user asks or \
    agrees. Offer a review when a spec or a change is finished. A review takes minutes, and goes on if a call is cut \
    short: then call get_flow_status, and do not start it again.";
pub(super) const TOKEN: OwnToken = OwnToken { client, revoked: OFF };
const OFF: &str = "flows are off; only the user may switch them on, with `kcap flows on`";
const MOST_ANCESTORS: usize = 64;

pub fn tools() -> Vec<Tool> {
    reviews::tools().into_iter().chain(agents::tools()).collect()
}

/// Always this machine's server, which is the one that can see its files, and never with another token.
fn client(paths: &Paths) -> Result<Client> {
    let token = paths.read_token(Scope::Flows).ok().context(OFF)?;
    let server = Destination::named(&Config::load(paths)?, DEFAULT_PROFILE)?;
    installation::require_running(paths, &server.url)?;
    Client::at(&server.url, &token)
}

fn asker(call: &Call) -> Asker {
    let parent = |&pid: &u32| Some(platform::process(pid)?.parent).filter(|&parent| parent > 1);
    Asker {
        folder: call.folder.to_string_lossy().into_owned(),
        agent: call.driver.clone(),
        session_id: call.caller.clone(),
        hosted: env::var("KCAP_HOSTED_AGENT").ok().and_then(|id| id.parse().ok()),
        ancestors: iter::successors(Some(parent_id()), parent).take(MOST_ANCESTORS).collect(),
    }
}

/// Posts the call's arguments, with who is asking.
async fn ask<T: DeserializeOwned>(call: &Call, route: &str) -> Result<T> {
    let mut call = call.clone();
    call.set("asker", serde_json::to_value(asker(&call))?);
    call.send(reqwest::Method::POST, route).await
}
