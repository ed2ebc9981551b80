//! The tool that tells why code is as it is.

use anyhow::Result;
use serde_json::Value;

use super::{Arg, Call, Tool};
use crate::git_history;

pub const INSTRUCTIONS: &str = "Before changing code that puzzles you, call why on it.";

const EXPLAINED: usize = 3;
const MOST_ORIGINS: usize = 15;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::reads("why", "The turn that wrote some code: its prompt, reasoning and failed attempts.")
            .args([Arg::text("target", "FILE, FILE:LINE, FILE:LINE-LINE or a commit").required()])
            .run(why),
    ]
}

async fn why(call: Call) -> Result<Value> {
    let (_, mut why) =
        git_history::why(&call.client, &call.folder, call.text("target").unwrap_or_default(), EXPLAINED).await?;
    why.origins.truncate(MOST_ORIGINS);
    Ok(serde_json::to_value(why)?)
}
